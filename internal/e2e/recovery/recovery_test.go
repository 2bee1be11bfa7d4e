//go:build e2e

package recovery

import (
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

func recoveryCheck(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func recoveryRun(t *testing.T, program string, args ...string) {
	t.Helper()
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
}

// TestRecovery holds the tests that harm containerd or its disk. They share one, since each needs a copy of an image.
func TestRecovery(t *testing.T) {
	t.Parallel()
	disk := filepath.Join(t.TempDir(), "state.ext4")
	bed := testbed.Private(t, nil)
	recoveryRun(t, "/sbin/mkfs.ext4", "-q", "-m", "0", "-E", "lazy_itable_init=1,lazy_journal_init=1", disk, "2G")
	recoveryRun(t, "mount", "-o", "loop,noinit_itable", disk, bed.StateDir)
	bed.CopyImages("python")

	for _, test := range []struct {
		name string
		run  func(*testing.T, *testbed.Bed)
	}{
		{"containerd restarts", recoveryFromARestartOfContainerd},
		{"containerd hangs", recoveryFromAHangOfContainerd},
		{"reboot", recoveryFromAReboot},
		{"dead shims and agents", recoveryFromDeadShimsAndAgents},
		{"full state disk", recoveryFromAFullDisk},
		{"killed at each step", recoveryFromAKillAtEachStep},
	} {
		t.Run(test.name, func(t *testing.T) {
			bed := bed.With(t)
			// First registered, so it runs after the test's servers have stopped.
			t.Cleanup(func() {
				var sessions []testbed.Session
				recoveryCheck(t, json.Unmarshal([]byte(bed.Must("sessions", "list", "--json")), &sessions))
				for _, session := range sessions {
					bed.Must("sessions", "remove", session.ID)
				}
				if !t.Failed() {
					bed.Settles(nil)
				}
			})
			test.run(t, bed)
		})
	}
}

// recoveryUnavailable checks that a reply is a refusal in ctrbox's own words.
func recoveryUnavailable(t testing.TB, reply mcpclient.Reply, phrases ...string) {
	t.Helper()
	text := reply.Text()
	if !reply.IsError || !strings.HasPrefix(text, "unavailable: ") || strings.Contains(text, "rpc") || strings.Contains(text, "unexpected error") {
		t.Errorf("want a clear unavailable, got %.500s", text)
	}
	testbed.Contains(t, text, phrases...)
}

// recoveryAwaitService waits until a server can start a sandbox again.
func recoveryAwaitService(server *testbed.Server) {
	server.T.Helper()
	testbed.Eventually(server.T, "the server serves again", func() bool {
		got := server.Try("sandbox_execute", testbed.Args{"language": "python", "code": "6*7"}).Execution()
		if got.Result != "42" {
			recoveryUnavailable(server.T, got.Reply)
		}
		return got.Result == "42"
	})
}

// recoveryNoReuse makes each one-shot need containerd, and leaves the pool empty between calls.
var recoveryNoReuse = []string{"CTRBOX_POOL_REUSE=false", "CTRBOX_POOL_IDLE=100ms", "CTRBOX_POOL_CHECK_EVERY=100ms"}

func recoveryFromARestartOfContainerd(t *testing.T, bed *testbed.Bed) {
	server := bed.With(t, recoveryNoReuse...).Serve()
	lifetimeSeed(server, "s")
	lifetimeSeed(server, "paused")
	server.Act("pause", "paused")
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		call := server.Begin("sandbox_execute", testbed.Args{"session": "s", "code": "import os; os.system('sleep 600'); k"})
		sandbox := recoveryAwaitProcess(bed, "sleep")
		bed.End(signal, bed.ContainerdPID())
		bed.End(syscall.SIGKILL, recoveryProcess(bed, sandbox, "sleep"))
		if got := server.Finish(call).Execution(); got.Result != "41" {
			t.Errorf("the call during which containerd ended gave %s", got.Text())
		}
		recoveryAwaitService(server)
		server.Act("pause", "s")
		server.Act("resume", "s")
		lifetimeHasEverything(server, "s")
	}
	server.Stop()

	// A server does not start a daemon that is not its own. It waits for it, and its sessions' calls go on.
	guest := bed.With(t, append(recoveryNoReuse, "CONTAINERD_ADDRESS="+bed.Address)...).Serve()
	lifetimeHasEverything(guest, "s")
	bed.End(syscall.SIGKILL, bed.ContainerdPID())
	recoveryUnavailable(t, guest.Try("sandbox_execute", testbed.Args{"language": "python", "code": "1"}), "containerd", bed.Address)
	recoveryUnavailable(t, guest.Try("sandbox_session", testbed.Args{"action": "destroy", "name": "s"}), "containerd")
	lifetimeHasEverything(guest, "s")

	server = bed.Serve()
	if got := server.Act("get", "paused"); got.State != "paused" {
		t.Errorf("the paused session is %s", got.State)
	}
	recoveryAwaitService(guest)
	server.Act("resume", "paused")
	for _, name := range []string{"s", "paused"} {
		lifetimeHasEverything(server, name)
		server.Act("destroy", name)
	}
}

func recoveryFromAHangOfContainerd(t *testing.T, bed *testbed.Bed) {
	server, leaving := bed.With(t, recoveryNoReuse...).Serve(), bed.With(t, "CTRBOX_POOL_MIN=2").Serve()
	lifetimeSeed(server, "s")
	recoveryAwaitPool(server, 0)
	recoveryAwaitPool(leaving, 2)
	daemon := bed.ContainerdPID()
	recoveryCheck(t, syscall.Kill(daemon, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(daemon, syscall.SIGCONT) }()

	lifetimeHasEverything(server, "s")
	late := bed.Serve()
	calls := []*mcpclient.Pending{
		server.Begin("sandbox_execute", testbed.Args{"language": "python", "code": "1"}),
		server.Begin("sandbox_session", testbed.Args{"action": "create", "name": "new", "language": "python"}),
		server.Begin("sandbox_session", testbed.Args{"action": "list"}),
		server.Begin("sandbox_session", testbed.Args{"action": "pause", "name": "s"}),
		late.Begin("sandbox_execute", testbed.Args{"language": "python", "code": "1"}),
	}
	if err := leaving.Signal(syscall.SIGTERM); err != nil {
		t.Errorf("the server exited with %v", err)
	}
	for _, call := range calls {
		recoveryUnavailable(t, server.Finish(call), "containerd does not answer")
	}
	lifetimeHasEverything(server, "s")

	recoveryCheck(t, syscall.Kill(daemon, syscall.SIGCONT))
	recoveryAwaitService(server)
	recoveryAwaitService(late)
	if bed.ContainerdPID() != daemon {
		t.Error("the daemon that hung was replaced")
	}
	late.Stop()
	server.Create("new", "python")
	server.Act("destroy", "new")
	lifetimeHasEverything(server, "s")
	server.Act("destroy", "s")
	// The server that lived through it clears up after itself.
	bed.Must("sessions", "list")
	testbed.Eventually(t, "no sandbox is left", func() bool {
		counts := bed.Census().Counts()
		return counts["containers"]+counts["shims"]+counts["cgroups"]+counts["disks"]+counts["mounts"] == 0
	})
}

func recoveryFromAReboot(t *testing.T, bed *testbed.Bed) {
	server := bed.With(t, "CTRBOX_POOL_MIN=1", "CTRBOX_POOL_DISKS=1").Serve()
	names := []string{"idle", "paused", "running"}
	before := map[string]testbed.Session{}
	for _, name := range names {
		lifetimeSeed(server, name)
	}
	server.Act("pause", "paused")
	server.Eval("running", "import time; time.sleep(600)", testbed.Args{"wait": 1, "timeout": 600_000})
	for _, name := range names {
		before[name] = server.Act("extend", name, testbed.Args{"ttl": 5000})
	}
	server.Kill()
	bed.Reboot()

	server = bed.Serve()
	for name, was := range before {
		was.State = "stopped"
		if got := server.Act("get", name); !reflect.DeepEqual(got, was) {
			t.Errorf("after the reboot, want %+v, got %+v", was, got)
		}
	}
	// A file operation starts the session too, and leaves it to the next code to report the loss.
	var read struct{ Data string }
	if server.Do("sandbox_file_ops", testbed.Args{"session": "idle", "operation": "read", "path": "f"}, &read); read.Data != "kept" {
		t.Errorf("the file holds %q", read.Data)
	}
	lifetimeHasItsFiles(server, "idle")
	lifetimeHasItsFiles(server, "paused")
	if got := server.Execute(testbed.Args{"session": "running"}); !got.StateLost || got.Running {
		t.Errorf("waiting for the code that ran gives %s", got.Text())
	}
	for _, name := range names {
		server.Act("destroy", name)
	}
}

func recoveryFromDeadShimsAndAgents(t *testing.T, bed *testbed.Bed) {
	server := bed.With(t, "CTRBOX_POOL_MIN=1").Serve()
	victims := map[string]func(sandbox string) int{
		"shim":  func(sandbox string) int { return bed.Shims()[sandbox] },
		"agent": func(sandbox string) int { return recoveryProcess(bed, sandbox, "ctrbox-agent") },
	}
	for name, victim := range victims {
		kill := func(sandbox string) {
			bed.End(syscall.SIGKILL, victim(sandbox))
			testbed.Eventually(t, "the sandbox ends with its "+name, func() bool { return len(bed.Processes(sandbox)) == 0 })
		}
		lifetimeSeed(server, name)
		for _, args := range []testbed.Args{{"session": name}, {"language": "python"}} {
			args["code"] = "import os; os.system('sleep 600')"
			call := server.Begin("sandbox_execute", args)
			kill(recoveryAwaitProcess(bed, "sleep"))
			recoveryUnavailable(t, server.Finish(call), "ended during the call")
		}
		lifetimeHasItsFiles(server, name)

		// The idle ones: the session's, and the pool's. Neither costs a call.
		var idle []string
		testbed.Eventually(t, "the pool is at rest", func() bool {
			// A create that missed the pool has made it keep more than its minimum.
			idle = bed.Census()["tasks"]
			available, inUse := recoveryPool(server)
			return available > 0 && inUse == 0 && len(idle) == available+1
		})
		for _, sandbox := range idle {
			kill(sandbox)
		}
		if got := server.Act("get", name); got.State != "stopped" {
			t.Errorf("without its %s, the session is %s", name, got.State)
		}
		lifetimeHasItsFiles(server, name)
		if got := server.Run("python", "6*7"); got.Result != "42" {
			t.Errorf("a one-shot gives %s", got.Text())
		}
		server.Act("destroy", name)
	}
}
