package ecma

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"ctrbox/runtimes/internal/lex"
)

type tokenKind uint8

const (
	endOfSource tokenKind = iota
	word                  // a name or a keyword
	quoted                // a string
	literal               // a number or a regular expression
	template              // a whole template or JSX element, or its part before the first code inside it
	templatePart
	punctuator
)

type token struct {
	kind tokenKind
	// onNewLine says that a line ends between this token and the one before.
	onNewLine bool
	// endsOperand says that a slash after this token divides, and starts no regular expression.
	endsOperand bool
	start, end  int32
}

// lexer splits source into tokens, one at a time and without recursion. It goes on after an error.
type lexer struct {
	source           string
	offset           int
	beforeLast, last token
	// open has a byte for each open bracket or template: its first character, conditionMark or elementMark.
	open []byte
	// broken says that a string or a comment was never closed, or that a bracket closed nothing.
	broken bool
	// onNewLine says that a line has ended since the last token.
	onNewLine bool
	// noRegexpUntil is the end of a line on which a slash was never closed. It keeps that line from being searched again.
	noRegexpUntil int
	// jsx says that "<" can start an element. The list of open elements is nil until one has.
	jsx      bool
	elements []element
}

// operators lists longer ones first. ">" always stands alone, because it also closes type arguments.
var operators = []string{
	"...", "===", "!==", "**=", "<<=", "&&=", "||=", "??=", "=>", "==", "!=", "<=", "<<", "++", "--",
	"**", "&&", "||", "??", "?.", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=",
}

// conditionMark stands for the parenthesis after a keyword such as "if". A slash after its partner starts a regular expression.
const conditionMark = 'c'

// Tokens is a lex.Lexer. The security levels screen source through it, so it must reach the end of any source.
// Only Bun knows for certain whether a source is JSX, so one that looks like it is read both ways.
func (d Dialect) Tokens(source string, visit func(lex.Token)) {
	(&lexer{source: source}).visitTokens(visit)
	if d.hasJSX(source) {
		(&lexer{source: source, jsx: true}).visitTokens(visit)
	}
}

func (l *lexer) visitTokens(visit func(lex.Token)) {
	for l.next() {
		t := lex.Token{Kind: lex.Quoted, Text: l.text(l.last), Offset: int(l.last.start)}
		switch kind := l.last.kind; {
		case kind == punctuator:
			t.Kind = lex.Punctuation
		case kind == word, kind == literal && t.Text[0] != '/':
			t.Kind = lex.Name
		case !l.last.endsOperand: // A template's text up to a substitution.
			t.Kind, t.Text = lex.Punctuation, "{"
		case kind == templatePart:
			t.Text = ""
		case kind != literal:
			t.Text = strings.TrimSuffix(t.Text[1:], t.Text[:1])
		}
		visit(t)
	}
}

// next reads a token into last, and reports false if that is endOfSource.
func (l *lexer) next() bool {
	if l.skipBlanks(); l.offset == len(l.source) {
		l.add(endOfSource, l.offset, false)
		return false
	}
	l.scanToken()
	return true
}

func (l *lexer) add(kind tokenKind, end int, endsOperand bool) {
	l.beforeLast, l.last = l.last, token{kind: kind, onNewLine: l.onNewLine, endsOperand: endsOperand, start: int32(l.offset), end: int32(end)}
	l.offset, l.onNewLine = end, false
}

func (l *lexer) text(t token) string { return l.source[t.start:t.end] }

func isLineEnd(r rune) bool { return r == '\n' || r == '\r' || r == '\u2028' || r == '\u2029' }

func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordPart(r rune) bool {
	if r >= utf8.RuneSelf {
		return !isBlank(r)
	}
	return r == '_' || r == '$' || r == '#' || r == '\\' || isDigit(byte(r)) || unicode.IsLetter(r)
}

// endOfRun returns the offset of the first character, from an offset on, that does not belong.
func (l *lexer) endOfRun(from int, belongs func(rune) bool) int {
	for i, r := range l.source[from:] {
		if !belongs(r) {
			return from + i
		}
	}
	return len(l.source)
}

func (l *lexer) skipBlanks() {
	for {
		var end int
		switch rest := l.source[l.offset:]; {
		case strings.HasPrefix(rest, "//"), l.offset == 0 && strings.HasPrefix(rest, "#!"):
			end = l.endOfRun(l.offset, func(r rune) bool { return !isLineEnd(r) })
		case strings.HasPrefix(rest, "/*"):
			length := strings.Index(rest[2:], "*/")
			if length < 0 {
				l.broken, length = true, len(rest)-len("/**/")
			}
			end = l.offset + length + len("/**/")
		default:
			if end = l.endOfRun(l.offset, isBlank); end == l.offset {
				return
			}
		}
		l.onNewLine = l.onNewLine || strings.ContainsFunc(l.source[l.offset:end], isLineEnd)
		l.offset = end
	}
}

