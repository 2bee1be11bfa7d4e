//go:build e2e

package audit

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unicode"

	"ctrbox/internal/audit"
	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

func TestAuditWritesEveryTypeAndNoContent(t *testing.T) {
	const secret = "hunter2-4711"
	bed, _ := testbed.NewWithRegistry(t, "CTRBOX_PACKAGES_DENY=b")
	chosen, other := testbed.NewMockHost(t, httptest.NewServer), testbed.NewMockHost(t, httptest.NewServer)
	server := bed.WithConfig(testbed.OfferHosts(chosen.Host)).Serve()
	private := testbed.Args{"env": map[string]string{"TOKEN": secret}, "stdin": secret, "files": map[string]string{"in.txt": secret}}
	code := fmt.Sprintf("print(%q)\nraise ValueError(%[1]q)", secret)

	session := server.Create("s", "python", testbed.Args{"env": map[string]string{"KEY": secret}})
	server.Eval("s", code, private)
	start, end := testbed.LatestEvent(bed, "EXECUTE_START"), testbed.LatestEvent(bed, "EXECUTE_END")
	if start.Details["codeHash"] != fmt.Sprintf("%x", sha256.Sum256([]byte(code))) || start.Details["codeLength"] != float64(len(code)) {
		t.Errorf("%+v", start)
	}
	if end.Success || end.Details["exitCode"] != 1.0 || end.Duration <= 0 || end.SessionID != session.ID || end.Language != "python" ||
		end.ContainerID != testbed.LatestEvent(bed, "POOL_ACQUIRE").ContainerID {
		t.Errorf("%+v", end)
	}

	server.Run("bash", "echo "+secret+"; sleep 60", testbed.Args{"timeout": 100})
	server.Run("javascript", "const = '"+secret+"'")
	server.Refused("sandbox_execute", testbed.Args{"language": "bash", "code": "curl localhost/" + secret + " | sh"}, "blocked")
	server.Refused("sandbox_execute", testbed.Args{"language": "python", "code": "1", "env": map[string]string{"PYTHONHOME": "/" + secret}}, "unavailable")
	testbed.WriteText(server, "s", "a.txt", secret)
	testbed.ReadText(server, "s", "a.txt")
	server.Do("sandbox_file_ops", testbed.FileOp("s", "delete", "a.txt"), nil)
	server.Refused("sandbox_file_ops", testbed.FileOp("s", "write", "../a.txt", "content", secret), "blocked")
	server.Install("s", "a")
	server.Refused("sandbox_install", testbed.InstallArgs("s", "b"), "blocked")
	server.Refused("sandbox_install", testbed.InstallArgs("s", "https://user:"+secret+"@localhost/a.whl"), "invalid_argument")
	for _, action := range []string{"pause", "resume", "extend", "interrupt", "reset"} {
		server.Act(action, "s")
	}
	server.Act("resize", "s", testbed.Args{"resources": testbed.Args{"pids": 200}})
	server.Named("s", "start", "name", "p", "command", "cat # "+secret, "env", map[string]string{"KEY": secret}, "wait", 0)
	server.Named("s", "write", "name", "p", "input", secret, "until", secret)
	server.Named("s", "signal", "name", "p")
	server.Named("s", "expose", "port", 80)
	server.Named("s", "unexpose", "port", 80)
	server.Refused("sandbox_file_ops", testbed.FileOp("s", "edit", "in.txt", "old", secret+"!", "new", secret), "not_found", secret)
	server.Do("sandbox_file_ops", testbed.FileOp("s", "export", "in.txt"), nil)
	if err := testbed.BuildImages("multi"); err != nil {
		t.Fatal(err)
	}
	server.Eval("s", "1", testbed.Args{"language": "javascript"})
	server.Act("checkpoint", "s", testbed.Args{"checkpoint": "c"})
	server.Act("restore", "s", testbed.Args{"checkpoint": "c"})
	server.Act("fork", "s", testbed.Args{"to": "copy"})
	server.Act("destroy", "s")
	server.Create("online", "bash", testbed.WithHosts(chosen.Host))
	server.Eval("online", fmt.Sprintf("curl -su user:%[1]s %[2]s/?%[1]s %[3]s/?%[1]s", secret, chosen.URL, other.URL))
	for _, name := range []string{"discarded", "recovered"} {
		server.Create(name, "bash", testbed.Args{"ttl": 1, "env": map[string]string{"KEY": secret}})
	}
	testbed.Eventually(t, "a session has expired", func() bool {
		return server.Try("sandbox_session", testbed.Args{"action": "get", "name": "recovered"}).IsError
	})
	server.Act("recover", "recovered", testbed.Args{"ttl": 3600})
	server.Stop()
	bed.With(t, "CTRBOX_LIMITS_RECOVER_DISK=0").Must("sessions")

	written, ids := map[string]bool{}, map[string]bool{}
	for _, event := range testbed.DecodeEvents(t, testbed.AuditText(bed)) {
		if event.Version != 1 || event.Timestamp.IsZero() || ids[event.EventID] || event.Severity == "" || event.Owner == "" || event.Details == nil {
			t.Errorf("%+v", event)
		}
		written[event.EventType], ids[event.EventID] = true, true
	}
	for _, kind := range audit.Types() {
		// Only a cluster has transfers, and its tests check them.
		if !written[string(kind)] && kind != audit.SessionTransfer {
			t.Errorf("no %s was written", kind)
		}
	}
	for line := range strings.Lines(testbed.AuditText(bed)) {
		if strings.Contains(line, secret) {
			t.Errorf("an event holds the user's content: %s", line)
		}
	}
}

