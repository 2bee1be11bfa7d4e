//go:build e2e

package languages

import (
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// snippet is a call in a compiled language, and what it must give.
type snippet struct {
	code string
	more testbed.Args

	exit          int
	compileFailed bool
	// stdout is exact, unless shows has phrases. Those are looked for in both streams and the notes.
	stdout string
	shows  []string
}

func (s snippet) check(server *testbed.Server, args testbed.Args) {
	server.T.Helper()
	args["code"], args["timeout"] = s.code, testbed.Patience.Milliseconds()
	for name, value := range s.more {
		args[name] = value
	}
	ran := server.Execute(args)
	quiet := ran.Stdout == s.stdout && ran.Stderr == "" && len(ran.Notes) == 0
	if ran.ExitCode != s.exit || ran.CompileFailed != s.compileFailed || ran.StateLost || s.shows == nil && !quiet {
		server.T.Errorf("%.200s\ngave %s", s.code, ran.Structured)
	}
	testbed.Contains(server.T, ran.Stdout+ran.Stderr+strings.Join(ran.Notes, "\n"), s.shows...)
}

func runSnippets(t *testing.T, language string, snippets map[string]snippet) {
	t.Helper()
	server := testbed.New(t).Serve()
	for name, s := range snippets {
		t.Run(name, func(t *testing.T) { s.check(server.In(t), testbed.Args{"language": language}) })
	}
}

// runSnippetsInSession runs them in order, in a session that create's further arguments describe.
func runSnippetsInSession(server *testbed.Server, language string, create testbed.Args, snippets ...snippet) {
	server.T.Helper()
	server.Create(language, language, create)
	for _, s := range snippets {
		s.check(server, testbed.Args{"session": language})
	}
}

func snippetFiles(files map[string]string) testbed.Args { return testbed.Args{"files": files} }

var snippetInBash = testbed.Args{"language": "bash"}

func TestCompiledProgramsTakeArgumentsAsText(t *testing.T) {
	bed := testbed.New(t)
	for language, code := range map[string]string{
		"go":   `fmt.Print(strings.Join(os.Args[1:], "|"))`,
		"rust": `print!("{}", std::env::args().skip(1).collect::<Vec<_>>().join("|"))`,
	} {
		if got := bed.Must("run", "-l", language, "-c", code, "--", "it's", "$HOME *", ""); got != "it's|$HOME *|" {
			t.Errorf("%s got the arguments %q", language, got)
		}
	}
}
