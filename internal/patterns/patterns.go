// Package patterns finds risky constructs and destructive commands in source, by its tokens.
//
// It is a tripwire and not a boundary: code that builds a name at run time passes it, and the kernel stops that.
// So it prefers missing a disguise to flagging an ordinary program. The caller decides what each level refuses.
package patterns

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Rule is an operator's own pattern.
type Rule struct {
	// Language is python, javascript, typescript, go, rust or bash.
	Language string `toml:"language"`
	// Match is a run of tokens, written as code, such as "socket.socket(". Spacing and the kind of quote do not matter.
	// For bash it is a command, then arguments that must appear in that order, such as "git push".
	Match string `toml:"match"`
	// Destructive has it refused at level standard too, and not only at strict.
	Destructive bool `toml:"destructive"`
}

// Finding is the first use of a construct.
type Finding struct {
	// Construct is a fixed name or a rule's Match, and never text from the source.
	Construct   string `json:"construct"`
	Line        int    `json:"line"`
	Destructive bool   `json:"destructive,omitempty"`
}

// Scanner holds the patterns of every language. It is safe for concurrent use.
type Scanner struct {
	languages map[string]*language
}

// language is the patterns for one language.
type language struct {
	// hints are substrings, of which source with a finding holds at least one.
	hints []string
	rules []rule
	// dialect and builtin are nil for bash, which is parsed.
	dialect *dialect
	builtin func() matcher
}

// rule is a Rule, split into tokens.
type rule struct {
	Rule
	tokens []token
}

// New returns a scanner for the built-in patterns and the operator's.
func New(extra []Rule) (*Scanner, error) {
	s := &Scanner{languages: map[string]*language{
		"python":     {hints: pythonHints, dialect: &python, builtin: func() matcher { return matchPython }},
		"javascript": {hints: scriptHints, dialect: &script, builtin: func() matcher { return matchScript }},
		"typescript": {hints: scriptHints, dialect: &script, builtin: func() matcher { return matchScript }},
		"go":         {hints: goHints, dialect: &golang, builtin: newGoMatcher},
		"rust":       {hints: rustHints, dialect: &rust, builtin: newRustMatcher},
		"bash":       {hints: shellHints},
	}}
	for _, r := range extra {
		lang := s.languages[strings.ToLower(r.Language)]
		if lang == nil {
			return nil, fmt.Errorf("pattern %q is for the unknown language %q: use one of %s",
				r.Match, r.Language, strings.Join(slices.Sorted(maps.Keys(s.languages)), ", "))
		}
		tokens := lang.split(r.Match)
		if len(tokens) == 0 {
			return nil, fmt.Errorf("pattern %q matches no %s code: write tokens as a program would, or for bash one plain command",
				r.Match, r.Language)
		}
		lang.rules = append(lang.rules, rule{r, tokens})
		longest := slices.MaxFunc(tokens, func(a, b token) int { return len(a.text) - len(b.text) })
		lang.hints = append(slices.Clip(lang.hints), longest.text)
	}
	return s, nil
}

func (l *language) split(match string) []token {
	if l.dialect == nil {
		return splitCommand(match)
	}
	var tokens []token
	l.dialect.lex(match, func(t token) { tokens = append(tokens, t) })
	return tokens
}

// Scan returns each construct that source uses, once, in order of first use. It takes linear time on any input.
// A language without patterns has no findings.
func (s *Scanner) Scan(language, source string) []Finding {
	lang := s.languages[language]
	if lang == nil || !slices.ContainsFunc(lang.hints, func(hint string) bool { return strings.Contains(source, hint) }) {
		return nil
	}
	found := sightings{}
	if lang.dialect == nil {
		scanShell(source, lang.rules, found)
	} else {
		scanTokens(source, lang, found)
	}
	return found.findings(source)
}

// sightings maps each finding, without its line, to the least offset at which it was seen.
type sightings map[Finding]int

func (s sightings) add(construct string, destructive bool, offset int) {
	key := Finding{Construct: construct, Destructive: destructive}
	if first, seen := s[key]; !seen || offset < first {
		s[key] = offset
	}
}

func (s sightings) findings(source string) []Finding {
	findings := slices.SortedFunc(maps.Keys(s), func(a, b Finding) int {
		return cmp.Or(s[a]-s[b], strings.Compare(a.Construct, b.Construct))
	})
	for i, finding := range findings {
		findings[i].Line = 1 + strings.Count(source[:min(s[finding], len(source))], "\n")
	}
	return findings
}
