//go:build e2e

package languages

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// driverTurn is one call to the Python or Bash driver, and its whole reply: what is left out must be absent.
type driverTurn struct {
	code, language, stdin string
	env, files            map[string]string
	packages              []string
	timeout               int
	// systemPackage is installed in the session first.
	systemPackage string

	stdout, result string
	// stderr and note need only be a part of theirs.
	stderr, note             string
	exit, images             int
	compileFailed, stateLost bool
}

func (want driverTurn) check(t *testing.T, server *testbed.Server, base testbed.Args) {
	t.Helper()
	args := maps.Clone(base)
	args["code"] = want.code
	set := func(name string, value any, given bool) {
		if given {
			args[name] = value
		}
	}
	set("language", want.language, want.language != "")
	set("stdin", want.stdin, want.stdin != "")
	set("env", want.env, want.env != nil)
	set("files", want.files, want.files != nil)
	set("packages", want.packages, want.packages != nil)
	set("timeout", want.timeout, want.timeout != 0)
	if want.systemPackage != "" {
		install := testbed.Args{"session": args["session"], "manager": "apt", "packages": want.systemPackage}
		if reply := server.In(t).Try("sandbox_install", install); reply.IsError {
			t.Fatal(reply.Text())
		}
	}
	got := server.In(t).Try("sandbox_execute", args).Execution()

	exact := got.Stdout == want.stdout && got.Result == want.result && got.ExitCode == want.exit &&
		len(got.Images()) == want.images && got.CompileFailed == want.compileFailed && got.StateLost == want.stateLost
	stderr := strings.Contains(got.Stderr, want.stderr) && (want.stderr != "" || got.Stderr == "")
	notes := strings.Join(got.Notes, "\n")
	if !exact || !stderr || !strings.Contains(notes, want.note) || want.note == "" && strings.Contains(notes, "sandbox_install") {
		t.Errorf("want %+v\n got %s and %d images", want, got.Text(), len(got.Images()))
	}
	if strings.Contains(got.Stderr, "/drivers/") {
		t.Errorf("%q shows the driver:\n%s", want.code, got.Stderr)
	}
}

func checkTurns(t *testing.T, server *testbed.Server, base testbed.Args, turns ...driverTurn) {
	t.Helper()
	for _, turn := range turns {
		turn.check(t, server, base)
	}
}

func checkOneShotTurns(t *testing.T, language string, cases map[string]driverTurn) {
	t.Helper()
	server := testbed.New(t).Serve()
	for name, turn := range cases {
		t.Run(name, func(t *testing.T) { turn.check(t, server, testbed.Args{"language": language}) })
	}
}

func checkSessionTurns(t *testing.T, language string, cases map[string][]driverTurn) {
	t.Helper()
	server, count := testbed.New(t).Serve(), 0
	for name, turns := range cases {
		count++
		t.Run(name, func(t *testing.T) {
			session := server.In(t).Create(fmt.Sprint("case-", count), language)
			checkTurns(t, server, testbed.Args{"session": session.Name}, turns...)
		})
	}
}
