//go:build e2e

package sessions

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/runtimes"
)

var inBash = testbed.Args{"language": "bash"}

// repls has, for each language that keeps state: setting k to 41, an endless loop, and printing k+1.
var repls = map[string]struct{ set, loop, get string }{
	"python":     {"k = 41", "while True: pass", "print(k + 1)"},
	"javascript": {"let k = 41", "while (true) {}", "console.log(String(k + 1))"},
	"typescript": {"let k: number = 41", "while (true) {}", "console.log(String(k + 1))"},
	"bash":       {"k=41", "while :; do :; done", "echo $((k + 1))"},
}

func TestInterruptsKeepTheState(t *testing.T) {
	server := testbed.New(t).Serve()
	for language, repl := range repls {
		t.Run(language, func(t *testing.T) {
			server := server.In(t)
			server.Create(language, language)
			server.Eval(language, repl.set)
			kept := func(after string) {
				t.Helper()
				if ran := server.Eval(language, repl.get); ran.Stdout != "42\n" || ran.StateLost || ran.Background != "" {
					t.Errorf("after %s: %s", after, ran.Text())
				}
			}
			if ran := server.Eval(language, repl.loop, testbed.Args{"timeout": 300}); !ran.TimedOut || ran.StateLost {
				t.Error(ran.Text())
			}
			kept("a timeout")

			if ran := server.Eval(language, repl.loop, testbed.Args{"wait": 200}); !ran.Running || ran.ExitCode != -1 {
				t.Fatal(ran.Text())
			}
			server.Refused("sandbox_execute", testbed.Args{"session": language, "code": repl.get}, "busy", "no code", "interrupt")
			server.Act("interrupt", language)
			if ran := server.Execute(testbed.Args{"session": language}); ran.ExitCode != 130 || ran.TimedOut {
				t.Error(ran.Text())
			}
			kept("an interrupt")

			server.Eval(language, repl.loop, testbed.Args{"wait": 200})
			waiting := server.Begin("sandbox_execute", testbed.Args{"session": language})
			time.Sleep(200 * time.Millisecond)
			if err := waiting.Cancel(); err != nil {
				t.Fatal(err)
			}
			kept("a cancellation")
		})
	}
}

func TestCodeThatCannotBeInterruptedCostsOnlyTheInterpreter(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "python")
	for name, code := range map[string]string{
		"deaf":  "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass",
		"crash": "import ctypes; ctypes.string_at(0)",
		"oom":   "held = b'x' * (600 << 20)",
	} {
		server.Eval("s", "k = 1; _ = open('kept', 'w').write('file')")
		if ran := server.Eval("s", code, testbed.Args{"timeout": 3000}); !ran.StateLost || ran.ExitCode == 0 || ran.OOMKilled != (name == "oom") {
			t.Errorf("%s: %s", name, ran.Text())
		}
		if ran := server.Eval("s", "'k' in dir(), open('kept').read()"); ran.Result != "(False, 'file')" || ran.StateLost {
			t.Errorf("after %s: %s", name, ran.Text())
		}
	}
	server.Eval("s", "import os; _ = open('pid', 'w').write(str(os.getpid()))")
	server.Eval("s", "kill -9 $(cat pid); while kill -0 $(cat pid) 2>/dev/null; do sleep .01; done; sleep .1", inBash)
	if ran := server.Eval("s", "1"); !ran.StateLost || ran.Result != "1" {
		t.Errorf("after a death between calls: %s", ran.Text())
	}
}

func TestATimeoutEndsOnlyItsOwnCallsProcesses(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "bash")
	server.Eval("s", "(while sleep .05; do echo tick; done) &")
	server.Eval("s", "sleep 601 & (setsid sleep 602 &); sleep 603", testbed.Args{"timeout": 500})
	ran := server.Eval("s", "pgrep -cf 'sleep 60[123]' >count; sleep .3")
	if testbed.Contains(t, ran.Stdout, "tick"); testbed.ReadText(server, "s", "count") != "0\n" {
		t.Error("a process of the interrupted call is left")
	}
}

func TestBackgroundOutputIsBoundedAndBlocksNothing(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "python")
	server.Eval("s", "(until [ -e go ]; do sleep .02; done; head -c 50000000 /dev/zero | tr '\\0' x; echo END; touch finished) &", inBash)
	ran := server.Eval("s", "import os, time\nopen('go', 'w').close()\nwhile not os.path.exists('finished'): time.sleep(.02)\ntime.sleep(.1); print('mine')")
	if ran.Stdout != "mine\n" || !strings.HasSuffix(ran.Background, "xEND\n") || len(ran.Background) > 10_000 {
		t.Errorf("%.300s", ran.Text())
	}
}

