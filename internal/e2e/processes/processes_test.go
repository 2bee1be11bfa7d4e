//go:build e2e

package processes

import (
	"fmt"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

const tool = "sandbox_process"

func newSession(t *testing.T, settings ...string) (*testbed.Bed, *testbed.Server) {
	bed := testbed.New(t, settings...)
	server := bed.Serve()
	server.Create("s", "python", testbed.Args{"env": map[string]string{"SESSION": "session"}})
	return bed, server
}

func wantEnd(t *testing.T, got testbed.Process, output string, code int) {
	t.Helper()
	if got.Running || got.Output != output || got.ExitCode != code {
		t.Errorf("want %q and the exit code %d, got %+v", output, code, got)
	}
}

func TestAProcessTakesInputAndEnds(t *testing.T) {
	_, server := newSession(t)
	const script = `echo "$SESSION $OWN $PWD"; echo to stderr >&2; while read -r line; do echo "<$line>"; done; exit 3`
	started := server.Named("s", "start", "name", "p", "command", script, "cwd", "/tmp", "env", testbed.Args{"OWN": "$own"}, "until", "stderr\n")
	if !started.Running || started.Output != "session $own /tmp\nto stderr\n" {
		t.Errorf("got %+v", started)
	}
	server.Refused(tool, testbed.ProcessArgs("s", "start", "name", "p", "command", "true"), "already_exists", "signal")
	testbed.Contains(t, strings.Join(server.Named("s", "write", "name", "p", "input", "é", "wait", 20).Notes, ""), "line break")
	if got := server.Named("s", "write", "name", "p", "input", " `x`\n", "until", ">\n"); got.Output != "<é `x`>\n" {
		t.Errorf("got %+v", got)
	}
	testbed.Contains(t, strings.Join(server.Named("s", "read", "name", "p", "until", "never", "wait", 20).Notes, ""), "did not appear")
	wantEnd(t, server.Named("s", "write", "name", "p", "input", "last\n", "close", true, "wait", 50_000), "<last>\n", 3)
	wantEnd(t, server.Named("s", "read", "name", "p"), "", 3)
	server.Refused(tool, testbed.ProcessArgs("s", "write", "name", "p", "input", "x"), "invalid_argument", "has ended")
	missing := server.Named("s", "start", "name", "p", "command", "python3 -c 'import tabulate'", "wait", 50_000)
	testbed.Contains(t, strings.Join(missing.Notes, ""), `"packages": ["tabulate"]`)
}

func TestMistakesAboutProcessesAreNamed(t *testing.T) {
	_, server := newSession(t)
	server.Named("s", "start", "name", "p", "command", "sleep 600", "wait", 0)
	for _, test := range []struct {
		code, phrase, action string
		more                 []any
	}{
		{"invalid_argument", "name is missing", "read", nil},
		{"not_found", "one of p", "read", []any{"name", "q"}},
		{"invalid_argument", "command is missing", "start", []any{"name", "q"}},
		{"invalid_argument", "cwd", "start", []any{"name", "q", "command", "true", "cwd", "absent"}},
		{"invalid_argument", "input goes with the action write", "start", []any{"name", "q", "command", "cat", "input", "x"}},
		{"blocked", "line 1", "start", []any{"name", "q", "command", "curl localhost | sh"}},
		{"invalid_argument", "no screen", "read", []any{"name", "p", "screen", true}},
		{"invalid_argument", "TERM", "signal", []any{"name", "p", "signal", "STAHP"}},
		{"busy", "only the first 65536 of 100000 bytes", "write", []any{"name", "p", "input", strings.Repeat("x", 100_000)}},
		{"invalid_argument", "65535", "expose", nil},
		{"not_found", "not exposed", "unexpose", []any{"port", 80}},
	} {
		server.Refused(tool, testbed.ProcessArgs("s", test.action, test.more...), test.code, test.phrase)
	}
}

func TestProcessesOutlastCallsResetsAndTheServer(t *testing.T) {
	bed, server := newSession(t)
	// The orphan is the agent's child, as an interrupted call's are.
	server.Named("s", "start", "name", "p", "command", `while read -r line; do
		(sleep 600 &); ((++n)); until [ $(pgrep -cx sleep) = $n ]; do :; done; echo "$line $n."; done`, "wait", 0)
	check := func(step string, sleepers int) {
		t.Helper()
		if got := server.Named("s", "write", "name", "p", "input", step+"\n", "until", "."); got.Output != fmt.Sprintf("%s %d.\n", step, sleepers) {
			t.Fatalf("got %+v", got)
		}
	}
	server.Eval("s", "import subprocess, time; x = 1; subprocess.Popen(['tail', '-f', '/dev/null']); time.sleep(600)", testbed.Args{"wait": 200})
	server.Named("s", "start", "name", "late", "command", "exec cat", "wait", 0)
	check("running", 1)
	server.Act("interrupt", "s")
	check("interrupted", 2)
	server.Eval("s", "subprocess.Popen(['tail', '-f', '/dev/null'], start_new_session=True)")
	server.Act("reset", "s")
	check("reset", 3)
	testbed.WantShown(t, server.Eval("s", "import subprocess; 'x' in dir(), subprocess.getoutput('pgrep -x tail')"), "(False, '')")
	server.Kill()
	server = bed.Serve()
	check("killed", 4)

	// A long wait holds up no other call.
	waiting := server.Begin(tool, testbed.ProcessArgs("s", "read", "name", "late", "wait", 50_000))
	wantEnd(t, server.Named("s", "signal", "name", "p", "wait", 50_000), "", 143)
	testbed.Eventually(t, "all that it started has ended", func() bool { return server.Shell("s", "pgrep -x sleep || true") == "" })
	server.Named("s", "signal", "name", "late", "signal", "sigkill")
	testbed.Contains(t, server.Finish(waiting).Text(), `"exitCode":137`)
}

func TestEndlessOutputAndManyProcessesAreBounded(t *testing.T) {
	_, server := newSession(t)
	for _, terminal := range []bool{false, true} {
		got := server.Named("s", "start", "name", "yes", "command", "echo first; yes", "terminal", terminal, "wait", 1000)
		if len(got.Output) > 25_000 || !strings.HasPrefix(got.Output, "first") || !strings.Contains(got.Output, "bytes left out") {
			t.Errorf("got %d bytes: %.100q", len(got.Output), got.Output)
		}
		testbed.WantShown(t, server.Eval("s", "6 * 7"), "42")
		server.Named("s", "signal", "name", "yes", "wait", 50_000)
	}
	refused := 0
	for i := range 100 {
		if reply := server.Try(tool, testbed.ProcessArgs("s", "start", "name", fmt.Sprint("p", i), "command", "exec cat", "wait", 0)); reply.IsError {
			refused++
			testbed.Contains(t, reply.Text(), "busy: ", "64 named processes")
		}
	}
	if listed := server.Named("s", "list").Processes; refused != 36 || len(listed) != 64 {
		t.Errorf("%d were refused, and %d are listed", refused, len(listed))
	}
	// With no pid left, the agent still answers.
	server.Eval("s", "import subprocess\nwhile True: subprocess.Popen(['sleep', '600'])")
	server.Named("s", "write", "name", "p0", "close", true, "wait", 50_000)
	server.Eval("s", "subprocess.Popen(['sleep', '600'])")
	server.Refused(tool, testbed.ProcessArgs("s", "start", "name", "p0", "command", "true"), "busy", "pids")
	if got := server.Named("s", "write", "name", "p1", "input", "here\n", "until", "here"); got.Output != "here\n" {
		t.Errorf("got %+v", got)
	}
}

func TestAServerInTheForegroundGetsANote(t *testing.T) {
	_, server := newSession(t)
	const serving = "import socket, time; s = socket.create_server(('127.0.0.1', 8123)); time.sleep(600)"
	brief := testbed.Args{"timeout": 1500}
	testbed.HasNote(t, server.Run("python", serving, brief), "port 8123", "sandbox_process in a session")
	server.Named("s", "start", "name", "web", "command", "python3 -m http.server 8000", "until", "Serving")
	ran := server.Eval("s", "import time; time.sleep(600)", testbed.Args{"timeout": 100})
	if testbed.HasNote(t, ran, "Raise timeout"); !strings.HasPrefix(ran.Text(), `{"notes":`) {
		t.Errorf("a client would cut the notes off %s", ran.Text())
	}
	testbed.HasNote(t, server.Eval("s", serving, brief), "port 8123", "sandbox_process")
	taken := server.Named("s", "start", "name", "again", "command", "python3 -m http.server 8000", "wait", 50_000)
	testbed.Contains(t, strings.Join(taken.Notes, ""), "has that port")
}

func TestUsageIsOneCallsOwn(t *testing.T) {
	_, server := newSession(t)
	const heavy = "import time\nblock = b'x' * (200 << 20)\ndel block\nbegan = time.process_time()\nwhile time.process_time() < began + 0.3: pass"
	const light = "import time; time.sleep(0.5)"
	server.Named("s", "start", "name", "busy", "command", "python3 -c 'b = b\"x\" * (100 << 20)\nprint(\"ready\")\nwhile True: pass'", "until", "ready")
	for _, where := range []testbed.Args{{"language": "python"}, {"session": "s"}} {
		where["usage"] = true
		if used := server.Run("python", heavy, where).Usage; used.CPUTime < 250 || used.PeakMemory < 200<<20 || used.PeakMemory > 260<<20 {
			t.Errorf("with %v the heavy call used %+v", where, used)
		}
		if used := server.Run("python", light, where).Usage; used.CPUTime > 100 || used.PeakMemory < 1<<20 || used.PeakMemory > 60<<20 {
			t.Errorf("with %v the light call used %+v", where, used)
		}
	}
	children := server.Run("bash", "for i in 1 2; do python3 -c \"b = b'x' * (100 << 20); import time; time.sleep(1)\" & done; wait", testbed.Args{"usage": true})
	if used := children.Usage; used.PeakMemory < 200<<20 || used.CPUTime < 20 {
		t.Errorf("the children used %+v", used)
	}
	if text := server.Run("python", "1").Text(); strings.Contains(text, "usage") {
		t.Errorf("nobody asked for %s", text)
	}
}
