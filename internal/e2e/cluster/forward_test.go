//go:build e2e

package cluster

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/e2e/testbed/kubebed"
)

func TestASessionIsUsedThroughAnyReplica(t *testing.T) {
	c, home, other := pair(t)
	made := home.Create("notes é", "python")
	home.Eval("notes é", "x = 41")
	testbed.WantShown(t, other.Eval("notes é", "x + 1"), "42")
	testbed.WantShown(t, other.Eval(made.ID, "x + 2"), "43")
	testbed.WriteText(other.Server, "notes é", "a.txt", "one")
	other.Act("checkpoint", "notes é", testbed.WithCheckpoint("first"))
	other.Act("fork", "notes é", testbed.Args{"to": "copy"})
	other.Act("pause", "notes é")
	other.Refused("sandbox_execute", testbed.Args{"session": "notes é", "code": "1"}, "paused")
	other.Act("resume", "notes é")
	other.Refused("sandbox_file_ops", testbed.FileOp("copy", "read", "absent"), "not_found", "absent")
	other.Refused("sandbox_execute", testbed.Args{"session": "absent", "code": "1"}, "not_found", `no session "absent"`)
	started := other.Do("sandbox_process", testbed.Args{"session": "copy", "action": "start", "name": "p", "command": "cat a.txt", "until": "one"}, nil)
	testbed.Contains(t, started.Text(), `"output":"one"`)

	t.Run("a warm call asks the API nothing", func(t *testing.T) {
		before := c.asked.Load()
		for _, through := range c.Replicas {
			testbed.WantShown(t, through.Eval("notes é", "x"), "41")
			wantText(t, through.Server, "copy", "a.txt", "one")
			through.Run("bash", "true")
		}
		if asked := c.asked.Load() - before; asked != 0 {
			t.Errorf("%d requests", asked)
		}
	})
	t.Run("streams cross", func(t *testing.T) {
		content := make([]byte, 5<<20)
		rand.Read(content)
		path := testbed.WriteHostFile(t, filepath.Join(t.TempDir(), "big"), string(content))
		copyID := other.Act("get", "copy").ID
		other.Root().Must("cp", path, copyID+":")
		piped := other.Root().Run(bytes.NewReader([]byte("\xff\x00")), "run", "--session", copyID, "-l", "bash", "-c", "cat big -")
		if piped.Stdout != string(content)+"\xff\x00" {
			t.Errorf("%d bytes, %s", len(piped.Stdout), piped.Stderr)
		}
	})
	t.Run("a handed-over file is read through the other replica", func(t *testing.T) {
		var handed struct{ Files []struct{ URI string } }
		other.Do("sandbox_file_ops", testbed.FileOp("copy", "export", "a.txt"), &handed)
		read := func(through *testbed.Server) string {
			message, err := through.Send("resources/read", testbed.Args{"uri": handed.Files[0].URI}).Await(t.Context())
			return fmt.Sprintf("%s %v", message.Result, err)
		}
		testbed.Contains(t, read(home.Server), `"one"`)
		stranger := c.AddToken("reader")
		testbed.Eventually(t, "the token counts", func() bool { return accepts(t, home, stranger) })
		if text := read(home.As(stranger)); strings.Contains(text, `"one"`) {
			t.Error("another owner has read it")
		}
	})
	t.Run("a name is free once it is destroyed", func(t *testing.T) {
		home.Act("destroy", "copy")
		other.Create("elsewhere", "bash")
		other.Act("fork", "elsewhere", testbed.Args{"to": "copy"})
		home.Refused("sandbox_session", testbed.Args{"action": "fork", "name": "notes é", "to": "copy"}, "already_exists")
		for _, name := range []string{"copy", "elsewhere", "notes é"} {
			home.Act("destroy", name)
		}
		testbed.Eventually(t, "no object is left", func() bool { return c.objects() == "" })
	})
}

func accepts(t *testing.T, replica *kubebed.Replica, token string) bool {
	return strings.HasPrefix(send(t, "GET "+base(replica)+"/metrics", "", "Authorization", "Bearer "+token), "200 ")
}

