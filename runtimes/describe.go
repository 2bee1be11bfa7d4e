package runtimes

import (
	"cmp"
	"slices"
	"strings"
)

// wording holds what the MCP tools' descriptions say about a language.
type wording struct {
	// title is the language's name in a sentence. short is an optional abbreviation.
	title, short string
	// installer is a phrase such as "uv for Python".
	installer string
	// returnsValue says that the last expression's value is the call's result, and that top-level await works.
	// addsMain says that bare statements are given a main function, and that tests without one are run.
	returnsValue, addsMain bool
}

// Describe fills lists of languages into English text, in place of these words:
//
//	{all}, {any}             every language, joined by "and" or by "or"
//	{stateful}, {stateless}  those whose sessions keep variables, and the others
//	{returnsValue}           those that return the last expression's value
//	{addsMain}               those that put bare statements into a main function
//	{installers}             each one's installer
func Describe(text string) string {
	var titles, installers []string
	languages, groups := Languages(), map[string][]string{}
	for _, r := range languages {
		titles = append(titles, r.wording.title)
	}
	// The other lists name JavaScript before TypeScript.
	ts, js := slices.Index(languages, typescript), slices.Index(languages, javascript)
	languages[ts], languages[js] = javascript, typescript
	for _, r := range languages {
		w := r.wording
		if w.installer != "" {
			installers = append(installers, w.installer)
		}
		for group, belongs := range map[string]bool{
			"{stateful}": !r.Driver.Stateless, "{stateless}": r.Driver.Stateless, "{returnsValue}": w.returnsValue, "{addsMain}": w.addsMain,
		} {
			if belongs {
				groups[group] = append(groups[group], cmp.Or(w.short, w.title))
			}
		}
	}
	pairs := []string{"{all}", list(titles, " and "), "{any}", list(titles, " or "), "{installers}", list(installers, ", and ")}
	for group, members := range groups {
		pairs = append(pairs, group, list(members, " and "))
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// list joins words with commas, and the last one with a conjunction.
func list(words []string, conjunction string) string {
	last := len(words) - 1
	return strings.TrimPrefix(strings.Join(words[:last], ", ")+conjunction+words[last], conjunction)
}
