package ecma

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endOfSource tokenKind = iota
	word                  // a name or a keyword
	quoted                // a string
	literal               // a number or a regular expression
	template              // a whole template, or the part before its first substitution
	templatePart
	punctuator
)

type token struct {
	kind tokenKind
	// onNewLine says that a line ends between this token and the one before.
	onNewLine bool
	// endsOperand says that a slash after this token divides, and starts no regular expression.
	endsOperand bool
	// isBinding marks a name that a top-level variable statement declares.
	isBinding  bool
	start, end int32
	// opener and closer are the indexes of a bracket's partner. Where there is none, they are the token's own index.
	opener, closer int32
}

// lexer splits source into tokens and pairs their brackets, without recursion.
type lexer struct {
	source string
	offset int
	tokens []token
	open   []int32
	// onNewLine says that a line has ended since the last token.
	onNewLine bool
	// noRegexpUntil is the end of a line on which a slash was never closed. It keeps that line from being searched again.
	noRegexpUntil int
}

// operators lists longer ones first. ">" always stands alone, because it also closes type arguments.
var operators = []string{
	"...", "===", "!==", "**=", "<<=", "&&=", "||=", "??=", "=>", "==", "!=", "<=", "<<", "++", "--",
	"**", "&&", "||", "??", "?.", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=",
}

// tokenize returns the tokens, with endOfSource last. It reports false where something is left open.
func tokenize(source string) ([]token, bool) {
	l := lexer{source: source, tokens: make([]token, 0, len(source)/4+1)}
	for l.skipBlanks() {
		if l.offset == len(source) {
			l.add(endOfSource, l.offset, false)
			return l.tokens, len(l.open) == 0
		}
		if !l.scanToken() {
			break
		}
	}
	return nil, false
}

func (l *lexer) add(kind tokenKind, end int, endsOperand bool) {
	index := int32(len(l.tokens))
	l.tokens = append(l.tokens, token{
		kind: kind, onNewLine: l.onNewLine, endsOperand: endsOperand,
		start: int32(l.offset), end: int32(end), closer: index, opener: index,
	})
	l.offset, l.onNewLine = end, false
}

func (l *lexer) text(index int) string {
	if index < 0 {
		return ""
	}
	return l.source[l.tokens[index].start:l.tokens[index].end]
}

func (l *lexer) afterOperand() bool {
	return len(l.tokens) > 0 && l.tokens[len(l.tokens)-1].endsOperand
}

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

func (l *lexer) skipBlanks() bool {
	for {
		var end int
		switch rest := l.source[l.offset:]; {
		case strings.HasPrefix(rest, "//"), l.offset == 0 && strings.HasPrefix(rest, "#!"):
			end = l.endOfRun(l.offset, func(r rune) bool { return !isLineEnd(r) })
		case strings.HasPrefix(rest, "/*"):
			length := strings.Index(rest[2:], "*/")
			if length < 0 {
				return false
			}
			end = l.offset + length + len("/**/")
		default:
			if end = l.endOfRun(l.offset, isBlank); end == l.offset {
				return true
			}
		}
		l.onNewLine = l.onNewLine || strings.ContainsFunc(l.source[l.offset:end], isLineEnd)
		l.offset = end
	}
}

func (l *lexer) scanToken() bool {
	c := l.source[l.offset]
	switch {
	case c == '"' || c == '\'':
		return l.scanString(c)
	case c == '`':
		return l.scanTemplate(template)
	case c == '(' || c == '[' || c == '{':
		l.open = append(l.open, int32(len(l.tokens)))
		l.add(punctuator, l.offset+1, false)
	case c == ')' || c == ']' || c == '}':
		return l.scanCloser(c)
	case isDigit(c), c == '.' && l.offset+1 < len(l.source) && isDigit(l.source[l.offset+1]):
		l.scanNumber()
	case isWordPart(rune(c)) || c >= utf8.RuneSelf:
		l.scanWord()
	case c == '/' && !l.afterOperand() && l.scanRegexp():
	default:
		l.scanOperator()
	}
	return true
}

func (l *lexer) scanString(quote byte) bool {
	for i := l.offset + 1; i < len(l.source) && l.source[i] != '\n'; i++ {
		switch l.source[i] {
		case '\\':
			i++
		case quote:
			l.add(quoted, i+1, true)
			return true
		}
	}
	return false
}

// scanTemplate scans from a backquote, or from the brace that ends a substitution, to the next of either.
func (l *lexer) scanTemplate(kind tokenKind) bool {
	if kind == template {
		l.open = append(l.open, int32(len(l.tokens)))
	}
	for i := l.offset + 1; i < len(l.source); i++ {
		switch {
		case l.source[i] == '\\':
			i++
		case l.source[i] == '`':
			l.add(kind, i+1, true)
			l.closeGroup()
			return true
		case strings.HasPrefix(l.source[i:], "${"):
			l.add(kind, i+2, false)
			return true
		}
	}
	return false
}

func (l *lexer) closeGroup() {
	innermost := len(l.open) - 1
	l.tokens[l.open[innermost]].closer = int32(len(l.tokens) - 1)
	l.tokens[len(l.tokens)-1].opener = l.open[innermost]
	l.open = l.open[:innermost]
}

func (l *lexer) scanCloser(c byte) bool {
	if len(l.open) == 0 {
		return false
	}
	opener := int(l.open[len(l.open)-1])
	switch string([]byte{l.source[l.tokens[opener].start], c}) {
	case "`}":
		return l.scanTemplate(templatePart)
	case "()":
		isCondition := oneOf(l.text(opener-1), "if", "while", "for", "with") && l.text(opener-2) != "."
		l.add(punctuator, l.offset+1, !isCondition)
	case "[]", "{}":
		l.add(punctuator, l.offset+1, c == ']')
	default:
		return false
	}
	l.closeGroup()
	return true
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
	l.add(word, end, !takesOperand || oneOf(l.text(len(l.tokens)-1), ".", "?."))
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
	isPostfix := oneOf(text, "++", "--", "!") && l.afterOperand() && !l.onNewLine
	l.add(punctuator, l.offset+len(text), isPostfix)
}
