package gowrap

import "go/token"

const (
	// maxLookups bounds the parser's work, which is to look for each name in every scope around it.
	maxLookups = 1 << 26
	// maxHeight bounds the stack, because parsing and walking a syntax tree recurse.
	maxHeight = 1 << 14
)

// level is the inside of one pair of brackets, or the top level.
type level struct {
	// scopes counts the brackets and the links of else chains around the current token.
	scopes int
	// run counts the tokens since the last comma or semicolon. Each of them can make the tree one node taller, as in a+b+c.
	run int
	// inner is the height of the tallest brackets in that run, and height that of the tallest run so far.
	inner, height int
}

// nesting estimates, from the tokens alone, what parsing a source would cost.
type nesting struct {
	level
	outer   []level
	lookups int
	last    token.Token
	tooDeep bool
}

// step takes a token, and reports whether it lies inside brackets. The outermost brackets themselves do not.
func (n *nesting) step(kind token.Token) (enclosed bool) {
	n.lookups += n.scopes
	n.run++
	open := len(n.outer)
	switch {
	case kind == token.LPAREN || kind == token.LBRACK || kind == token.LBRACE:
		n.outer = append(n.outer, n.level)
		n.level = level{scopes: n.scopes + 1}
	case (kind == token.RPAREN || kind == token.RBRACK || kind == token.RBRACE) && open > 0:
		open--
		closed := n.level
		n.level, n.outer = n.outer[open], n.outer[:open]
		n.inner = max(n.inner, closed.height)
	case kind == token.ELSE:
		n.scopes++
	case kind == token.COMMA || kind == token.SEMICOLON:
		n.run, n.inner = 0, 0
	}
	if kind == token.SEMICOLON && n.last == token.RBRACE {
		if n.scopes = 0; open > 0 {
			n.scopes = n.outer[open-1].scopes + 1
		}
	}
	n.last, n.height = kind, max(n.height, n.run+n.inner)
	n.tooDeep = n.tooDeep || n.height > maxHeight || n.lookups > maxLookups
	return open > 0
}
