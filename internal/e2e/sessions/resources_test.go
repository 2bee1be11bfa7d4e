//go:build e2e

package sessions

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

func asking(pairs ...any) testbed.Args {
	resources := testbed.Args{}
	for i := 0; i < len(pairs); i += 2 {
		resources[pairs[i].(string)] = pairs[i+1]
	}
	return testbed.Args{"resources": resources}
}

// request returns the arguments of sandbox_session, with resources.
func request(action, name string, pairs ...any) testbed.Args {
	return testbed.Args{"action": action, "name": name, "language": "bash", "to": "forked", "resources": asking(pairs...)["resources"]}
}

func allocate(mib int) string { return fmt.Sprintf("len(b'x' * (%d << 20)) >> 20", mib) }

// adviceIn returns the arguments that a note on a limit advises.
func adviceIn(t *testing.T, ran mcpclient.Execution) (args testbed.Args) {
	t.Helper()
	found := regexp.MustCompile(`(?:repeat this call with (.*)|call sandbox_session with \{(.*)\})\.`).FindStringSubmatch(strings.Join(ran.Notes, "\n"))
	if found == nil || json.Unmarshal([]byte("{"+found[1]+found[2]+"}"), &args) != nil {
		t.Fatalf("no note gives a call: %.600s", ran.Text())
	}
	return args
}

func wantResources(t *testing.T, session testbed.Session, want testbed.Resources) {
	t.Helper()
	if session.Resources != want {
		t.Errorf("the session %s has %+v, not %+v", session.Name, session.Resources, want)
	}
}

func TestAOneShotGetsTheRoomThatItsNoteAdvises(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	advice := adviceIn(t, server.Run("python", allocate(600)))
	testbed.WantShown(t, server.Run("python", allocate(600), advice), "600")
	if got := fmt.Sprint(testbed.LatestEvent(bed, "EXECUTE_START").Details["resources"]); got != fmt.Sprint(map[string]any{"memoryBytes": float64(2 << 30)}) {
		t.Errorf("the audit log has the resources %s", got)
	}
	if ran := server.Run("python", allocate(600)); !ran.OOMKilled {
		t.Errorf("the next call had that room too: %s", ran.Text())
	}

	const derived = "echo $NODE_OPTIONS $(df -m --output=size /tmp | tail -1)"
	code := fmt.Sprintf("console.log(require('child_process').execSync(%q).toString().trim())", derived)
	testbed.WantShown(t, server.Run("javascript", code, testbed.Args{"resources": `{"memory": 1024, "cpus": "1.5"}`}), "--max-old-space-size=1024 512")
	if got := bed.Must("run", "-l", "bash", "--memory", "1g", "--pids", "300", "-c", "for i in {1..150}; do sleep 9 & done; "+derived); got != "512\n" {
		t.Errorf("the command printed %q", got)
	}
	server.Refused("sandbox_execute", testbed.Args{"language": "bash", "code": ":", "resources": testbed.Args{"disk": "2g"}}, "invalid_argument", "session")
	server.Refused("sandbox_execute", testbed.Args{"language": "bash", "code": ":", "resources": testbed.Args{"memory": 4}}, "invalid_argument", "MiB")
	server.Refused("sandbox_execute", testbed.Args{"session": "s", "code": ":", "resources": "1GiB"}, "invalid_argument", "resize")
}

