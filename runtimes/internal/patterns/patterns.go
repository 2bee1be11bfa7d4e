// Package patterns finds risky constructs and destructive commands in source.
//
// It is not a security boundary: code that builds a name at run time gets past it, and only the sandbox contains such code.
// So it would rather miss disguised code than flag an ordinary program. The caller decides what each security level refuses.
package patterns

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ctrbox/runtimes/internal/lex"
)

// Pattern is an operator's own pattern.
type Pattern struct {
	// Language is the name of a language, in any letter case.
	Language string `toml:"language"`
	// Match is a run of tokens, written as code, such as "socket.socket(". Spacing and the kind of quote do not matter.
	// For bash it is a command, then arguments that must appear in that order, such as "git push".
	Match string `toml:"match"`
	// Destructive makes level standard refuse it too, and not only strict.
	Destructive bool `toml:"destructive"`
}

// Finding is the first use of a construct.
type Finding struct {
	// Construct is a fixed name or a pattern's Match, and never text from the source.
	Construct   string `json:"construct"`
	Line        int    `json:"line"`
	Destructive bool   `json:"destructive,omitempty"`
}

// Language is how one language is screened. byTokens makes one from a lexer.
type Language struct {
	// keywords are substrings of which every finding contains one. A source with none of them is not scanned.
	keywords []string
	// split turns a pattern's Match into tokens.
	split func(match string) []lex.Token
	// scan finds the language's built-in patterns and the operator's.
	scan func(source string, rules []rule, found firstUses)
}

// rule is a Pattern, split into tokens.
type rule struct {
	Pattern
	tokens []lex.Token
}

// Scanner returns a function that finds the built-in patterns and the extra ones.
func (l *Language) Scanner(extra []Pattern) (func(source string) []Finding, error) {
	keywords := slices.Clone(l.keywords)
	var rules []rule
	for _, p := range extra {
		tokens := l.split(p.Match)
		if len(tokens) == 0 {
			return nil, fmt.Errorf("pattern %q matches no %s code: write tokens as a program would, or for bash one plain command", p.Match, p.Language)
		}
		rules = append(rules, rule{p, tokens})
		keywords = append(keywords, slices.MaxFunc(tokens, func(a, b lex.Token) int { return len(a.Text) - len(b.Text) }).Text)
	}
	return func(source string) []Finding {
		if !slices.ContainsFunc(keywords, func(keyword string) bool { return strings.Contains(source, keyword) }) {
			return nil
		}
		found := firstUses{}
		l.scan(source, rules, found)
		return found.findings(source)
	}, nil
}

// firstUses maps each finding, without its line, to the earliest offset at which it was seen.
type firstUses map[Finding]int

func (s firstUses) add(construct string, destructive bool, offset int) {
	key := Finding{Construct: construct, Destructive: destructive}
	if first, seen := s[key]; !seen || offset < first {
		s[key] = offset
	}
}

func (s firstUses) findings(source string) []Finding {
	findings := slices.SortedFunc(maps.Keys(s), func(a, b Finding) int {
		return cmp.Or(s[a]-s[b], strings.Compare(a.Construct, b.Construct))
	})
	for i, finding := range findings {
		findings[i].Line = 1 + strings.Count(source[:min(s[finding], len(source))], "\n")
	}
	return findings
}
