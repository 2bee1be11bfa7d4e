//go:build e2e

package recovery

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// recoveryWarm makes a bed keep one Bash sandbox and one disk ready.
var recoveryWarm = []string{"CTRBOX_POOL_MIN_BY_LANGUAGE=bash=1", "CTRBOX_POOL_DISKS=1"}

// recoveryAwaitPool waits until a server's pool has so many sandboxes, all of them idle.
func recoveryAwaitPool(server *testbed.Server, available int) {
	server.T.Helper()
	testbed.Eventually(server.T, "the pool is at rest", func() bool {
		idle, inUse := recoveryPool(server)
		return idle == available && inUse == 0
	})
}

func recoveryPool(server *testbed.Server) (available, inUse int) {
	server.T.Helper()
	var result struct {
		Pool struct{ Available, InUse int }
	}
	server.Do("sandbox_inspect", testbed.Args{"target": "pool"}, &result)
	return result.Pool.Available, result.Pool.InUse
}

// recoveryAwaitProcess waits until one of the bed's sandboxes runs the named program, and returns that sandbox's id.
func recoveryAwaitProcess(bed *testbed.Bed, program string) (sandbox string) {
	bed.T.Helper()
	testbed.Eventually(bed.T, program+" runs", func() bool {
		for sandbox = range bed.Cgroup().Children() {
			if recoveryProcess(bed, sandbox, program) != 0 {
				return true
			}
		}
		return false
	})
	return sandbox
}

// recoveryProcess returns the pid of the named program in a sandbox, or 0.
func recoveryProcess(bed *testbed.Bed, sandbox, program string) int {
	pids := bed.Processes(sandbox)
	i := slices.IndexFunc(pids, func(pid int) bool {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
		return string(name) == program+"\n"
	})
	if i < 0 {
		return 0
	}
	return pids[i]
}

func TestExitLeavesNothing(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"end of input": 0, "SIGINT": syscall.SIGINT, "SIGTERM": syscall.SIGTERM} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := testbed.New(t, recoveryWarm...)
			server := bed.Serve()
			server.Create("brief", "bash")
			during := bed.Census()
			for _, kind := range []string{"records", "containers", "tasks", "shims", "leases", "mounts", "loops", "sockets", "cgroups", "disks", "folders"} {
				if len(during[kind]) == 0 {
					t.Errorf("the census sees no %s of a running session", kind)
				}
			}
			server.Act("destroy", "brief")
			server.Run("bash", "true")

			if signal == 0 {
				server.Stop()
			} else {
				server.Begin("sandbox_execute", testbed.Args{"language": "bash", "code": "sleep 600", "timeout": 600_000})
				recoveryAwaitProcess(bed, "sleep")
				if err := server.Signal(signal); err != nil {
					t.Errorf("the server exited with %v", err)
				}
			}
			left := bed.Census()
			delete(left, "loops") // The kernel frees them a moment after their last mount.
			if len(left) > 0 {
				t.Errorf("left after the exit: %v", left)
			}
			bed.Settles(nil)
		})
	}
}

func TestExitSparesSessionsAndOtherServers(t *testing.T) {
	for name, end := range map[string]func(*testbed.Server){"end of input": (*testbed.Server).Stop, "SIGKILL": (*testbed.Server).Kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := testbed.New(t)
			maker := bed.Serve()
			maker.Create("kept", "bash")
			maker.Eval("kept", "k=41")
			maker.Stop()
			other := bed.With(t, recoveryWarm...).Serve()
			recoveryAwaitPool(other, 1)
			testbed.Eventually(t, "the spare disk is ready", func() bool { return len(bed.Census()["loops"]) == 2 })
			other.Eval("kept", "true")
			before := bed.Census()

			leaving := bed.With(t, recoveryWarm...).Serve()
			recoveryAwaitPool(leaving, 1)
			if pooled := bed.Census().Without(before); len(pooled["tasks"]) != 1 {
				t.Fatalf("the leaving server has %v", pooled)
			}
			end(leaving)
			bed.Serve().Do("sandbox_session", testbed.Args{"action": "list"}, nil)
			testbed.Eventually(t, "only the newest server's own socket is new", func() bool {
				added := bed.Census().Without(before)
				return len(added) == 2 && len(added["sockets"]) == 1 && len(added["folders"]) == 1
			})
			if missing := before.Without(bed.Census()); len(missing) > 0 {
				t.Errorf("swept although in use: %v", missing)
			}
			if got := other.Eval("kept", "echo $((k+1))"); got.Stdout != "42\n" || got.StateLost {
				t.Errorf("the session answers %s", got.Text())
			}
		})
	}
}