func (l *lexer) scanToken() {
	c := l.source[l.offset]
	switch {
	case c == '"' || c == '\'':
		l.scanString(c)
	case c == '`':
		l.open = grow(l.open, c)
		l.scanTemplate(template)
	case c == '(' || c == '[' || c == '{':
		if c == '(' && oneOf(l.text(l.last), "if", "while", "for", "with") && l.text(l.beforeLast) != "." {
			c = conditionMark
		}
		l.open = grow(l.open, c)
		l.add(punctuator, l.offset+1, false)
	case c == ')' || c == ']' || c == '}':
		l.scanCloser(c)
	case isDigit(c), c == '.' && l.offset+1 < len(l.source) && isDigit(l.source[l.offset+1]):
		l.scanNumber()
	case isWordPart(rune(c)) || c >= utf8.RuneSelf:
		l.scanWord()
	case c == '<' && l.jsx && !l.last.endsOperand && l.startsElement():
		l.scanElement(template)
	case c == '/' && !l.last.endsOperand && l.scanRegexp():
	default:
		l.scanOperator()
	}
}

func (l *lexer) scanString(quote byte) {
	i := l.offset + 1
	for ; i < len(l.source) && l.source[i] != '\n' && l.source[i] != quote; i++ {
		if l.source[i] == '\\' {
			i++
		}
	}
	l.broken = l.broken || i >= len(l.source) || l.source[i] != quote
	l.add(quoted, min(i+1, len(l.source)), true)
}

// scanTemplate scans from a backquote, or from the brace that ends a substitution, to the next of either.
func (l *lexer) scanTemplate(kind tokenKind) {
	for i := l.offset + 1; i < len(l.source); i++ {
		switch {
		case l.source[i] == '\\':
			i++
		case l.source[i] == '`':
			l.add(kind, i+1, true)
			l.open = l.open[:len(l.open)-1]
			return
		case strings.HasPrefix(l.source[i:], "${"):
			l.add(kind, i+2, false)
			return
		}
	}
	l.add(kind, len(l.source), true)
}

func (l *lexer) scanCloser(c byte) {
	innermost := max(len(l.open)-1, 0)
	switch pair := string(l.open[innermost:]) + string(rune(c)); pair {
	case "`}":
		l.scanTemplate(templatePart)
	case string(elementMark) + "}":
		l.scanElement(templatePart)
	case "()", "[]", "{}", string(conditionMark) + ")":
		l.add(punctuator, l.offset+1, pair == "()" || pair == "[]")
		l.open = l.open[:innermost]
	default:
		l.broken = true
		l.add(punctuator, l.offset+1, true)
	}
}

// scanNumber reads 1e-5 as "1e", "-" and "5". That is an expression of the same extent, which is all that the parser needs.
func (l *lexer) scanNumber() {
	end := l.endOfRun(l.offset, isWordPart)
	if end < len(l.source) && l.source[end] == '.' {
		end = l.endOfRun(end+1, isWordPart)
	}
	l.add(literal, end, true)
}

func (l *lexer) scanWord() {
	end := l.endOfRun(l.offset, isWordPart)
	takesOperand := oneOf(l.source[l.offset:end], "return", "typeof", "case", "in", "of", "instanceof",
		"new", "delete", "void", "throw", "do", "else", "yield", "await", "default")
	l.add(word, end, !takesOperand || oneOf(l.text(l.last), ".", "?."))
}

func (l *lexer) scanRegexp() bool {
	if l.offset < l.noRegexpUntil {
		return false
	}
	i, inClass := l.offset+1, false
	for ; i < len(l.source) && l.source[i] != '\n'; i++ {
		switch c := l.source[i]; {
		case c == '\\':
			i++
		case c == '[' || c == ']':
			inClass = c == '['
		case c == '/' && !inClass:
			l.add(literal, l.endOfRun(i+1, isWordPart), true)
			return true
		}
	}
	l.noRegexpUntil = i
	return false
}

func (l *lexer) scanOperator() {
	rest := l.source[l.offset:]
	text := rest[:1]
	for _, operator := range operators {
		if operator[0] == rest[0] && strings.HasPrefix(rest, operator) {
			text = operator
			break
		}
	}
	if text == "?." && len(rest) > 2 && isDigit(rest[2]) {
		text = "?"
	}
	isPostfix := oneOf(text, "++", "--", "!") && l.last.endsOperand && !l.onNewLine
	l.add(punctuator, l.offset+len(text), isPostfix)
}
