package runtimes

import (
	"cmp"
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

// linesWith yields the lines of a source that contain a word. It is a cheap filter to run before a regular expression.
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
	// endOfList matches the end of a command inside Python code, as in subprocess.run(["pip", "install", "x"]).
	endOfList    = regexp.MustCompile(`["'][\])]`)
	namesProject = regexp.MustCompile(`(?:^|[\s"'])(?:-[er]|--editable|--requirement|\.)(?:$|[\s"'\[=])`)
	// optionsWithValue take the next word as their value, so that word is not a package.
	optionsWithValue = []string{"-r", "-c", "-e", "-i", "-t", "-F", "--requirement", "--index-url", "--target", "--features"}
	// toolManagers has the tools that sandbox_install knows by another name.
	toolManagers = map[string]string{"pip3": "pip", "uv": "pip", "conda": "pip", "pnpm": "npm", "yarn": "npm", "bun": "npm", "apt-get": "apt"}
)

// installAdvice returns a note that shows the sandbox_install call to use in place of a package manager's command.
// A command that installs a project gets none, because it works once sandbox_install has done so. If it fails, its output leads to a note.
func installAdvice(tool, arguments string, session bool) []string {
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
	manager := cmp.Or(toolManagers[tool], tool)
	if manager == "pip" && namesProject.MatchString(arguments) || manager == "npm" && packages == nil {
		return nil
	}
	if packages == nil {
		packages = []string{`"NAME"`}
	}
	call := `"packages": [` + strings.Join(packages[:min(len(packages), maxAdvisedPackages)], ", ") + "]"
	note := fmt.Sprintf(`%s cannot install from inside a sandbox. Call sandbox_install with {"session": …, %s, "manager": %q}`, tool, call, manager)
	if !session && manager == apt.Name {
		note += `, or give sandbox_execute the same "packages"`
	} else if !session {
		note += `, or give sandbox_execute their language and the same "packages"`
	}
	return []string{note + "."}
}
