//go:build e2e

package recovery

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/state"
)

// lifetimeSeed creates a Python session with a variable, a setting and a file.
func lifetimeSeed(server *testbed.Server, name string) testbed.Session {
	server.T.Helper()
	created := server.Create(name, "python", testbed.Args{"env": map[string]string{"M": "set"}, "ttl": 7200})
	server.Eval(name, "k = 41")
	server.Do("sandbox_file_ops", testbed.Args{"session": name, "operation": "write", "path": "f", "content": "kept"}, nil)
	return created
}

const lifetimeProbe = "import os; print(globals().get('k'), os.environ['M'], open('f').read())"

// lifetimeHasEverything checks a seeded session.
func lifetimeHasEverything(server *testbed.Server, name string) {
	server.T.Helper()
	if got := server.Eval(name, lifetimeProbe); got.Stdout != "41 set kept\n" || got.StateLost {
		server.T.Errorf("the session %s has lost something: %s", name, got.Text())
	}
}

// lifetimeHasItsFiles checks a seeded session that has lost its interpreter, which it must report once.
func lifetimeHasItsFiles(server *testbed.Server, name string) {
	server.T.Helper()
	for _, lost := range []bool{true, false} {
		if got := server.Eval(name, lifetimeProbe); got.Stdout != "None set kept\n" || got.StateLost != lost {
			server.T.Errorf("the session %s, with stateLost expected %t: %s", name, lost, got.Text())
		}
	}
}

// lifetimeInstall copies ctrbox to a folder of its own, with this agent beside it, and returns its path.
func lifetimeInstall(t *testing.T, agent []byte) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "ctrbox")
	if os.Link(testbed.Binary(), binary) != nil {
		lifetimeCopy(t, testbed.Binary(), binary)
	}
	if err := os.WriteFile(binary+"-agent", agent, 0o755); err != nil {
		t.Fatal(err)
	}
	return binary
}

func lifetimeCopy(t *testing.T, from, to string) {
	t.Helper()
	source, err := os.Open(from)
	recoveryCheck(t, err)
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE, 0o755)
	recoveryCheck(t, err)
	_, err = io.Copy(target, source)
	recoveryCheck(t, err, target.Close())
}

// lifetimeServe is Serve for another copy of ctrbox.
func lifetimeServe(bed *testbed.Bed, binary string) *testbed.Server {
	bed.T.Helper()
	command := bed.Command("serve")
	command.Path = binary
	return testbed.Connect(bed.T, command)
}

func TestLifetimeOutlastsItsServer(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	server := bed.Serve()
	created := lifetimeSeed(server, "s")
	server.Stop()
	server = bed.Serve()
	lifetimeHasEverything(server, "s")
	if got := server.Act("get", "s"); got.ID != created.ID || got.State != "active" || !got.CreatedAt.Equal(created.CreatedAt) {
		t.Errorf("created as %+v, and now %+v", created, got)
	}

	// With no server at all, the timeout still ends the code.
	server.Begin("sandbox_execute", testbed.Args{"session": "s", "code": "import os; print('before', flush=True); os.system('sleep 600')", "timeout": 2000})
	sandbox := recoveryAwaitProcess(bed, "sleep")
	server.Kill()
	testbed.Eventually(t, "the timeout has ended the code", func() bool { return recoveryProcess(bed, sandbox, "sleep") == 0 })
	server = bed.Serve()
	if got := server.Execute(testbed.Args{"session": "s"}); !got.TimedOut || got.ExitCode != 124 || got.Stdout != "before\n" {
		t.Errorf("the call in flight ended with %s", got.Text())
	}
	lifetimeHasEverything(server, "s")

	const count = "import time\nfor i in range(10):\n    while i == 5 and not os.path.exists('go'): time.sleep(.02)\n    print(i, flush=True)"
	first := server.Eval("s", count, testbed.Args{"wait": 500})
	server.Kill()
	server = bed.Serve()
	server.Refused("sandbox_execute", testbed.Args{"session": "s", "code": "1"}, "busy")
	server.Do("sandbox_file_ops", testbed.Args{"session": "s", "operation": "write", "path": "go", "content": ""}, nil)
	rest := server.Execute(testbed.Args{"session": "s"})
	if !first.Running || rest.ExitCode != 0 || first.Stdout+rest.Stdout != "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n" {
		t.Errorf("the count came as %s and %s", first.Text(), rest.Text())
	}
}

