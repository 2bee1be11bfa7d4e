//go:build vm

package vm

import (
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// limits runs only programs that end by themselves where a limit does not hold.
func limits(t *testing.T) {
	server := serve(t)
	for _, c := range []struct{ name, code, holds, note string }{
		{"memory", "held = b'x' * (600 << 20)", `"oomKilled":true`, "memory limit of 512 MiB"},
		{"processes", "import os, time\nfor n in range(150):\n    if os.fork() == 0:\n        time.sleep(150); os._exit(0)",
			"BlockingIOError", "limit of 100 processes"},
		{"disk", "for path in ('a', '/tmp/b', '/dev/shm/c', '/home/sandbox/d'):\n    with open(path, 'wb') as f: f.write(bytes(70 << 20))",
			"No space left", "256 MiB together"},
		{"output", "for _ in range(1000): print('y' * 199)", `"truncated":{"stdout":200000,`, "limit of 24576 bytes"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := server.In(t)
			testbed.Contains(t, server.Run("python", c.code, patient).Text(), c.holds, c.note)
			shows(t, server.Run("python", "import os; os.listdir('/tmp'), os.listdir()", patient), "([], [])")
		})
	}
	if ran := server.Run("python", "while True: pass", testbed.Args{"timeout": 3000}); !ran.TimedOut {
		t.Error(ran.Text())
	}

	server.Create("limited", "python")
	// The pool may be making or removing a cgroup just now.
	testbed.Eventually(t, "the kernel holds the limits of every sandbox", func() bool {
		held := shell(t, "cd /sys/fs/cgroup/ctrbox/*/; for file in memory.max memory.swap.max pids.max cpu.max; do cat */$file | sort -u; done")
		return held == "536870912\n0\n100\n100000 100000\n"
	})
	testbed.Contains(t, server.Eval("limited", "print(open('/proc/self/status').read())", patient).Stdout,
		"Uid:\t1000", "CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
	shows(t, server.Eval("limited", "import ctypes, socket; ctypes.CDLL(None).unshare(0x10000000), socket.if_nameindex()", patient), "(-1, [(1, 'lo')])")
	testbed.Eventually(t, "the denied call is in the audit log", func() bool {
		return strings.Contains(server.Try("sandbox_security", testbed.Args{"action": "violations"}).Text(), "unshare")
	})
	server.Eval("limited", "open('kept', 'w').close()", patient)
	if ran := server.Eval("limited", "held = b'x' * (600 << 20)", patient); !ran.OOMKilled {
		t.Error(ran.Text())
	}
	shows(t, server.Eval("limited", "import os; os.listdir()", patient), "['kept']")
	server.Act("destroy", "limited")
}

func pause(t *testing.T) {
	server := serve(t)
	frozen := func() bool {
		return strings.Contains(shell(t, "cat /sys/fs/cgroup/ctrbox/*/*/cgroup.events"), "frozen 1")
	}
	server.Create("paused", "python")
	server.Eval("paused", "rounds = []", patient)
	for range 2 {
		server.Eval("paused", "rounds.append(len(rounds))", patient)
		if state := server.Act("pause", "paused").State; state != "paused" || !frozen() {
			t.Fatalf("%s, and frozen is %v", state, frozen())
		}
		server.Refused("sandbox_execute", testbed.Args{"session": "paused", "code": "rounds.clear()"}, "paused", "resume")
		if state := server.Act("resume", "paused").State; state != "active" || frozen() {
			t.Fatalf("%s, and frozen is %v", state, frozen())
		}
	}
	shows(t, server.Eval("paused", "rounds", patient), "[0, 1]")
	server.Act("pause", "paused")
	server.Act("destroy", "paused")
	testbed.Eventually(t, "the paused sandbox is gone", func() bool { return !frozen() })
}

func sessions(t *testing.T) {
	server := serve(t)
	server.Create("lasting", "python")
	server.Eval("lasting", "k = 41", patient)
	if ran := server.Eval("lasting", "while True: pass", testbed.Args{"timeout": 3000}); !ran.TimedOut || ran.StateLost {
		t.Error(ran.Text())
	}
	shows(t, server.Eval("lasting", "echo hello >note; ls", testbed.Args{"language": "bash"}, patient), "note")
	server.Stop()

	shell(t, "systemctl restart containerd; systemctl restart ctrbox")
	server = serve(t)
	shows(t, server.Eval("lasting", "k + 1, open('note').read()", patient), `(42, 'hello\n')`)
	server.Act("destroy", "lasting")
}

func packages(t *testing.T, registry *testbed.Registry) {
	server := serve(t)
	server.Create("layered", "python")
	server.Eval("layered", "k = 1", patient)
	installSix(t, server, "layered")
	shows(t, server.Eval("layered", "import six; open(six.__file__, 'w').close(); six.__version__, k", patient), "('1.16.0', 1)")
	server.Act("destroy", "layered")

	// The session has emptied its own copy of the file, and not the layer's.
	requests := registry.Requests("")
	shows(t, server.Run("python", "import six; six.__version__", testbed.Args{"packages": []string{"six==1.16.0"}, "timeout": patient["timeout"]}), "'1.16.0'")
	if registry.Requests("") != requests {
		t.Error("the layer was not taken from the cache")
	}
	testbed.Contains(t, server.Run("python", "import six").Stderr, "ModuleNotFoundError")
}

// installSix repeats its call while the reply says that the install is still running.
func installSix(t *testing.T, server *testbed.Server, session string) {
	t.Helper()
	for {
		reply := server.Try("sandbox_install", testbed.Args{"session": session, "packages": []string{"six==1.16.0"}})
		if !reply.IsError {
			return
		}
		if !strings.HasPrefix(reply.Text(), "busy: ") {
			t.Fatal(reply.Text())
		}
	}
}

// beforePowerCut ends with writes that nothing but ctrbox has flushed.
func beforePowerCut(t *testing.T) {
	server := serve(t)
	shell(t, "sync")
	server.Create("frozen", "python")
	server.Create("survivor", "python")
	installSix(t, server, "survivor")
	server.Do("sandbox_file_ops", testbed.Args{"session": "frozen", "operation": "write", "path": "early", "content": "before the pause"}, nil)
	server.Act("pause", "frozen")
	shows(t, server.Eval("survivor", "import os\nwith open('synced', 'w') as f: f.write('by code'); f.flush(); os.fsync(f.fileno())", patient), "")
	server.Do("sandbox_file_ops", testbed.Args{"session": "survivor", "operation": "write", "path": "new/written", "content": "by the tool"}, nil)
}

func afterPowerCut(t *testing.T) {
	server := serve(t)
	for _, name := range []string{"survivor", "frozen"} {
		if state := server.Act("get", name).State; state != "stopped" {
			t.Errorf("%s is %s", name, state)
		}
	}
	ran := server.Eval("survivor", "import six; open('synced').read(), open('new/written').read(), six.__version__", patient)
	if shows(t, ran, "('by code', 'by the tool', '1.16.0')"); !ran.StateLost {
		t.Errorf("the lost interpreter is not reported: %s", ran.Text())
	}
	shows(t, server.Eval("frozen", "open('early').read()", patient), "'before the pause'")
	shows(t, server.Run("python", "6 * 7", patient), "42")
}
