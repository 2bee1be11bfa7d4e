package ecma

// maxSourceBytes follows from the width of a packed token's offsets.
const maxSourceBytes = 1<<offsetBits - 1

// packedToken is a token in eight bytes, because a source can have a token for each of its bytes.
// From the lowest bit up it holds the start, the link, the kind and the flags.
// The link is the token's end. For a token that opens a group, it is the index of the token that closes the group.
type packedToken uint64

const (
	offsetBits = 28
	kindBits   = 3
)

const (
	flagOnNewLine packedToken = 1 << (2*offsetBits + kindBits + iota)
	flagEndsOperand
	flagOpens
	// flagBinding marks a name that a top-level variable statement declares.
	flagBinding
)

func pack(t token) packedToken {
	packed := packedToken(t.start) | packedToken(t.end)<<offsetBits | packedToken(t.kind)<<(2*offsetBits)
	if t.onNewLine {
		packed |= flagOnNewLine
	}
	if t.endsOperand {
		packed |= flagEndsOperand
	}
	return packed
}

func (t packedToken) link() int { return int(t >> offsetBits & maxSourceBytes) }

// opening returns the token as one that opens a group, with another link.
func (t packedToken) opening(link int) packedToken {
	return t&^(maxSourceBytes<<offsetBits) | packedToken(link)<<offsetBits | flagOpens
}

func (t packedToken) kind() tokenKind { return tokenKind(t >> (2 * offsetBits) & (1<<kindBits - 1)) }

// extent returns the token's offsets. Of a template or an element that holds code, it covers only two characters.
func (t packedToken) extent() (start, end int32) {
	start = int32(t & maxSourceBytes)
	switch {
	case t&flagOpens == 0:
		return start, int32(t.link())
	case t.kind() == template:
		return start, start + 2
	}
	return start, start + 1
}

func (p *parser) token(index int) token {
	t := p.tokens[index]
	start, end := t.extent()
	return token{kind: t.kind(), onNewLine: t&flagOnNewLine != 0, endsOperand: t&flagEndsOperand != 0, start: start, end: end}
}

// closer returns the index of the token that closes the group which a token opens, or else the token's own index.
func (p *parser) closer(index int) int {
	if index < len(p.tokens) && p.tokens[index]&flagOpens != 0 {
		return p.tokens[index].link()
	}
	return index
}

// tokenize returns the tokens with their brackets paired, and endOfSource last. It returns nil where something is left open.
func tokenize(source string, dialect Dialect) []packedToken {
	l := lexer{source: source, jsx: dialect.hasJSX(source)}
	// Counting first spares the copies that a growing slice leaves behind.
	count, whole := l.survey()
	if !whole {
		return nil
	}
	l = lexer{source: source, jsx: l.jsx, open: l.open}
	tokens := make([]packedToken, count)
	// While a group is open, its link is the index of the group around it.
	innermost := 0
	for i := range tokens {
		depth := len(l.open)
		l.next()
		tokens[i] = pack(l.last)
		if len(l.open) > depth {
			tokens[i], innermost = tokens[i].opening(innermost), i
		} else if len(l.open) < depth {
			opener := &tokens[innermost]
			innermost, *opener = opener.link(), opener.opening(i)
		}
	}
	return tokens
}

// survey reads the whole source. It counts the tokens, with endOfSource, and reports whether all that opens also closes.
func (l *lexer) survey() (count int, whole bool) {
	for count = 1; l.next() && !l.broken; {
		count++
	}
	return count, !l.broken && len(l.open) == 0
}