func TestPipelinedRequestsKeepTheirOrder(t *testing.T) {
	c, home, other := pair(t)
	home.Root().Must("sessions", "create", "s", "-l", "python")
	piped := other.Root().Serve()
	calls := []*mcpclient.Pending{
		piped.Begin("sandbox_session", named("create", "new")), piped.Begin("sandbox_execute", testbed.Args{"session": "new", "code": ":"}),
	}
	for i := range 30 {
		calls = append(calls, piped.Begin("sandbox_execute", testbed.Args{"session": "s", "code": fmt.Sprintf("seen = globals().get('seen', []) + [%d]", i)}))
	}
	for _, call := range calls {
		if reply := piped.Finish(call); reply.IsError {
			t.Fatal(reply.Text())
		}
	}
	testbed.WantShown(t, piped.Eval("s", "seen == list(range(30))"), "True")

	for range 5 {
		destroy, create := piped.Begin("sandbox_session", named("destroy", "new")), piped.Begin("sandbox_session", named("create", "new"))
		if first, second := piped.Finish(destroy), piped.Finish(create); first.IsError || second.IsError || len(strings.Fields(c.objects())) != 2 {
			t.Fatalf("%s, %s; the objects are on %q", first.Text(), second.Text(), c.objects())
		}
	}
}

// race makes each call through the next replica, all at once, and counts those that succeed. The others must be refused with the code.
func race(c *cluster, code string, calls ...testbed.Args) int {
	var racing sync.WaitGroup
	var won atomic.Int32
	for i, args := range calls {
		racing.Go(func() {
			if reply := c.Replicas[i%len(c.Replicas)].Try("sandbox_session", args); !reply.IsError {
				won.Add(1)
			} else if !strings.HasPrefix(reply.Text(), code+": ") {
				c.T.Error(reply.Text())
			}
		})
	}
	racing.Wait()
	return int(won.Load())
}

func TestTwoCreatesOfOneNameHaveOneWinner(t *testing.T) {
	c, first, second := pair(t)
	for range 5 {
		if won := race(c, "already_exists", named("create", "s"), named("create", "s"), named("create", "s"), named("create", "s")); won != 1 {
			t.Errorf("%d winners", won)
		}
		if first.Act("get", "s").ID != second.Act("get", "s").ID {
			t.Error("the replicas see two sessions")
		}
		second.Act("destroy", "s")
	}
	first.Refused("sandbox_session", testbed.Args{"action": "create", "name": "s", "language": "cobol"}, "invalid_argument")
	if left := c.objects(); left != "" {
		t.Errorf("a create that failed has kept the name on %s", left)
	}
}

func TestTheQuotaCoversAllReplicas(t *testing.T) {
	c, first, second := pair(t, "CTRBOX_LIMITS_SESSIONS=3")
	var calls []testbed.Args
	for i := range 8 {
		calls = append(calls, named("create", fmt.Sprint("s", i)))
	}
	if won := race(c, "busy", calls...); won != 3 {
		t.Fatalf("%d were created", won)
	}
	places, _ := kubebed.List(first.Server)
	for name := range places {
		second.Refused("sandbox_session", testbed.Args{"action": "fork", "name": name, "to": "copy"}, "busy", "limits.sessions")
		second.Act("destroy", name)
		break
	}
	first.Create("brief", "bash", testbed.Args{"ttl": 1})
	testbed.Eventually(t, "it has expired", func() bool { places, _ := kubebed.List(second.Server); return places["brief"] == "" })
	second.Create("later", "bash")
	second.Refused("sandbox_session", named("recover", "brief"), "busy", "limits.sessions")
	first.Act("destroy", "later")
	second.Act("recover", "brief", testbed.Args{"ttl": 600})
	if places, _ := kubebed.List(second.Server); places["brief"] != first.Name || len(places) != 3 {
		t.Errorf("got %v", places)
	}
}

