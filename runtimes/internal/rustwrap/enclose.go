package rustwrap

import (
	"regexp"
	"strings"
)

// unitMacros have no value worth showing.
var unitMacros = set(`print! println! eprint! eprintln! dbg! panic! todo! unimplemented! unreachable!
	assert! assert_eq! assert_ne! debug_assert! debug_assert_eq! debug_assert_ne!`)

// showValue prints a last expression's value, unless that is (). Method lookup prefers the
// implementation for Debug, and falls back on the silent one behind another reference.
const showValue = `{
	struct Value<'a, T: ?Sized>(&'a T);
	trait Shown { fn ctrbox_show(&self) {} }
	impl<T: ?Sized> Shown for &Value<'_, T> {}
	impl<T: ?Sized + ::std::fmt::Debug> Shown for Value<'_, T> {
		fn ctrbox_show(&self) {
			if ::std::any::type_name::<T>() != "()" { ::std::println!("{:?}", self.0) }
		}
	}
	(&Value(_v)).ctrbox_show();
}
`

// body finds, one piece at a time, the part of a source that goes into main. Items normally stay outside, where modules can see them.
// If an item stands between statements, or a macro might define one there, all items go inside.
type body struct {
	source string
	// beforeStatements is where main can open before the first statement, and beforeItems before the first item or statement.
	beforeStatements, beforeItems place
	last, lastStatement           piece
	// itemFollows says that an item has come after a statement.
	itemFollows, holdsItems, fallible bool
}

// place is an offset for inserted text, and the start of the piece after it.
type place struct {
	found         bool
	offset, piece int
}

func (b *body) add(p piece) {
	if (p.kind == statement || p.kind == item) && !b.beforeItems.found {
		b.beforeItems = b.placeBefore(p)
	}
	if p.kind == statement {
		if !b.beforeStatements.found {
			b.beforeStatements = b.placeBefore(p)
		}
		b.lastStatement, b.fallible = p, b.fallible || fallible(b.source[p.start:p.end])
	}
	b.itemFollows = b.itemFollows || p.kind == item && b.beforeStatements.found
	b.holdsItems = b.holdsItems || p.kind == statement && b.itemFollows || p.name == "macro_rules!"
	b.last = p
}

// placeBefore finds where text before the next piece shifts no column: the start of a line that holds no code, or else the end of the last piece.
func (b *body) placeBefore(next piece) place {
	from := b.last.end
	gap := b.source[from:next.start]
	// A piece that ends in a comment needs its newline. Any other may have a block comment after it.
	endsInComment := b.last.kind == header && b.source[from-1] != ']'
	if from > 0 && strings.HasPrefix(gap, "\n") && (endsInComment || strings.Count(gap, "\n") > 1) {
		from++
	}
	return place{true, from, next.start}
}

// enclose returns the source with a main function around the body, and the offset of that function.
func (b *body) enclose() (string, int) {
	source, first, final := b.source, b.beforeStatements, b.lastStatement
	if b.holdsItems {
		first, final = b.beforeItems, b.last
	}
	ok := final.tail && bareOk.MatchString(source[final.start:final.end])
	opening, closing := "fn main(){", "}"
	switch {
	case ok:
		opening = fallibleOpening
	case b.fallible:
		opening, closing = fallibleOpening, ";::std::result::Result::Ok(())}"
	case !strings.HasSuffix(source[:final.end], ";"):
		closing = ";}"
	}

	var out, moved strings.Builder
	out.Grow(len(source) + len(opening) + len(closing) + len(showValue))
	copied := 0
	insert := func(at int, text string) {
		out.WriteString(source[copied:at])
		out.WriteString(text)
		copied = at
	}
	insert(first.offset, opening)
	split(source[:final.end], func(p piece) {
		if p.kind == rootItem && p.start >= first.piece {
			text := source[p.start:p.end]
			insert(p.start, strings.Map(blank, text))
			moved.WriteString("\n" + text)
			copied = p.end
		}
	})
	switch {
	case final != b.last:
		insert(final.end, closing)
		closing = ""
	case final.tail && !ok && !unitMacros[final.name]:
		insert(final.start, "let _v=&(")
		closing = ");" + showValue + closing
	}
	insert(len(source), "\n"+closing+moved.String())
	return out.String(), first.offset
}

// fallibleOpening has no "::" after dyn, which edition 2015 would read as a path.
const fallibleOpening = "fn main()->::std::result::Result<(),Box<dyn std::error::Error>>{"

var bareOk = regexp.MustCompile(`^Ok\s*\(\s*\(\s*\)\s*\)$`)

func blank(r rune) rune {
	if r == '\n' {
		return r
	}
	return ' '
}