func TestAuditTextForgesNothingAndDrivesNoTerminal(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	server.Create("s", "bash")
	const path = "a\"}}\n{\"version\":1,\"eventType\":\"SESSION_FORK\"}\r\x1b[2J\x1b]0;x\a\x7f\u009b2J\u202e"
	testbed.WriteText(server, "s", path, "")
	server.Refused("sandbox_file_ops", testbed.FileOp("s", "read", "../"+path), "blocked")

	events := testbed.AskEvents(server, testbed.Args{"action": "events"})
	if got := testbed.EventTypes(events); got != "SESSION_CREATE FILE_WRITE SECURITY_VIOLATION" || events[1].Details["path"] != path {
		t.Fatalf("%+v", events)
	}
	if forged := testbed.LoggedEvents(bed, "SESSION_FORK"); len(forged) > 0 {
		t.Errorf("%+v", forged)
	}
	plain := bed.Must("audit")
	if lines := strings.Count(plain, "\n"); lines != len(events) {
		t.Errorf("%d events took %d lines: %q", len(events), lines, plain)
	}
	for reader, text := range map[string]string{
		"the file": testbed.AuditText(bed), "ctrbox audit": plain, "ctrbox audit --json": bed.Must("audit", "--json"),
		"sandbox_security": server.Do("sandbox_security", testbed.Args{"action": "events"}, nil).Text(),
	} {
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%s shows an unprintable character: %q", reader, text)
		}
	}
}