func TestListsAndTheAuditLogCoverAllReplicas(t *testing.T) {
	_, first, second := pair(t)
	first.Create("a", "bash")
	second.Create("b", "bash")
	first.Create("c", "bash")
	if places, notes := kubebed.List(second.Server); !maps.Equal(places, map[string]string{"a": "ctrbox-0", "b": "ctrbox-1", "c": "ctrbox-0"}) || notes != "" {
		t.Errorf("got %v, %s", places, notes)
	}
	testbed.Contains(t, second.Do("sandbox_inspect", testbed.Args{}, nil).Text(), `"sessions":{"total":3,"active":3`, `"SESSION_CREATE":3`)
	testbed.Contains(t, second.Do("sandbox_security", testbed.Args{"action": "stats"}, nil).Text(), `"SESSION_CREATE":3`)
	testbed.Contains(t, second.Root().Must("audit", "--stats"), `"SESSION_CREATE": 3`)
	for how, events := range map[string][]testbed.AuditEvent{
		"the tool":    testbed.AskEvents(second.Server, testbed.Args{"action": "events", "count": 2}),
		"the command": testbed.DecodeEvents(t, second.Root().Must("audit", "--json", "-n", "2")),
	} {
		if len(events) != 2 || events[0].Details["name"] != "b" || events[1].Details["name"] != "c" {
			t.Errorf("%s gives %+v", how, events)
		}
	}
	log := filepath.Join(t.TempDir(), "followed")
	follow := second.Root().Command("audit", "--follow")
	follow.Stdout, _ = os.Create(log)
	if err := follow.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = follow.Process.Kill(), follow.Wait() }()
	first.Act("destroy", "c")
	testbed.Eventually(t, "the other replica's event is followed", func() bool {
		text, _ := os.ReadFile(log)
		return bytes.Contains(text, []byte("SESSION_DESTROY"))
	})
}

func TestAOneShotLeavesOnlyAReplicaThatIsFull(t *testing.T) {
	_, first, second := pair(t, "CTRBOX_POOL_MAX=1")
	starts := func(r *kubebed.Replica) int { return strings.Count(testbed.AuditText(r.Bed), "EXECUTE_START") }
	first.Run("bash", "true")
	long := first.Begin("sandbox_execute", testbed.Args{"language": "bash", "code": "sleep 100", "timeout": 100_000})
	testbed.Eventually(t, "the long one runs", func() bool { return starts(first) == 2 })
	testbed.PrintsExactly("spilt\n")(t, first.Run("bash", "echo spilt"))
	if starts(first) != 2 || starts(second) != 1 || testbed.LatestEvent(second.Bed, "EXECUTE_END").Owner != "token:first" {
		t.Errorf("%d ran here, and %d there", starts(first), starts(second))
	}
	_ = long.Cancel()
}

func TestACancellationFindsItsCallOnAnotherReplica(t *testing.T) {
	c, first, second := pair(t)
	post := func(to *kubebed.Replica, message testbed.Args) {
		message["jsonrpc"] = "2.0"
		body, _ := json.Marshal(message)
		send(t, "POST "+to.Daemon.URL, string(body), "Authorization", "Bearer "+c.Token, "Content-Type", "application/json", "Mcp-Session-Id", "mine")
	}
	second.Create("s", "python")
	go post(first, testbed.Args{"id": 7, "method": "tools/call", "params": testbed.Args{"name": "sandbox_execute", "arguments": testbed.Args{
		"session": "s", "code": "import time\nopen('began', 'w')\ntime.sleep(600)", "timeout": 600_000,
	}}})
	testbed.Eventually(t, "the code runs", func() bool { return !second.Try("sandbox_file_ops", testbed.FileOp("s", "read", "began")).IsError })
	post(second, testbed.Args{"method": "notifications/cancelled", "params": testbed.Args{"requestId": 7}})
	testbed.Eventually(t, "it is cancelled", func() bool { return strings.Contains(testbed.AuditText(second.Bed), "cancelled") })
	testbed.WantShown(t, first.Eval("s", "6 * 7"), "42")
}