func TestLifetimeUnderTwoServers(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	servers := []*testbed.Server{bed.Serve(), bed.Serve()}
	lifetimeSeed(servers[0], "s")
	servers[1].Eval("s", "import time; n = 0")

	calls := make([]*mcpclient.Pending, 40)
	for i := range calls {
		calls[i] = servers[i%2].Begin("sandbox_execute", testbed.Args{"session": "s", "code": fmt.Sprintf("m = n; time.sleep(.02); n = m + 1; print(%d); n", i)})
	}
	turns := make([]int, len(calls))
	for i, call := range calls {
		got := servers[0].Finish(call).Execution()
		turns[i], _ = strconv.Atoi(got.Result)
		if got.Stdout != fmt.Sprintln(i) || i >= 2 && turns[i] <= turns[i-2] {
			t.Errorf("call %d answered %s", i, got.Text())
		}
	}
	if max(turns[0], turns[1]) > len(calls)/2 {
		t.Errorf("one server had to wait for all of the other's calls: %v", turns)
	}
	if slices.Sort(turns); len(slices.Compact(slices.Clone(turns))) != len(calls) || turns[len(turns)-1] != len(calls) {
		t.Errorf("the calls did not take turns: %v", turns)
	}

	servers[0].Act("pause", "s")
	servers[1].Refused("sandbox_execute", testbed.Args{"session": "s", "code": "1"}, "paused")
	servers[1].Act("resume", "s")
	lifetimeHasEverything(servers[0], "s")
	servers[1].Act("destroy", "s")
	servers[0].Refused("sandbox_execute", testbed.Args{"session": "s", "code": "1"}, "not_found")
	servers[1].Create("s", "bash")
	if got := servers[0].Eval("s", "ls; echo bash"); got.Stdout != "bash\n" {
		t.Errorf("the new session of that name answers %s", got.Text())
	}
}

func TestLifetimeThroughAnUpgrade(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	agent, err := os.ReadFile(testbed.Binary() + "-agent")
	recoveryCheck(t, err)
	older := lifetimeServe(bed, lifetimeInstall(t, append(agent, "another build"...)))
	builds := func() []string {
		bed.Must("sessions", "list") // Every command sweeps.
		return state.Names(filepath.Join(bed.StateDir, "run", "assets"))
	}
	older.Run("bash", "true")
	if found := builds(); len(found) != 2 {
		t.Errorf("with a server of each build, there are the assets %v", found)
	}
	created := lifetimeSeed(older, "s")
	older.Act("pause", "s")
	older.Stop()
	if found := builds(); len(found) != 2 {
		t.Errorf("with a sandbox of the older build, there are the assets %v", found)
	}

	old := bed.Census()["tasks"][0]
	newer := bed.Serve()
	if got := newer.Act("get", "s"); got.State != "stopped" || got.ID != created.ID || got.ExpiresAt.Before(created.ExpiresAt) {
		t.Errorf("created as %+v, and now %+v", created, got)
	}
	lifetimeHasItsFiles(newer, "s")
	if found, tasks := builds(), bed.Census()["tasks"]; len(found) != 1 || slices.Contains(tasks, old) {
		t.Errorf("after the upgrade there are the assets %v and the tasks %v", found, tasks)
	}
}

func TestLifetimeEndsAtExpiryUnlessCodeRuns(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	server := bed.Serve()
	const ttl = 3
	server.Create("lasting", "bash")
	server.Create("running", "bash", testbed.Args{"ttl": ttl})
	server.Eval("running", "until [ -e go ]; do sleep .1; done; echo finished", testbed.Args{"wait": 1, "timeout": 600_000})
	server.Create("paused", "bash", testbed.Args{"ttl": ttl})
	server.Act("pause", "paused")
	server.Create("idle", "bash", testbed.Args{"ttl": ttl})
	testbed.Eventually(t, "two sessions have expired", func() bool {
		var list struct{ Data []testbed.Session }
		server.Do("sandbox_session", testbed.Args{"action": "list"}, &list)
		return len(list.Data) <= 2
	})
	server.Refused("sandbox_session", testbed.Args{"action": "resume", "name": "paused"}, "not_found", "expired")
	server.Kill()

	// The next server's start-up sweeps, with no call to prompt it.
	server = bed.Serve()
	testbed.Eventually(t, "the expired sessions are put away", func() bool {
		counts := bed.Census().Counts()
		// An expired session keeps its record, its disk's image and the note beside that.
		return counts["records"] == 4 && counts["tasks"] == 2 && counts["disks"] == 6 && counts["loops"] == 2 && counts["cgroups"] == 2
	})
	if events := bed.Must("audit", "--json"); strings.Count(events, `"expired"`) != 2 {
		t.Errorf("the audit log does not have the two expiries: %s", events)
	}
	server.Do("sandbox_file_ops", testbed.Args{"session": "running", "operation": "write", "path": "go", "content": ""}, nil)
	if got := server.Execute(testbed.Args{"session": "running"}); got.Stdout != "finished\n" || got.ExitCode != 0 {
		t.Errorf("the call that outlasted its session's ttl ended with %s", got.Text())
	}
	if got := server.Act("get", "lasting"); time.Until(got.ExpiresAt) < 50*time.Minute {
		t.Errorf("the other session is %+v", got)
	}
}
