package patterns

import "slices"

type tokenKind uint8

const (
	// The zero token stands before the first token and after the last.
	_ tokenKind = iota
	// name is an identifier, a keyword or a number.
	name
	punctuation
	// quoted is a string. Its text lacks the quotes, and is empty if the string interpolates.
	quoted
)

type token struct {
	kind   tokenKind
	text   string
	offset int
}

// is reports whether the token is code, and one of texts.
func (t token) is(texts ...string) bool { return t.kind != quoted && slices.Contains(texts, t.text) }

func (t token) equals(other token) bool { return t.kind == other.kind && t.text == other.text }

// window is a token with its neighbours.
type window struct {
	beforePrevious, previous, current, next token
}

// matcher sees each token in turn, and returns the risky construct that it is, or "".
type matcher func(*window) string

// scanTokens keeps only the last few tokens, so its memory does not grow with the source.
func scanTokens(source string, lang *language, found sightings) {
	match, w := lang.builtin(), &window{}
	advance := func(t token) {
		*w = window{w.previous, w.current, w.next, t}
		if construct := match(w); construct != "" {
			found.add(construct, false, w.current.offset)
		}
	}
	longest := 0
	for _, r := range lang.rules {
		longest = max(longest, len(r.tokens))
	}
	var recent []token
	lang.dialect.lex(source, func(t token) {
		advance(t)
		if longest == 0 {
			return
		}
		if len(recent) == 2*longest {
			recent = slices.Delete(recent, 0, longest)
		}
		recent = append(recent, t)
		for _, r := range lang.rules {
			if start := len(recent) - len(r.tokens); start >= 0 && slices.EqualFunc(recent[start:], r.tokens, token.equals) {
				found.add(r.Match, r.Destructive, recent[start].offset)
			}
		}
	})
	advance(token{})
}
