// Package pylex splits Python into tokens. The code inside an f-string's braces is split too.
package pylex

import (
	"strings"
	"unicode/utf8"

	"ctrbox/runtimes/internal/lex"
)

// maxNesting is how many open f-strings the lexer remembers. Python refuses a source that nests more than 150.
const maxNesting = 256

// lexer never fails, never backs up and never recurses.
type lexer struct {
	source string
	at     int
	visit  func(lex.Token)
	// open holds the f-strings around this point, innermost last.
	open []fString
}

// Tokens is a lex.Lexer.
func Tokens(source string, visit func(lex.Token)) {
	l := &lexer{source: source, visit: visit}
	for l.at < len(source) {
		switch c := source[l.at]; {
		case len(l.open) > 0 && !l.open[len(l.open)-1].inCode:
			l.continueFString(false)
		case c <= ' ' || c == '\\':
			l.at++
		case c == '#':
			l.skipPast("\n")
		case l.takeString():
		case inName(rune(c)):
			l.emit(lex.Name, l.nameLength())
		case l.endsInterpolation(c):
		case l.has("..."):
			l.emit(lex.Punctuation, len("..."))
		case l.has("=="):
			l.emit(lex.Punctuation, len("=="))
		default:
			l.emit(lex.Punctuation, 1)
		}
	}
}

func inName(c rune) bool {
	return c == '_' || c >= utf8.RuneSelf || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

func (l *lexer) rest() string { return l.source[l.at:] }

func (l *lexer) has(prefix string) bool { return strings.HasPrefix(l.rest(), prefix) }

func (l *lexer) skip(bytes int) { l.at = min(l.at+bytes, len(l.source)) }

// skipPast moves past the next end, or to the end of the source.
func (l *lexer) skipPast(end string) {
	before, _, _ := strings.Cut(l.rest(), end)
	l.skip(len(before) + len(end))
}

func (l *lexer) nameLength() int {
	return len(l.rest()) - len(strings.TrimLeftFunc(l.rest(), inName))
}

func (l *lexer) emit(kind lex.Kind, length int) {
	l.visit(lex.Token{Kind: kind, Text: l.rest()[:length], Offset: l.at})
	l.at += length
}

// takeString consumes a string with its prefix, if one starts here. Of an f-string it takes the text up to the first brace.
func (l *lexer) takeString() bool {
	const longestPrefix = 2
	length := l.nameLength()
	prefix, after := l.rest()[:length], l.rest()[length:]
	if after == "" || after[0] != '"' && after[0] != '\'' || length > longestPrefix || strings.Trim(prefix, "rbuftRBUFT") != "" {
		return false
	}
	l.skip(length)
	quotes := after[:1]
	if l.has(`"""`) || l.has("'''") {
		quotes = after[:3]
	}
	l.skip(len(quotes))
	if strings.ContainsAny(prefix, "ftFT") {
		l.open = append(l.open[max(0, len(l.open)-maxNesting):], fString{quotes: quotes, raw: strings.ContainsAny(prefix, "rR")})
		l.continueFString(true)
		return true
	}
	start := l.at
	for ; l.at < len(l.source) && !l.closes(quotes); l.skip(1) {
		if l.source[l.at] == '\\' {
			l.at++
		}
	}
	l.visit(lex.Token{Kind: lex.Quoted, Text: l.source[start:l.at], Offset: start})
	l.skip(len(quotes))
	return true
}

// closes reports whether a string ends here. Unless its quotes are triple, the end of the line ends it too.
func (l *lexer) closes(quotes string) bool { return l.has(quotes) || len(quotes) == 1 && l.has("\n") }
