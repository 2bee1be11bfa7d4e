//go:build e2e

package audit

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ctrbox/internal/e2e/testbed"
)

const auditStory = "EXECUTE_START EXECUTE_END EXECUTE_BLOCKED SESSION_CREATE FILE_WRITE SECURITY_VIOLATION"

// auditTellStory makes the events of auditStory, and returns the session's id.
func auditTellStory(server *testbed.Server) string {
	server.T.Helper()
	server.Run("bash", ":")
	server.Refused("sandbox_execute", testbed.Args{"language": "bash", "code": "mkfs.ext4 a"}, "blocked")
	session := server.Create("s", "bash")
	testbed.WriteText(server, "s", "a", "")
	server.Refused("sandbox_file_ops", testbed.FileOp("s", "read", "../a"), "blocked")
	return session.ID
}

func TestAuditThroughTheSecurityTool(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	testbed.Contains(t, server.Do("sandbox_security", testbed.Args{"action": "events"}, nil).Text(), `"events":[]`)
	auditTellStory(server)
	for want, args := range map[string]testbed.Args{
		auditStory:                           {"action": "events"},
		"FILE_WRITE SECURITY_VIOLATION":      {"action": "events", "count": 2},
		"EXECUTE_BLOCKED SECURITY_VIOLATION": {"action": "violations"},
		"SECURITY_VIOLATION":                 {"action": "violations", "count": 1},
	} {
		if got := testbed.EventTypes(testbed.AskEvents(server, args)); got != want {
			t.Errorf("%v gave %s", args, got)
		}
	}

	type totals struct {
		TotalEvents, SecurityViolations, BlockedExecutions, LastHourEvents int
		EventsByType, EventsBySeverity                                     map[string]int
		AvgExecutionTime                                                   float64
	}
	var result struct{ Stats, Audit totals }
	server.Do("sandbox_security", testbed.Args{"action": "stats"}, &result)
	server.Do("sandbox_inspect", testbed.Args{"target": "audit"}, &result)
	for _, got := range []totals{result.Stats, result.Audit} {
		if got.TotalEvents < 10 || got.LastHourEvents != got.TotalEvents || got.SecurityViolations != 1 || got.BlockedExecutions != 1 ||
			got.EventsByType["POOL_ACQUIRE"] != 2 || got.EventsBySeverity["WARN"] != 2 || got.AvgExecutionTime <= 0 {
			t.Errorf("%+v", got)
		}
	}

	for range 10 {
		server.Eval("s", ":")
	}
	if events := testbed.AskEvents(server, testbed.Args{"action": "events"}); len(events) != 20 {
		t.Errorf("the default is %d events", len(events))
	}
	server.Refused("sandbox_security", testbed.Args{"action": "purge"}, "invalid_argument", "violations")
	server.Refused("sandbox_security", testbed.Args{"action": "events", "count": -1}, "invalid_argument", "count")
}

func TestAuditCommandFilters(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	session := auditTellStory(server)
	server.Stop()
	for flags, want := range map[string]string{
		"":                               auditStory,
		"-n 1":                           "SECURITY_VIOLATION",
		"--violations":                   "EXECUTE_BLOCKED SECURITY_VIOLATION",
		"--severity warn":                "EXECUTE_BLOCKED SECURITY_VIOLATION",
		"--severity error":               "",
		"--type file-write,POOL_RELEASE": "POOL_RELEASE FILE_WRITE",
		"--session " + session:           "SESSION_CREATE FILE_WRITE SECURITY_VIOLATION",
		"--all --session " + session:     "POOL_ACQUIRE SESSION_CREATE FILE_WRITE SECURITY_VIOLATION",
		"--owner nobody":                 "",
		"--since 1h":                     auditStory,
		"--since 2999-01-01":             "",
		"--since " + auditCreatedAt(bed): "SESSION_CREATE FILE_WRITE SECURITY_VIOLATION",
	} {
		if got := testbed.EventTypes(testbed.DecodeEvents(t, bed.Must(strings.Fields("audit --json "+flags)...))); got != want {
			t.Errorf("%q gave %q", flags, got)
		}
	}
	testbed.Contains(t, bed.Must("audit", "-n", "1"), "WARN SECURITY_VIOLATION failed", "session="+session, "path=../a")
	testbed.Contains(t, bed.Must("audit", "--stats"), `"blockedExecutions": 1`)
	for flags, remedy := range map[string]string{"--type X": "EXECUTE_START", "--severity X": "CRITICAL", "--since X": "2h", "-n 0": "positive"} {
		if output := bed.Run(nil, strings.Fields("audit "+flags)...); output.ExitCode == 0 || !strings.Contains(output.Stderr, remedy) {
			t.Errorf("%q gave %+v", flags, output)
		}
	}
}

func auditCreatedAt(bed *testbed.Bed) string {
	return testbed.LatestEvent(bed, "SESSION_CREATE").Timestamp.Add(-time.Microsecond).Format(time.RFC3339Nano)
}

func TestAuditCommandFollows(t *testing.T) {
	bed := testbed.New(t, "CTRBOX_AUDIT_FILE_SIZE=16KiB")
	server := bed.Serve()
	server.Create("s", "bash")
	testbed.WriteText(server, "s", "before", "")

	output, err := os.Create(filepath.Join(t.TempDir(), "followed"))
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	follower := bed.Command("audit", "--follow", "--json", "--type", "FILE_WRITE")
	follower.Stdout = output
	if err := follower.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = follower.Process.Kill() }()
	shown := func(path string) (lines string) {
		testbed.Eventually(t, "the follower shows "+path, func() bool {
			content, _ := os.ReadFile(output.Name())
			lines = string(content)
			return strings.Contains(lines, path) && strings.HasSuffix(lines, "\n")
		})
		return lines
	}
	shown("before")
	for len(testbed.AuditSegments(bed)) < 3 {
		server.Eval("s", ":")
	}
	testbed.WriteText(server, "s", "after", "")
	if got := testbed.EventTypes(testbed.DecodeEvents(t, shown("after"))); got != "FILE_WRITE FILE_WRITE" {
		t.Error(got)
	}
	_ = follower.Process.Signal(syscall.SIGINT)
	if err := follower.Wait(); err != nil {
		t.Errorf("a signal is the way to stop following, and it gave %v", err)
	}
}
