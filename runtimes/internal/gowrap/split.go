package gowrap

import (
	"go/scanner"
	"go/token"
	"slices"
	"strings"
)

type pieceKind int

const (
	statement pieceKind = iota
	packageClause
	importDecl
	// declaration is a function, method or type.
	declaration
	// value is a var or const declaration, which is valid both inside and outside main.
	value
)

// piece is the text up to a semicolon outside all brackets, with the comments before it.
// Statements in a row make one piece, which also keeps together the header of a for or an if, with its semicolons.
type piece struct {
	kind                 pieceKind
	text                 string
	offset, line, column int
	// cgo marks the import of C. embeds marks a variable under a go:embed directive.
	cgo, embeds bool
}

// draft is a source cut into pieces.
type draft struct {
	pieces []piece
	// lines is the number of the last line.
	lines                 int
	hasMain, hasDirective bool
	// A source with a bad token, or that is too deep for the limits in nesting.go, is not parsed.
	badToken, tooDeep bool
	// addsMain says that the statements go into a main function.
	addsMain bool
}

func (d *draft) has(kind pieceKind) bool {
	return slices.ContainsFunc(d.pieces, func(p piece) bool { return p.kind == kind })
}

type word struct {
	token  token.Token
	text   string
	offset int
}

// headLength is enough words to tell a method, "func ( ) Name (", from a function literal.
const headLength = 5

// maxTokens bounds the memory of the pieces and the syntax tree, to which one token can add hundreds of bytes.
// It is enough for some 25,000 lines of code.
const maxTokens = 1 << 18

// split returns nil for a source of more tokens or lines than maxTokens.
func split(source string) *draft {
	if strings.Count(source, "\n") > maxTokens {
		return nil
	}
	words, file := newScanner(source, scanner.ScanComments)
	d := &draft{}
	var head []word // The piece's first words, without what brackets enclose.
	var around nesting
	start, ended := 0, false
	for tokens := 0; ; tokens++ {
		if tokens > maxTokens {
			return nil
		}
		position, kind, text := words.Scan()
		offset := file.Offset(position)
		if ended && kind != token.SEMICOLON && kind != token.EOF {
			d.add(source, start, offset, head)
			start, head, ended = offset, head[:0], false
		}
		switch enclosed := around.step(kind); {
		case kind == token.EOF:
		case kind == token.COMMENT:
			d.hasDirective = d.hasDirective || strings.HasPrefix(text, "//go:embed") || strings.HasPrefix(text, "//go:debug")
		case enclosed:
		case kind == token.SEMICOLON:
			ended = true
		case len(head) < headLength:
			head = append(head, word{kind, text, offset})
		}
		// After a bad token the rest joins this piece: the compiler will stop there.
		if kind == token.EOF || words.ErrorCount > 0 {
			d.add(source, start, len(source), head)
			d.lines = strings.Count(strings.TrimSuffix(source, "\n"), "\n") + 1
			d.badToken, d.tooDeep = words.ErrorCount > 0, around.tooDeep
			return d
		}
	}
}

// add records source[start:end] as a piece, of the kind that its first words show.
func (d *draft) add(source string, start, end int, head []word) {
	p := piece{text: source[start:end], offset: start}
	begins := func(kinds ...token.Token) bool {
		return len(head) >= len(kinds) &&
			slices.EqualFunc(head[:len(kinds)], kinds, func(w word, kind token.Token) bool { return w.token == kind })
	}
	switch {
	case begins(token.PACKAGE, token.IDENT) && len(d.pieces) == 0:
		name := head[1]
		p.kind, p.text = packageClause, source[start:name.offset]+"main"+source[name.offset+len(name.text):end]
	case begins(token.IMPORT):
		p.kind, p.cgo = importDecl, len(head) > 1 && head[1].text == `"C"`
	case begins(token.FUNC, token.IDENT):
		p.kind = declaration
		d.hasMain = d.hasMain || head[1].text == "main"
	case len(head) == 0, begins(token.TYPE), begins(token.FUNC, token.LPAREN, token.RPAREN, token.IDENT, token.LPAREN):
		p.kind = declaration
	case begins(token.VAR), begins(token.CONST):
		p.kind, p.embeds = value, strings.Contains(source[start:head[0].offset], "//go:embed")
	}
	if last := len(d.pieces) - 1; p.kind == statement && last >= 0 && d.pieces[last].kind == statement {
		d.pieces[last].text = source[d.pieces[last].offset:end]
		return
	}
	previous := piece{line: 1, column: 1}
	if len(d.pieces) > 0 {
		previous = d.pieces[len(d.pieces)-1]
	}
	passed := source[previous.offset:start]
	p.line, p.column = previous.line+strings.Count(passed, "\n"), previous.column+len(passed)
	if p.line > previous.line {
		p.column = len(passed) - strings.LastIndexByte(passed, '\n')
	}
	d.pieces = append(d.pieces, p)
}
