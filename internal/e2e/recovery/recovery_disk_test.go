//go:build e2e

package recovery

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ctrbox/internal/e2e/testbed"
)

// recoveryFill takes all the room on the bed's own small filesystem, until the returned function is called.
func recoveryFill(t *testing.T, bed *testbed.Bed) func() {
	filler, err := os.Create(filepath.Join(bed.StateDir, "filler"))
	recoveryCheck(t, err, os.Remove(filler.Name()))
	t.Cleanup(func() { _ = filler.Close() })
	var size int64
	for range 2 { // Writing out what is pending frees what was set aside for it.
		recoveryCheck(t, unix.Syncfs(int(filler.Fd())))
		for step := int64(1 << 30); step >= 4096; step /= 2 {
			for size < 4<<30 && unix.Fallocate(int(filler.Fd()), 0, size, step) == nil {
				size += step
			}
		}
	}
	return func() { recoveryCheck(t, filler.Close()) }
}

func recoveryFromAFullDisk(t *testing.T, bed *testbed.Bed) {
	server := bed.Serve()
	for _, name := range []string{"s", "writer", "doomed"} {
		lifetimeSeed(server, name)
	}
	server.Stop()
	// No sandbox may be left in the pool, to serve a call or to make room as it goes.
	server = bed.With(t, "CTRBOX_POOL_IDLE=100ms", "CTRBOX_POOL_CHECK_EVERY=100ms").Serve()
	server.Run("python", "1")
	testbed.Eventually(t, "only the sessions have sandboxes", func() bool { return len(bed.Census()["containers"]) == 3 })

	// Code that already runs is not refused, and its writes fail under its filesystem.
	server.Eval("writer", "mkfifo /tmp/go; read </tmp/go; "+
		"for i in $(seq 200); do mkdir d$i; head -c 9000 /dev/urandom >d$i/x; sync -f d$i/x; done 2>/dev/null; touch last",
		testbed.Args{"language": "bash", "wait": 1, "timeout": 120_000})
	var fifo []string
	testbed.Eventually(t, "the writer waits", func() bool {
		fifo, _ = filepath.Glob(filepath.Join(bed.StateDir, "run/sandboxes/*/tmp/go"))
		return len(fifo) == 1
	})
	// A disk with writes still pending would fail too, whenever the kernel came to them.
	for _, point := range testbed.DiskMountPoints(bed) {
		recoveryRun(t, "fsfreeze", "--freeze", point)
		recoveryRun(t, "fsfreeze", "--unfreeze", point)
	}
	makeRoom := recoveryFill(t, bed)
	recoveryCheck(t, os.WriteFile(fifo[0], []byte("\n"), 0))
	got := server.Execute(testbed.Args{"session": "writer"})
	if got.ExitCode == 0 || strings.Contains(got.Text(), "workspace has reached") {
		t.Errorf("the writer's disk did not fail, or its own limit is blamed: %s", got.Text())
	}
	testbed.HasNote(t, got, "The host's disk", "is full")

	for tool, calls := range map[string][]testbed.Args{
		"sandbox_session":  {{"action": "create", "name": "new", "language": "python"}},
		"sandbox_file_ops": {{"session": "s", "operation": "write", "path": "f", "content": "lost"}},
		"sandbox_execute":  {{"session": "s", "code": "k = 0"}, {"language": "python", "code": "1"}},
	} {
		for _, args := range calls {
			recoveryUnavailable(t, server.Try(tool, args), "full", "make room")
		}
	}
	server.Do("sandbox_file_ops", testbed.Args{"session": "s", "operation": "read", "path": "f"}, nil)
	late := bed.Serve()
	recoveryUnavailable(t, late.Try("sandbox_execute", testbed.Args{"language": "python", "code": "1"}), "make room")
	server.Act("destroy", "doomed")

	makeRoom()
	recoveryAwaitService(server)
	recoveryAwaitService(late)
	lifetimeHasEverything(server, "s")
	lifetimeHasItsFiles(server, "writer")
	server.Do("sandbox_file_ops", testbed.Args{"session": "writer", "operation": "write", "path": "again", "content": "works"}, nil)
	server.Act("destroy", "s")
	server.Act("destroy", "writer")
}
