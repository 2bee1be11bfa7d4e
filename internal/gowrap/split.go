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
	clause
	importing
	// declaration is a function, method or type.
	declaration
	// value is a var or const declaration, which is valid both inside and outside main.
	value
)

// piece is the text up to a semicolon outside all brackets, with the comments before it.
// The header of a for or if statement makes several pieces, all of them statements.
type piece struct {
	kind         pieceKind
	text         string
	line, column int
	// cgo marks the import of C, and embeds a variable under a go:embed directive.
	cgo, embeds bool
}

// draft is a source cut into pieces.
type draft struct {
	pieces []piece
	// lines is the number of the last line, and depth that of the deepest bracket.
	lines, depth          int
	hasMain, hasDirective bool
	// wrap puts the statements into a main function.
	wrap bool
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

func split(source string) *draft {
	file := token.NewFileSet().AddFile(FileName, -1, len(source))
	var words scanner.Scanner
	words.Init(file, []byte(source), nil, scanner.ScanComments)

	d := &draft{}
	var head []word // The piece's first words, without what brackets enclose.
	start, depth, ended := 0, 0, false
	for {
		position, kind, text := words.Scan()
		offset := file.Offset(position)
		if kind == token.EOF {
			d.add(source, file, start, len(source), head)
			d.lines = max(file.LineCount(), 1)
			return d
		}
		if ended && kind != token.SEMICOLON {
			d.add(source, file, start, offset, head)
			start, head, ended = offset, head[:0], false
		}
		if kind == token.RPAREN || kind == token.RBRACK || kind == token.RBRACE {
			depth = max(depth-1, 0)
		}
		switch {
		case kind == token.COMMENT:
			d.hasDirective = d.hasDirective || strings.HasPrefix(text, "//go:embed") || strings.HasPrefix(text, "//go:debug")
		case depth > 0:
		case kind == token.SEMICOLON:
			ended = true
		case len(head) < headLength:
			head = append(head, word{kind, text, offset})
		}
		if kind == token.LPAREN || kind == token.LBRACK || kind == token.LBRACE {
			depth++
			d.depth = max(d.depth, depth)
		}
	}
}

// add records source[start:end] as a piece, of the kind that its first words show.
func (d *draft) add(source string, file *token.File, start, end int, head []word) {
	at := file.PositionFor(file.Pos(start), false)
	p := piece{text: source[start:end], line: at.Line, column: at.Column}
	begins := func(kinds ...token.Token) bool {
		return len(head) >= len(kinds) &&
			slices.EqualFunc(head[:len(kinds)], kinds, func(w word, kind token.Token) bool { return w.token == kind })
	}
	switch {
	case begins(token.PACKAGE, token.IDENT) && len(d.pieces) == 0:
		name := head[1]
		p.kind, p.text = clause, source[start:name.offset]+"main"+source[name.offset+len(name.text):end]
	case begins(token.IMPORT):
		p.kind, p.cgo = importing, len(head) > 1 && head[1].text == `"C"`
	case begins(token.FUNC, token.IDENT):
		p.kind = declaration
		d.hasMain = d.hasMain || head[1].text == "main"
	case len(head) == 0, begins(token.TYPE), begins(token.FUNC, token.LPAREN, token.RPAREN, token.IDENT, token.LPAREN):
		p.kind = declaration
	case begins(token.VAR), begins(token.CONST):
		p.kind, p.embeds = value, strings.Contains(source[start:head[0].offset], "//go:embed")
	}
	d.pieces = append(d.pieces, p)
}