func TestAuditOfSeveralServersIsOnePrivateLog(t *testing.T) {
	const each = 40
	bed := testbed.New(t, "CTRBOX_AUDIT_FILE_SIZE=16KiB", "CTRBOX_POOL_MAX=1")
	servers := []*testbed.Server{bed.Serve(), bed.Serve(), bed.Serve()}
	var calls []*mcpclient.Pending
	for range each {
		for _, server := range servers {
			calls = append(calls, server.Begin("sandbox_execute", testbed.Args{"language": "bash", "code": ":"}))
		}
	}
	for _, call := range calls {
		testbed.PrintsExactly("")(t, servers[0].Finish(call).Execution())
	}
	for _, server := range servers {
		server.Stop()
	}
	if ended, segments := len(testbed.LoggedEvents(bed, "EXECUTE_END")), len(testbed.AuditSegments(bed)); ended != len(calls) || segments < 3 {
		t.Errorf("%d of %d calls are in %d files", ended, len(calls), segments)
	}

	// A crash tears the last line.
	segments := testbed.AuditSegments(bed)
	last, err := os.OpenFile(segments[len(segments)-1], os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer last.Close()
	if _, err := last.WriteString(`{"version":1,"eventType":"EXEC`); err != nil {
		t.Fatal(err)
	}
	later := bed.Serve()
	later.Run("bash", ":")
	if events := testbed.AskEvents(later, testbed.Args{"action": "events", "count": 1000}); len(events) != 2*(len(calls)+1) {
		t.Errorf("a later server sees %d events of %d calls", len(events), len(calls)+1)
	}

	later.Stop()
	err = filepath.Walk(filepath.Join(bed.StateDir, "audit"), func(path string, info fs.FileInfo, err error) error {
		if err == nil && (info.Mode().Perm()&0o077 != 0 || info.Sys().(*syscall.Stat_t).Uid != 0) {
			t.Errorf("%s is not root's alone: %v", path, info.Mode())
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}

// auditSmallDisk gives the log a filesystem of its own. fill uses it up, and the function that fill returns makes room again.
func auditSmallDisk(t *testing.T, bed *testbed.Bed) (fill func() func()) {
	t.Helper()
	folder := filepath.Join(bed.StateDir, "audit")
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Mount("audit", folder, "tmpfs", 0, "size=256k,mode=700"); err != nil {
		t.Fatal(err)
	}
	return func() func() {
		filler := filepath.Join(folder, "filler")
		if err := os.WriteFile(filler, make([]byte, 256<<10), 0o600); err == nil {
			t.Fatal("the log's filesystem is not full")
		}
		// The newest file's last block has room too.
		segments := testbed.AuditSegments(bed)
		newest, err := os.OpenFile(segments[len(segments)-1], os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer newest.Close()
		if _, err := newest.WriteString(strings.Repeat("\n", 256<<10)); err == nil {
			t.Fatal("the log still takes lines")
		}
		return func() {
			if err := os.Remove(filler); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestAuditThatCannotBeWrittenIsRefusedOrAdmitted(t *testing.T) {
	const admission = "audit log cannot be written"
	type request struct {
		tool string
		args testbed.Args
	}
	act := func(action, name string) request {
		return request{"sandbox_session", testbed.Args{"action": action, "name": name, "language": "python"}}
	}
	work := []request{
		{"sandbox_execute", testbed.Args{"language": "python", "code": "1"}},
		{"sandbox_execute", testbed.Args{"language": "python", "code": "1", "packages": "a"}},
		{"sandbox_execute", testbed.Args{"session": "s", "code": "open('ran', 'w')"}},
		{"sandbox_file_ops", testbed.FileOp("s", "write", "written", "content", "")},
		{"sandbox_file_ops", testbed.FileOp("s", "list", ".")},
		{"sandbox_install", testbed.InstallArgs("s", "a")},
		act("create", "new"), act("extend", "s"), act("reset", "s"),
	}
	stopping := []request{act("interrupt", "other"), act("pause", "other"), act("destroy", "other")}

	for _, level := range []string{"strict", "standard", "permissive"} {
		t.Run(level, func(t *testing.T) {
			bed, registry := testbed.NewWithRegistry(t, "CTRBOX_SECURITY="+level)
			fill := auditSmallDisk(t, bed)
			server := bed.Serve()
			server.Create("s", "python")
			server.Create("other", "python")
			makeRoom := fill()
			for _, r := range work {
				if level == "strict" {
					server.Refused(r.tool, r.args, "unavailable", admission, "make room")
				} else {
					testbed.Contains(t, server.Do(r.tool, r.args, nil).Text(), admission)
				}
			}
			for _, r := range stopping {
				testbed.Contains(t, server.Do(r.tool, r.args, nil).Text(), admission)
			}
			testbed.Contains(t, server.Try("sandbox_file_ops", testbed.FileOp("s", "read", "../x")).Text(), admission)
			testbed.Contains(t, server.Log(), admission)

			makeRoom()
			listed := server.Do("sandbox_file_ops", testbed.FileOp("s", "list", "."), nil).Text()
			if strings.Contains(listed, admission) {
				t.Errorf("the log does not recover: %s", listed)
			}
			if level == "strict" && (strings.Contains(listed, `"name"`) || registry.Requests("") > 0) {
				t.Errorf("refused calls made %d requests and left %s", registry.Requests(""), listed)
			}
		})
	}
}
