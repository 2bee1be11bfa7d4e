package runtimes

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
)

const (
	maxAdvisedLine     = 1024
	maxAdvisedPackages = 20
)

// linesWith yields the lines of a source that hold a word. It spares most sources any regular expression.
func linesWith(source, word string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !strings.Contains(source, word) {
			return
		}
		for line := range strings.SplitSeq(source, "\n") {
			if len(line) <= maxAdvisedLine && strings.Contains(line, word) && !yield(line) {
				return
			}
		}
	}
}

var (
	advisedPackage = regexp.MustCompile(`^[A-Za-z@][\w@/.,+*^~!<>=\[\]-]*$`)
	// endOfList ends the arguments that Python code gives a process.
	endOfList = regexp.MustCompile(`["'][\])]`)
	// optionsWithValue are followed by a word that is no package.
	optionsWithValue = []string{"-r", "-c", "-e", "-i", "-t", "-F", "--requirement", "--index-url", "--target", "--features"}
)

// installAdvice words the call that does what a package manager's command, with these arguments, set out to do.
func installAdvice(tool, manager, arguments string, session bool) string {
	arguments, _, _ = strings.Cut(arguments, "#")
	arguments = endOfList.Split(arguments, 2)[0]
	var packages []string
	words := strings.Fields(arguments)
	for i, word := range words {
		if word[0] == '>' {
			break
		}
		word = strings.Trim(word, `"',()`)
		if advisedPackage.MatchString(word) && (i == 0 || !slices.Contains(optionsWithValue, strings.Trim(words[i-1], `"',`))) {
			packages = append(packages, `"`+word+`"`)
		}
	}
	if packages == nil {
		packages = []string{`"NAME"`}
	}
	call := `"packages": [` + strings.Join(packages[:min(len(packages), maxAdvisedPackages)], ", ") + "]"
	if manager != "" {
		call += `, "manager": "` + manager + `"`
	}
	note := fmt.Sprintf(`%s cannot install from inside a sandbox. Call sandbox_install with {"session": …, %s}`, tool, call)
	language := ""
	if manager == "" {
		note, language = note+" in a session of the packages' language", "that language and "
	}
	if !session {
		note += ", or give sandbox_execute " + language + `the same "packages"`
	}
	return note + "."
}
