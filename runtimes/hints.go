package runtimes

import (
	"regexp"
	"strings"
)

// hint explains a failure whose own message leaves out what to do in a sandbox.
type hint struct {
	// stderr matches the program's standard error.
	stderr *regexp.Regexp
	note   string
}

var commonHints = []hint{
	{
		regexp.MustCompile(`\bsudo: (?:command )?not found`),
		`There is no root in a sandbox. For system packages, call sandbox_install with "manager": "apt".`,
	},
}

var pythonHints = []hint{
	{
		regexp.MustCompile(`(?m)^    [%!]+[a-z].*\n +\^\nSyntaxError`),
		`This is plain Python, with no % or ! commands. Figures are returned without %matplotlib, and the language "bash" runs shell commands.`,
	},
	{
		regexp.MustCompile(`No module named 'IPython'`),
		"This is not IPython, and display needs no import here. It shows figures, images and any value with a _repr_*_ method.",
	},
}

var typescriptHints = []hint{{
	regexp.MustCompile(`outside of the test runner`),
	`Pass the tests in files, as NAME.test.ts, and run "bun test" with the language "bash" in a typescript session.`,
}}

// unknownName matches what the Go and Rust compilers say of a name that was never declared.
var unknownName = regexp.MustCompile(`(?m): undefined: \w+$|cannot find (?:value|function|type|struct).* in this scope`)

// signalNames are the signals by which a program crashes. A shell reports each as an exit code of 128 plus its number.
var signalNames = map[int]string{
	4: "SIGILL, an illegal instruction", 6: "SIGABRT, an abort", 7: "SIGBUS, a bad memory access",
	8: "SIGFPE, an arithmetic fault", 11: "SIGSEGV, a bad memory access or a stack overflow",
}

// Explain returns sentences for the caller of a program that failed.
func (r *Runtime) Explain(exitCode int, stderr string, session bool) (notes []string) {
	for _, hints := range [][]hint{commonHints, r.hints} {
		for _, h := range hints {
			if h.stderr.MatchString(stderr) {
				notes = append(notes, h.note)
			}
		}
	}
	if session && r.Driver.Stateless && unknownName.MatchString(stderr) {
		notes = append(notes, "Each call is a program of its own: this session keeps files, but no earlier call's variables or functions.")
	}
	if name, crashed := signalNames[exitCode-128]; crashed && !strings.Contains(stderr, "SIG") {
		notes = append(notes, "This exit code usually means a crash by "+name+".")
	}
	return notes
}
