package gowrap

import (
	"cmp"
	"go/scanner"
	"go/token"
	"strings"

	"ctrbox/runtimes/internal/lex"
)

// newScanner also returns the scanner's file, which knows offsets but no lines.
func newScanner(source string, mode scanner.Mode) (*scanner.Scanner, *token.File) {
	words, file := new(scanner.Scanner), token.NewFileSet().AddFile(FileName, -1, len(source))
	// The scanner records each line and line directive, unless the file has a later one. These two keep its tables from growing.
	file.AddLine(len(source) - 1)
	file.AddLineColumnInfo(len(source)-1, FileName, 1, 1)
	words.Init(file, []byte(source), nil, mode)
	return words, file
}

// Tokens is a lex.Lexer.
func Tokens(source string, visit func(lex.Token)) {
	words, file := newScanner(withoutShebang(source), 0)
	for position, kind, text := words.Scan(); kind != token.EOF; position, kind, text = words.Scan() {
		t := lex.Token{Kind: lex.Name, Text: cmp.Or(text, kind.String()), Offset: file.Offset(position)}
		switch {
		case text == "\n": // The scanner's own semicolon at the end of a line.
			continue
		case kind == token.STRING || kind == token.CHAR:
			t.Kind, t.Text = lex.Quoted, strings.TrimSuffix(text[1:], text[:1])
		case kind.IsOperator():
			t.Kind = lex.Punctuation
		}
		visit(t)
	}
}