func TestACallCannotPassACeiling(t *testing.T) {
	// refusesAbove tries each limit one step above its ceiling, in every call that takes it.
	refusesAbove := func(t *testing.T, server *testbed.Server, want testbed.Resources) {
		var inspected struct {
			Environment struct{ Ceilings testbed.Resources }
		}
		if server.Do("sandbox_inspect", testbed.Args{"target": "environment"}, &inspected); inspected.Environment.Ceilings != want {
			t.Errorf("the ceilings are %+v, not %+v", inspected.Environment.Ceilings, want)
		}
		oneMore := func(size string) (mib int) {
			var unit string
			_, _ = fmt.Sscanf(size, "%d%s", &mib, &unit)
			return mib*map[string]int{"MiB": 1, "GiB": 1024}[unit] + 1
		}
		wantResources(t, server.Create("s", "python", asking("memory", want.Memory, "cpus", want.CPUs, "pids", want.Pids, "disk", want.Disk)), want)
		for _, c := range []struct {
			name, setting  string
			ceiling, above any
		}{
			{"memory", "limits.max_memory", want.Memory, oneMore(want.Memory)}, {"cpus", "limits.max_cpus", want.CPUs, want.CPUs + 0.01},
			{"pids", "limits.max_pids", want.Pids, want.Pids + 1}, {"disk", "limits.max_workspace", want.Disk, oneMore(want.Disk)},
		} {
			phrase := fmt.Sprintf("the ceiling is %v (%s)", c.ceiling, c.setting)
			for action, name := range map[string]string{"create": "other", "fork": "s", "resize": "s"} {
				server.Refused("sandbox_session", request(action, name, c.name, c.above), "blocked", phrase)
			}
			if c.name != "disk" {
				server.Refused("sandbox_execute", testbed.Args{"language": "bash", "code": ":", "resources": testbed.Args{c.name: c.above}}, "blocked", phrase)
			}
		}
		wantResources(t, server.Act("get", "s"), want)
		if ran := server.Eval("s", allocate(oneMore(want.Memory))); !ran.OOMKilled || strings.Contains(ran.Text(), "resize") {
			t.Errorf("at the ceiling: %s", ran.Text())
		}
		if violations := testbed.AskEvents(server, testbed.Args{"action": "violations"}); len(violations) != 15 {
			t.Errorf("the violations are %s", testbed.EventTypes(violations))
		}
	}
	t.Run("at strict", func(t *testing.T) {
		refusesAbove(t, testbed.New(t, "CTRBOX_SECURITY=strict").Serve(), testbed.Resources{Memory: "256MiB", CPUs: 0.5, Pids: 64, Disk: "256MiB"})
	})
	t.Run("through the daemon", func(t *testing.T) {
		bed := testbed.New(t, "CTRBOX_LIMITS_TOTAL_MEMORY=1200MiB", "CTRBOX_LIMITS_CPUS=0.75", "CTRBOX_LIMITS_MAX_WORKSPACE=2GiB")
		token, daemon := testbed.AddToken(bed, "ci"), bed.Listen("--listen", ":0")
		refusesAbove(t, daemon.User(64101).Serve(), testbed.Resources{Memory: "600MiB", CPUs: 0.75, Pids: 4096, Disk: "2GiB"})
		refusesAbove(t, daemon.OverHTTP(http.DefaultClient, token), testbed.Resources{Memory: "512MiB", CPUs: 0.75, Pids: 100, Disk: "2GiB"})
	})
}

func TestALoweredCeilingAppliesAtTheNextStart(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	bed.Must("sessions", "create", "s", "-l", "python", "--memory", "1GiB", "--pids", "200", "--cpus", "0.5", "--disk", "2GiB")
	forked := server.Act("fork", "s", testbed.Args{"to": "f"}, asking("pids", 300, "disk", "3GiB"))
	wantResources(t, forked, testbed.Resources{Memory: "1GiB", CPUs: 0.5, Pids: 300, Disk: "3GiB"})
	testbed.WantShown(t, server.Eval("f", allocate(700)), "700")

	server = testbed.RebootSessions(t, bed.With(t, "CTRBOX_LIMITS_MAX_MEMORY=600MiB", "CTRBOX_LIMITS_WORKSPACE=1GiB"), server)
	if ran := server.Eval("s", allocate(700)); !ran.OOMKilled {
		t.Errorf("the session kept its memory: %s", ran.Text())
	}
	wantResources(t, server.Act("get", "s"), testbed.Resources{Memory: "600MiB", CPUs: 0.5, Pids: 200, Disk: "2GiB"})
	server.Refused("sandbox_session", request("fork", "s"), "blocked", "limits.max_workspace")
}