func TestLongCodeIsCollectedInParts(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "python")
	server.Refused("sandbox_execute", testbed.Args{"session": "s"}, "invalid_argument", "nothing runs")
	const counting = "import time\nfor n in range(10): print(n); time.sleep(.1)\n'end'"
	ran := server.Eval("s", counting, testbed.Args{"wait": 150})
	printed, replies := ran.Stdout, 1
	for ; ran.Running; replies++ {
		server.Act("get", "s")
		ran = server.Execute(testbed.Args{"session": "s", "wait": 150})
		printed += ran.Stdout
	}
	if printed != "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n" || ran.ExitCode != 0 || ran.Result != "'end'" || replies < 2 {
		t.Errorf("%d replies, %q, last %s", replies, printed, ran.Text())
	}
}

func TestEverySessionRunsBashInItsWorkspace(t *testing.T) {
	server := testbed.New(t).Serve()
	for _, r := range runtimes.Languages() {
		server.Create(r.Language, r.Language)
		server.Eval(r.Language, r.Example, testbed.Args{"files": testbed.Args{"note": r.Language}})
		server.Eval(r.Language, "seen=$(cat note)", inBash)
		testbed.PrintsExactly(r.Language+" note\n")(t, server.Eval(r.Language, "echo $seen $(ls -A)", inBash))
	}
}

func TestSessionVariables(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "python", testbed.Args{"env": testbed.Args{"M": "a"}})
	const read = "import os; print(os.environ['M'])"
	seen := server.Eval("s", read).Stdout + server.Eval("s", "echo $M", inBash).Stdout +
		server.Eval("s", read, testbed.Args{"env": testbed.Args{"M": "b"}}).Stdout + server.Eval("s", "k = 1;"+read).Stdout
	server.Act("reset", "s")
	if ran := server.Eval("s", read+"; 'k' in dir()"); seen+ran.Stdout != "a\na\nb\na\na\n" || ran.Result != "False" || ran.StateLost {
		t.Errorf("%q, then %s", seen, ran.Text())
	}
}

func TestPauseAndResume(t *testing.T) {
	server := testbed.New(t).Serve()
	id := server.Create("s", "python").ID
	server.Eval("s", "rounds = []")
	for round := range 3 {
		server.Eval(id, fmt.Sprintf("rounds.append(%d)", round))
		for range 2 {
			if state := server.Act("pause", id).State; state != "paused" {
				t.Fatal(state)
			}
		}
		server.Refused("sandbox_execute", testbed.Args{"session": "s", "code": "rounds.clear()"}, "paused", "resume")
		server.Refused("sandbox_file_ops", testbed.Args{"session": "s", "operation": "list"}, "paused", "resume")
		for range 2 {
			if state := server.Act("resume", "s").State; state != "active" {
				t.Fatal(state)
			}
		}
	}
	if ran := server.Eval("s", "rounds"); ran.Result != "[0, 1, 2]" {
		t.Error(ran.Text())
	}

	// A pause that is longer than the timeout does not use it up.
	server.Eval("s", "import os, time\nwhile not os.path.exists('go'): time.sleep(.01)\nprint('done')", testbed.Args{"wait": 50, "timeout": 2500})
	server.Act("pause", "s")
	time.Sleep(3 * time.Second)
	server.Act("resume", "s")
	testbed.WriteText(server, "s", "go", "")
	testbed.PrintsExactly("done\n")(t, server.Execute(testbed.Args{"session": "s"}))
}

func TestDestroyWorksWhilePausedOrRunning(t *testing.T) {
	server := testbed.New(t).Serve()
	first := server.Create("s", "bash")
	server.Act("pause", "s")
	server.Act("destroy", "s")

	server.Create("s", "bash")
	server.Refused("sandbox_session", testbed.Args{"action": "get", "name": first.ID}, "not_found")
	running := server.Begin("sandbox_execute", testbed.Args{"session": "s", "code": "touch began; sleep 600"})
	testbed.Eventually(t, "the code runs", func() bool {
		return !server.Try("sandbox_file_ops", testbed.Args{"session": "s", "operation": "read", "path": "began"}).IsError
	})
	server.Act("destroy", "s")
	testbed.Contains(t, server.Finish(running).Text(), "not_found: ", "destroyed")
}

func TestSessionMistakesChangeNothing(t *testing.T) {
	server := testbed.New(t, "CTRBOX_LIMITS_SESSIONS=2").Serve()
	const name = "café données 1"
	server.Create(name, "py")
	server.Eval("cafe\u0301 donne\u0301es 1", "k = 7")
	create := func(name string) testbed.Args {
		return testbed.Args{"action": "create", "name": name, "language": "bash"}
	}
	for _, bad := range []string{"../x", "--help", "", "a\nb", "..", strings.Repeat("n", 200)} {
		server.Refused("sandbox_session", create(bad), "invalid_argument", "name")
	}
	refusal := server.Refused("sandbox_session", create(name), "already_exists", "destroy it")
	testbed.Contains(t, string(refusal.Structured), `"success":false`)
	server.Refused("sandbox_session", testbed.Args{"action": "create", "name": "x"}, "invalid_argument", "language is missing")
	server.Refused("sandbox_session", testbed.Args{"action": "stop", "name": name}, "invalid_argument", "interrupt")
	server.Refused("sandbox_execute", testbed.Args{"session": "other", "code": "1"}, "not_found", `"other"`, "create it")
	server.Refused("sandbox_execute", testbed.Args{"session": name, "language": "multi", "code": "k = 0"}, "invalid_argument", "unknown")
	server.Create("second", "bash")
	server.Refused("sandbox_session", create("third"), "busy", "limits.sessions")

	var listed struct{ Data []testbed.Session }
	server.Do("sandbox_session", testbed.Args{"action": "list"}, &listed)
	if len(listed.Data) != 2 || listed.Data[0].Name != name || listed.Data[0].Language != "python" || server.Eval(name, "k").Result != "7" {
		t.Errorf("%+v", listed.Data)
	}
}

