package rustwrap

import (
	"slices"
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

// enclose puts a main function around the statements.
func enclose(source string, pieces []piece) string {
	first, last := mainExtent(pieces)
	final := pieces[last]
	ok := final.tail && strings.Join(strings.Fields(source[final.start:final.end]), "") == "Ok(())"
	opening, closing := "fn main(){", "}"
	switch {
	case ok:
		opening = fallibleOpening
	case slices.ContainsFunc(pieces, func(p piece) bool { return p.kind == statement && fallible(source[p.start:p.end]) }):
		opening, closing = fallibleOpening, ";::std::result::Result::Ok(())}"
	case !strings.HasSuffix(source[:final.end], ";"):
		closing = ";}"
	}

	var out, moved strings.Builder
	copied := 0
	insert := func(at int, text string) {
		out.WriteString(source[copied:at])
		out.WriteString(text)
		copied = at
	}
	insert(insertionPoint(source, pieces, first), opening)
	for _, p := range pieces[first : last+1] {
		if p.kind == rootItem {
			text := source[p.start:p.end]
			insert(p.start, strings.Map(blank, text))
			moved.WriteString("\n" + text)
			copied = p.end
		}
	}
	switch {
	case last < len(pieces)-1:
		insert(final.end, closing)
		closing = ""
	case final.tail && !ok && !unitMacros[final.name]:
		insert(final.start, "let _v=&(")
		closing = ");" + showValue + closing
	}
	insert(len(source), "\n"+closing+moved.String())
	return out.String()
}

const fallibleOpening = "fn main()->::std::result::Result<(),Box<dyn ::std::error::Error>>{"

// mainExtent returns the first and the last of the pieces that go into main. Items normally stay outside, where modules can see them.
// If an item stands between statements, or a macro might define one there, all items go inside.
func mainExtent(pieces []piece) (first, last int) {
	first = slices.IndexFunc(pieces, func(p piece) bool { return p.kind == statement })
	last = len(pieces) - 1
	for pieces[last].kind != statement {
		last--
	}
	if !slices.ContainsFunc(pieces[first:last], func(p piece) bool { return p.kind == item }) &&
		!slices.ContainsFunc(pieces, func(p piece) bool { return p.name == "macro_rules!" }) {
		return first, last
	}
	return slices.IndexFunc(pieces, func(p piece) bool { return p.kind == statement || p.kind == item }), len(pieces) - 1
}

// insertionPoint finds a place before a piece where text shifts no column: the start of a line that
// holds no code, or else the end of the piece before.
func insertionPoint(source string, pieces []piece, index int) int {
	if index == 0 {
		return 0
	}
	from := pieces[index-1].end
	gap := source[from:pieces[index].start]
	newline := strings.IndexByte(gap, '\n')
	// A piece that ends in a comment needs its newline. Any other may have a block comment after it.
	if endsInComment := pieces[index-1].kind == header && source[from-1] != ']'; newline == 0 && (endsInComment || strings.Count(gap, "\n") > 1) {
		return from + 1
	}
	return from
}

func blank(r rune) rune {
	if r == '\n' {
		return r
	}
	return ' '
}
