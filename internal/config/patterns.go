package config

import (
	"fmt"
	"slices"
	"strings"

	"ctrbox/runtimes"
)

// Pattern is an operator's own pattern.
type Pattern = runtimes.Pattern

// Scanners returns, for the name of each language, a function that finds its built-in patterns and the operator's.
func Scanners(patterns []Pattern) (_ map[string]func(source string) []runtimes.Finding, err error) {
	names, extra := runtimes.Names(runtimes.Languages()), map[string][]Pattern{}
	for _, p := range patterns {
		name := strings.ToLower(p.Language)
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("pattern %q is for the unknown language %q: use one of %s", p.Match, p.Language, strings.Join(names, ", "))
		}
		extra[name] = append(extra[name], p)
	}
	scanners := map[string]func(string) []runtimes.Finding{}
	for _, name := range names {
		if scanners[name], err = runtimes.Find(name).Scanner(extra[name]...); err != nil {
			return nil, err
		}
	}
	return scanners, nil
}