func TestUseAndExtendMoveTheExpiry(t *testing.T) {
	server := testbed.New(t).Serve()
	created := server.Create("s", "bash", testbed.Args{"ttl": 30})
	if created.ExpiresAt.Sub(created.CreatedAt) != 30*time.Second {
		t.Errorf("%+v", created)
	}
	testbed.HasNote(t, server.Eval("s", "sleep .01"), "expires", "extend")
	used := server.Act("get", "s")
	if !used.LastUsedAt.After(created.LastUsedAt) || used.ExpiresAt.Sub(used.LastUsedAt) != 30*time.Second {
		t.Errorf("%+v", used)
	}
	extended := server.Act("extend", "s", testbed.Args{"ttl": 1000})
	if ran := server.Eval("s", ":"); extended.ExpiresAt.Sub(used.ExpiresAt) != 1000*time.Second ||
		!server.Act("get", "s").ExpiresAt.Equal(extended.ExpiresAt) || len(ran.Notes) > 0 {
		t.Errorf("%+v, %s", extended, ran.Text())
	}
	server.Refused("sandbox_session", testbed.Args{"action": "extend", "name": "s", "ttl": 30 * 86400}, "too_large", "limits.ttl")
}

func TestOfManyCreatesOfOneNameOneWins(t *testing.T) {
	bed := testbed.New(t)
	servers := []*testbed.Server{bed.Serve(), bed.Serve()}
	var calls []*mcpclient.Pending
	for n := range 6 {
		calls = append(calls, servers[n%2].Begin("sandbox_session", testbed.Args{"action": "create", "name": "s", "language": "bash"}))
	}
	refused := 0
	for n, call := range calls {
		if reply := servers[n%2].Finish(call); reply.IsError {
			refused++
			testbed.Contains(t, reply.Text(), "already_exists: ")
		}
	}
	if refused != len(calls)-1 {
		t.Errorf("%d of %d were refused", refused, len(calls))
	}
}

func diskBytesUsed(t *testing.T, bed *testbed.Bed) (used int64) {
	disks, _ := filepath.Glob(filepath.Join(bed.StateDir, "disks", "*", "*"))
	if len(disks) == 0 {
		t.Fatal("the bed has no disks to measure")
	}
	for _, disk := range disks {
		info, err := os.Stat(disk)
		if err != nil {
			t.Fatal(err)
		}
		used += info.Sys().(*syscall.Stat_t).Blocks * 512
	}
	return used
}

func TestAWorkspaceHasAHardLimitAndTakesOnlyWhatItUses(t *testing.T) {
	bed := testbed.New(t, "CTRBOX_LIMITS_WORKSPACE=64MiB")
	server := bed.Serve()
	server.Create("full", "bash")
	server.Create("other", "bash")
	if used := diskBytesUsed(t, bed); used > 2<<20 {
		t.Errorf("two empty disks take %d bytes", used)
	}
	testbed.WriteText(server, "full", "kept", "old")
	ran := server.Eval("full", "head -c 100M /dev/urandom > big")
	if testbed.HasNote(t, ran, "disk limit of 64 MiB"); ran.ExitCode == 0 {
		t.Error(ran.Text())
	}
	server.Refused("sandbox_file_ops", testbed.Args{"session": "full", "operation": "write", "path": "kept", "content": strings.Repeat("x", 8<<20)},
		"too_large", "full", "delete")
	if testbed.ReadText(server, "full", "kept") != "old" || diskBytesUsed(t, bed) > 66<<20 {
		t.Errorf("the disks take %d bytes", diskBytesUsed(t, bed))
	}
	testbed.PrintsExactly("")(t, server.Eval("other", "head -c 1M /dev/zero > fine"))
	testbed.PrintsExactly("kept\n")(t, server.Eval("full", "rm big; ls -A"))
	testbed.Eventually(t, "the space is back on the host", func() bool { return diskBytesUsed(t, bed) < 12<<20 })

	testbed.HasNote(t, server.Eval("full", "head -c 300M /dev/zero > /tmp/big"), "/tmp")
	testbed.PrintsExactly("freed\n")(t, server.Eval("full", "rm /tmp/big; echo freed # "+strings.Repeat("x", 10_000)))
}
