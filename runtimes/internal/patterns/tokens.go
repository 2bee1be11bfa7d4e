package patterns

import (
	"slices"

	"ctrbox/runtimes/internal/lex"
)

// window is a token with its neighbours.
type window struct {
	beforePrevious, previous, current, next lex.Token
}

// matcher sees each token of one source in turn, and returns the risky construct that it is, or "".
type matcher func(*window) string

// byTokens screens a language by showing its tokens to a matcher. Every construct that the matcher finds must hold one of the keywords.
func byTokens(lexer lex.Lexer, newMatcher func() matcher, keywords ...string) *Language {
	lexer = splittingOperators(lexer)
	return &Language{
		keywords: keywords,
		split: func(match string) (tokens []lex.Token) {
			lexer(match, func(t lex.Token) { tokens = append(tokens, t) })
			return tokens
		},
		scan: func(source string, rules []rule, found firstUses) {
			scanTokens(source, lexer, newMatcher(), rules, found)
		},
	}
}

// splittingOperators cuts most operators into single characters, so that a pattern with "." also finds "?.".
func splittingOperators(lexer lex.Lexer) lex.Lexer {
	return func(source string, visit func(lex.Token)) {
		lexer(source, func(t lex.Token) {
			for t.Kind == lex.Punctuation && len(t.Text) > 1 && !t.Is("...", "::", "==", "++", "--") {
				visit(lex.Token{Kind: t.Kind, Text: t.Text[:1], Offset: t.Offset})
				t.Text, t.Offset = t.Text[1:], t.Offset+1
			}
			visit(t)
		})
	}
}

func sameToken(a, b lex.Token) bool { return a.Kind == b.Kind && a.Text == b.Text }

// scanTokens keeps only the last few tokens, so its memory does not grow with the source.
func scanTokens(source string, lexer lex.Lexer, match matcher, rules []rule, found firstUses) {
	w := &window{}
	advance := func(t lex.Token) {
		*w = window{w.previous, w.current, w.next, t}
		if construct := match(w); construct != "" {
			found.add(construct, false, w.current.Offset)
		}
	}
	longest := 0
	for _, r := range rules {
		longest = max(longest, len(r.tokens))
	}
	var recent []lex.Token
	lexer(source, func(t lex.Token) {
		advance(t)
		if longest == 0 {
			return
		}
		if len(recent) == 2*longest {
			recent = slices.Delete(recent, 0, longest)
		}
		recent = append(recent, t)
		for _, r := range rules {
			if start := len(recent) - len(r.tokens); start >= 0 && slices.EqualFunc(recent[start:], r.tokens, sameToken) {
				found.add(r.Match, r.Destructive, recent[start].Offset)
			}
		}
	})
	advance(lex.Token{})
}
