package patterns

import (
	"strings"
	"unicode/utf8"
)

// dialect is what tells one language's comments and strings from its code.
type dialect struct {
	lineComment string
	// literal consumes a comment, string or the like that is peculiar to the language, if one starts here.
	literal func(*lexer) bool
}

var (
	python = dialect{lineComment: "#", literal: (*lexer).pythonLiteral}
	script = dialect{lineComment: "//", literal: (*lexer).scriptLiteral}
	golang = dialect{lineComment: "//", literal: (*lexer).goLiteral}
	rust   = dialect{lineComment: "//", literal: (*lexer).rustLiteral}
)

// lexer splits source into tokens. It never fails, never backs up and never recurses.
type lexer struct {
	source string
	at     int
	visit  func(token)
	last   token
	// open holds the strings that are interpolating here, innermost last.
	open []template
	// divisionUntil is the end of a line on which a slash was seen to start no regular expression.
	divisionUntil int
}

func (d *dialect) lex(source string, visit func(token)) {
	l := &lexer{source: source, visit: visit}
	for l.at < len(source) {
		switch c := source[l.at]; {
		case l.inTemplateText():
			l.continueTemplate(false)
		case c <= ' ' || c == '\\':
			l.at++
		case l.has(d.lineComment):
			l.skipPast("\n")
		case d.literal(l):
		case isNameByte(c):
			l.emit(name, l.nameLength())
		case l.endsInterpolation(c):
		case l.has("..."):
			l.emit(punctuation, len("..."))
		case l.has("::") || l.has("==") || l.has("++") || l.has("--"):
			l.emit(punctuation, 2)
		default:
			l.emit(punctuation, 1)
		}
	}
}

func isNameByte(c byte) bool {
	return c == '_' || c == '$' || c >= utf8.RuneSelf || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

func (l *lexer) rest() string { return l.source[l.at:] }

func (l *lexer) has(prefix string) bool { return strings.HasPrefix(l.rest(), prefix) }

func (l *lexer) skip(bytes int) { l.at = min(l.at+bytes, len(l.source)) }

// skipPast moves past the next end, or to the end of the source, and returns what came before.
func (l *lexer) skipPast(end string) string {
	before, _, _ := strings.Cut(l.rest(), end)
	l.skip(len(before) + len(end))
	return before
}

func (l *lexer) nameLength() int {
	end := l.at
	for end < len(l.source) && isNameByte(l.source[end]) {
		end++
	}
	return end - l.at
}

func (l *lexer) emit(kind tokenKind, length int) {
	l.send(token{kind, l.rest()[:length], l.at})
	l.at += length
}

func (l *lexer) send(t token) {
	l.last = t
	l.visit(t)
}

// escapedString consumes a string with backslash escapes. Unless it is multiline, a line's end closes it.
func (l *lexer) escapedString(quote string, multiline bool) {
	l.skip(len(quote))
	start := l.at
	for l.at < len(l.source) && !l.has(quote) && (multiline || l.source[l.at] != '\n') {
		if l.source[l.at] == '\\' {
			l.at++
		}
		l.skip(1)
	}
	l.send(token{quoted, l.source[start:l.at], start})
	l.skip(len(quote))
}

// rawString consumes a string without escapes, whose opening has the given length.
func (l *lexer) rawString(opening int, closing string) {
	l.skip(opening)
	start := l.at
	l.send(token{quoted, l.skipPast(closing), start})
}
