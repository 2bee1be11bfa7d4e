//go:build e2e

package warm

import (
	"fmt"
	"maps"
	"sync"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func awaitPool(t *testing.T, server *testbed.Server, want map[string]int) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprint("the pool holds ", want), func() bool {
		stats := testbed.PoolStats(server)
		return stats.InUse == 0 && maps.Equal(stats.ByLanguage, want)
	})
}

func TestAServerWarmsOnlyTheLanguagesThatItsHostCalls(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t, "CTRBOX_POOL_MIN=")
	first := bed.Serve()
	first.Run("bash", ":")
	first.Create("s", "typescript")
	first.Stop()

	second := bed.Serve()
	awaitPool(t, second, map[string]int{"bash": 1, "typescript": 1})
	second.Run("bash", ":")
	second.Run("typescript", "1")
	// Only a language with sessions needs an unused sandbox beside the one that one-shots reuse.
	awaitPool(t, second, map[string]int{"bash": 1, "typescript": 2})
	if misses := testbed.PoolStats(second).Misses; misses != 0 {
		t.Errorf("%d calls missed the pool", misses)
	}
}

func TestSpareSandboxesAndDisksFollowABurstOfSessions(t *testing.T) {
	t.Parallel()
	const burst = 6
	bed := testbed.New(t, "CTRBOX_POOL_MIN=", "CTRBOX_POOL_DISKS=1", "CTRBOX_POOL_IDLE=8s", "CTRBOX_POOL_CHECK_EVERY=200ms")
	server := bed.Serve()
	var creating sync.WaitGroup
	for n := range burst {
		creating.Go(func() { server.Create(fmt.Sprint(n), "bash") })
	}
	creating.Wait()
	spare := func() (sandboxes, disks int) {
		return testbed.PoolStats(server).Available, len(testbed.DiskFiles(bed)) - burst
	}
	testbed.Eventually(t, "there are more spares", func() bool { sandboxes, disks := spare(); return sandboxes > 2 && disks > 2 })
	testbed.Eventually(t, "they are back at the minimum", func() bool { sandboxes, disks := spare(); return sandboxes == 1 && disks == 1 })
}

func TestADestroyedSessionStaysGoneWhenItsServerDiesAtOnce(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	server := bed.Serve()
	server.Create("s", "bash")
	server.Eval("s", "echo old >file; sleep 600 &")
	server.Act("destroy", "s")
	server.Kill()
	for sandbox := range bed.Cgroup().Children() {
		if pids := bed.Processes(sandbox); len(pids) > 0 {
			t.Errorf("the processes %v still run", pids)
		}
	}
	if disks := testbed.DiskFiles(bed); len(disks) > 0 {
		t.Errorf("the disks %v are left", disks)
	}
	next := bed.Serve()
	next.Refused("sandbox_session", testbed.Args{"action": "get", "name": "s"}, "not_found")
	next.Create("s", "bash")
	testbed.PrintsExactly("")(t, next.Eval("s", "ls"))
	testbed.Eventually(t, "the old sandbox is removed", func() bool { return len(bed.Cgroup().Children()) == 1 })
}
