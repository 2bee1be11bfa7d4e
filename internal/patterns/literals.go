package patterns

import (
	"strings"
	"unicode/utf8"
)

// cLiteral consumes what Go and JavaScript both took from C.
func (l *lexer) cLiteral() bool {
	switch {
	case l.has("/*"):
		l.skip(len("/*"))
		l.skipPast("*/")
	case l.has(`"`) || l.has("'"):
		l.escapedString(l.rest()[:1], false)
	default:
		return false
	}
	return true
}

func (l *lexer) goLiteral() bool {
	if l.has("`") {
		l.rawString(1, "`")
		return true
	}
	return l.cLiteral()
}

func (l *lexer) scriptLiteral() bool {
	switch {
	case l.cLiteral():
	case l.at == 0 && l.has("#!"):
		l.skipPast("\n")
	case l.has("`"):
		l.openTemplate(template{quote: '`'})
	default:
		return l.has("/") && l.expectsOperand() && l.regularExpression()
	}
	return true
}

// expectsOperand tells a regular expression from a division by the token before it.
func (l *lexer) expectsOperand() bool {
	if l.last.kind == name {
		return l.last.is("return", "typeof", "case", "in", "of", "void", "delete", "throw", "else", "do", "yield", "await")
	}
	return l.last.kind != quoted && !l.last.is(")", "]", "++", "--")
}

func (l *lexer) regularExpression() bool {
	if l.at < l.divisionUntil {
		return false
	}
	inClass := false
	end := l.at + 1
	for ; end < len(l.source) && l.source[end] != '\n'; end++ {
		switch c := l.source[end]; {
		case c == '\\':
			end++
		case c == '[' || c == ']':
			inClass = c == '['
		case c == '/' && !inClass:
			l.emit(quoted, end+1-l.at)
			return true
		}
	}
	l.divisionUntil = end
	return false
}

func (l *lexer) pythonLiteral() bool {
	const longestPrefix = 2
	length := l.nameLength()
	prefix, after := l.rest()[:length], l.rest()[length:]
	if after == "" || after[0] != '"' && after[0] != '\'' || length > longestPrefix || strings.Trim(prefix, "rbuftRBUFT") != "" {
		return false
	}
	l.skip(length)
	t := template{quote: after[0], raw: strings.ContainsAny(prefix, "rR"), triple: l.has(`"""`) || l.has("'''")}
	if strings.ContainsAny(prefix, "ftFT") {
		l.openTemplate(t)
	} else {
		l.escapedString(t.delimiter(), t.triple)
	}
	return true
}

func (l *lexer) rustLiteral() bool {
	switch {
	case l.has("/*"):
		l.nestedComment()
	case l.has(`"`):
		l.escapedString(`"`, true)
	case l.has("'"):
		// A lifetime has no closing quote.
		_, size := utf8.DecodeRuneInString(l.rest()[1:])
		if !l.has(`'\`) && !strings.HasPrefix(l.rest()[1+size:], "'") {
			return false
		}
		l.escapedString("'", false)
	case l.has("r") || l.has("br") || l.has("cr"):
		_, afterPrefix, _ := strings.Cut(l.rest(), "r")
		afterHashes := strings.TrimLeft(afterPrefix, "#")
		if !strings.HasPrefix(afterHashes, `"`) {
			return false
		}
		l.rawString(len(l.rest())-len(afterHashes)+1, `"`+afterPrefix[:len(afterPrefix)-len(afterHashes)])
	default:
		return false
	}
	return true
}

func (l *lexer) nestedComment() {
	l.skip(len("/*"))
	for depth := 1; depth > 0 && l.at < len(l.source); l.skip(1) {
		switch {
		case l.has("/*"):
			depth++
			l.at++
		case l.has("*/"):
			depth--
			l.at++
		}
	}
}
