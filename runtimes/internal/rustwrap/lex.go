package rustwrap

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"ctrbox/runtimes/internal/lex"
)

type tokenKind uint8

const (
	end tokenKind = iota
	// word is an identifier or a keyword.
	word
	literal
	lifetime
	// punctuation is one character of punctuation, or "::".
	punctuation
	// innerDoc is a comment that documents what encloses it, and outerDoc one for what follows it.
	innerDoc
	outerDoc
)

type token struct {
	kind   tokenKind
	text   string
	offset int
}

func (t token) end() int { return t.offset + len(t.text) }

// lexer yields a source's tokens, without space and plain comments. A copy of it looks ahead.
type lexer struct {
	source string
	at     int
	// unclosed says that a string or a comment ran to the end of the source.
	unclosed bool
}

func (l *lexer) next() token {
	for l.at < len(l.source) {
		start := l.at
		kind, length := scan(l.source[start:])
		if length < 0 {
			l.unclosed, length = true, len(l.source)-start
		}
		l.at += length
		if kind != end {
			return token{kind, l.source[start:l.at], start}
		}
	}
	return token{offset: len(l.source)}
}

// Tokens is a lex.Lexer.
func Tokens(source string, visit func(lex.Token)) {
	l := lexer{source: source}
	for t := l.next(); t.kind != end; t = l.next() {
		switch quote := strings.IndexAny(t.text, `"'`); {
		case t.kind == punctuation:
			visit(lex.Token{Kind: lex.Punctuation, Text: t.text, Offset: t.offset})
		case t.kind == literal && quote >= 0:
			text := strings.TrimRight(t.text[quote+1:], "#")
			visit(lex.Token{Kind: lex.Quoted, Text: strings.TrimSuffix(text, t.text[quote:quote+1]), Offset: t.offset})
		case t.kind != innerDoc && t.kind != outerDoc:
			visit(lex.Token{Kind: lex.Name, Text: strings.TrimPrefix(t.text, "r#"), Offset: t.offset})
		}
	}
}

// scan measures the token that text begins with. Space and plain comments have the kind end,
// and what is never closed has a negative length.
func scan(text string) (tokenKind, int) {
	first, size := utf8.DecodeRuneInString(text)
	switch {
	case unicode.Is(unicode.Pattern_White_Space, first):
		return end, size
	case strings.HasPrefix(text, "//"):
		line, _, _ := strings.Cut(text, "\n")
		return commentKind(line), len(line)
	case strings.HasPrefix(text, "/*"):
		return commentKind(text), blockCommentLength(text)
	case strings.HasPrefix(text, "::"):
		return punctuation, 2
	case first == '"':
		return literal, quotedLength(text)
	case first == '\'':
		return scanApostrophe(text)
	case unicode.IsDigit(first):
		return literal, wordLength(text)
	case inWord(first):
		return scanWord(text)
	}
	return punctuation, size
}

func commentKind(comment string) tokenKind {
	switch {
	case len(comment) > 2 && comment[2] == '!':
		return innerDoc
	case strings.HasPrefix(comment, "////"), strings.HasPrefix(comment, "/***"), strings.HasPrefix(comment, "/**/"):
		return end
	case strings.HasPrefix(comment, "///"), strings.HasPrefix(comment, "/**"):
		return outerDoc
	}
	return end
}

// blockCommentLength counts depth, because Rust's block comments nest.
func blockCommentLength(text string) int {
	depth := 0
	for i := 0; i+1 < len(text); i++ {
		switch text[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

// quotedLength measures up to the next unescaped copy of text's first byte.
func quotedLength(text string) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case text[0]:
			return i + 1
		}
	}
	return -1
}

// scanApostrophe tells the character 'a' from the lifetime 'a.
func scanApostrophe(text string) (tokenKind, int) {
	first, size := utf8.DecodeRuneInString(text[1:])
	if first == '\\' || strings.HasPrefix(text[1+size:], "'") {
		return literal, quotedLength(text)
	}
	return lifetime, 1 + wordLength(text[1:])
}

// scanWord also takes what begins like a word: r#"raw strings"# and r#identifiers.
func scanWord(text string) (tokenKind, int) {
	length := wordLength(text)
	if prefix := text[:length]; prefix != "r" && prefix != "br" && prefix != "cr" {
		return word, length
	}
	rest := strings.TrimLeft(text[length:], "#")
	hashes := text[length : len(text)-len(rest)]
	if !strings.HasPrefix(rest, `"`) {
		return word, length + len(hashes) + wordLength(rest)
	}
	for rest = rest[1:]; ; {
		var closed bool
		if _, rest, closed = strings.Cut(rest, `"`); !closed {
			return literal, -1
		}
		if min(len(rest)-len(strings.TrimLeft(rest, "#")), len(hashes)) == len(hashes) {
			return literal, len(text) - len(rest) + len(hashes)
		}
	}
}

func wordLength(text string) int {
	return len(text) - len(strings.TrimLeftFunc(text, inWord))
}

func inWord(r rune) bool {
	return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}
