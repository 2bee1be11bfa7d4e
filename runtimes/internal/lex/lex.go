// Package lex is the form in which each language's lexer shows its tokens to package patterns.
package lex

import "slices"

// Kind is a token's class. The zero token has none, and stands before the first token and after the last.
type Kind uint8

const (
	// Name is an identifier, a keyword or a number.
	Name Kind = iota + 1
	// Punctuation is an operator or a bracket.
	Punctuation
	// Quoted is a string. Its text lacks the quotes, and is empty if the string interpolates.
	Quoted
)

// Token is a piece of source that is neither space nor a comment.
type Token struct {
	Kind   Kind
	Text   string
	Offset int
}

// Is reports whether the token is code, and one of texts.
func (t Token) Is(texts ...string) bool { return t.Kind != Quoted && slices.Contains(texts, t.Text) }

// Lexer visits the tokens of any text, valid or not, in linear time and without keeping them.
type Lexer func(source string, visit func(Token))
