//go:build e2e

package isolation

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestAtTheTotalMemoryLimitTheCallThatAsksFailsAndIsToldWhy(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t).WithConfig("[limits]\ntotal_memory = \"1200MiB\"")
	server := bed.Serve()
	bystanders := []string{"a", "b", "c"}
	for _, name := range append(bystanders, "last") {
		server.Create(name, "python")
	}
	// File caches run into the session's own limit, which must not get the blame later.
	server.Eval("last", "head -c 600M /dev/zero >big; rm big", testbed.Args{"language": "bash", "timeout": 120_000})
	const take = "data = b'x' * (350 << 20)"
	for _, name := range bystanders {
		if got := server.Eval(name, take); got.ExitCode != 0 {
			t.Fatalf("%s: %s", name, got.Text())
		}
	}
	for _, name := range bystanders {
		testbed.Eventually(t, "the session counts as idle", func() bool { return !hasRunningScore(bed, server, name) })
	}
	got := server.Eval("last", take)
	if !got.OOMKilled || strings.Contains(got.Text(), "512 MiB") {
		t.Errorf("got %s", got.Text())
	}
	testbed.HasNote(t, got, "all sandboxes together", "limits.total_memory")
	for _, name := range bystanders {
		if got := server.Eval(name, "len(data) >> 20"); got.Result != "350" || len(got.Notes) > 0 {
			t.Errorf("%s: %s", name, got.Text())
		}
	}

	// A background process can still cost an idle session its interpreter.
	server.Eval("last", "mkfifo /tmp/go; (read </tmp/go; python3 -c \""+take+"\"; touch /tmp/done) &", testbed.Args{"language": "bash"})
	testbed.Eventually(t, "the session counts as idle", func() bool { return !hasRunningScore(bed, server, "last") })
	fifo, _ := filepath.Glob(filepath.Join(bed.StateDir, "run/sandboxes/*/tmp/go"))
	if err := os.WriteFile(fifo[0], []byte("\n"), 0); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, "the process has ended", func() bool { return syscall.Access(filepath.Join(fifo[0], "../done"), 0) == nil })
	losers := 0
	for _, name := range bystanders {
		if got := server.Eval(name, "1"); got.StateLost {
			losers++
			testbed.HasNote(t, got, "Before this call", "limits.total_memory")
			if event := testbed.LatestEvent(bed, "EXECUTE_END"); event.Details["memoryLimit"] != "limits.total_memory" {
				t.Errorf("the event is %+v", event)
			}
			if again := server.Eval(name, "1"); len(again.Notes) > 0 {
				t.Errorf("it is told twice: %s", again.Text())
			}
		}
	}
	if losers == 0 {
		t.Error("no idle session was killed, so this shows nothing")
	}
	testbed.Contains(t, server.Log(), "killed for lack of memory", "limits.total_memory")
}

func TestASessionThatStoppedAfterAKillForMemoryIsToldTheCause(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t).WithConfig("[limits]\nmemory = \"64MiB\"")
	server := bed.Serve()
	server.Create("s", "bash")
	server.Eval("s", "mkfifo /tmp/go; (read </tmp/go; tail /dev/zero; touch /tmp/done) &")
	fifo, _ := filepath.Glob(filepath.Join(bed.StateDir, "run/sandboxes/*/tmp/go"))
	if err := os.WriteFile(fifo[0], []byte("\n"), 0); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, "the process has ended", func() bool { return syscall.Access(filepath.Join(fifo[0], "../done"), 0) == nil })
	bed.End(syscall.SIGKILL, bed.Processes(testbed.LatestEvent(bed, "SESSION_CREATE").ContainerID)...)
	got := server.Eval("s", "true")
	if testbed.HasNote(t, got, "Before this call", "memory limit of 64 MiB"); !got.StateLost {
		t.Errorf("got %s", got.Text())
	}
}

// hasRunningScore reports whether the OOM killer would take one of a session's processes for a running call's.
func hasRunningScore(bed *testbed.Bed, server *testbed.Server, name string) bool {
	id, created := server.Act("get", name).ID, testbed.LoggedEvents(bed, "SESSION_CREATE")
	event := created[slices.IndexFunc(created, func(event testbed.AuditEvent) bool { return event.SessionID == id })]
	return slices.ContainsFunc(bed.Processes(event.ContainerID), func(pid int) bool {
		score, _ := os.ReadFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid))
		return string(score) == "1000\n"
	})
}
