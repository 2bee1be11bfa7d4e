//go:build e2e

package recovery

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"ctrbox/internal/e2e/testbed"
)

// recoveryMoments says when a server is killed, for each request that changes something: before it is
// sent (0), and so long after. The later ones fall into the work of the shim and of runc.
var recoveryMoments = map[string][]time.Duration{
	"Containers/Create": {0}, "Containers/Update": {0, 5 * time.Millisecond}, "Containers/Delete": {0},
	"Tasks/Create": {0, 4 * time.Millisecond, 25 * time.Millisecond}, "Tasks/Start": {0, 20 * time.Millisecond},
	"Tasks/Pause": {0, 5 * time.Millisecond}, "Tasks/Resume": {0, 5 * time.Millisecond},
	"Tasks/Kill": {0}, "Tasks/Delete": {0, 5 * time.Millisecond},
	"Snapshots/Prepare": {0}, "Snapshots/Commit": {0}, "Leases/Delete": {0},
}

// recoveryTripwire stands between servers and containerd, and kills a server at a chosen moment.
type recoveryTripwire struct {
	address string

	mu sync.Mutex
	// left counts the moments that may still pass. With no kill, all do.
	left int
	kill func()
	// seen holds the requests whose moments have passed. An install repeats the same ones for each of its phases.
	seen map[string]bool
	at   string
}

func recoveryNewTripwire(t *testing.T, daemon string) *recoveryTripwire {
	w := &recoveryTripwire{address: filepath.Join(filepath.Dir(daemon), "tripwire.sock")}
	listener, err := net.Listen("unix", w.address)
	recoveryCheck(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go w.relay(client, daemon)
		}
	}()
	return w
}

func (w *recoveryTripwire) relay(client net.Conn, address string) {
	defer client.Close()
	daemon, err := net.Dial("unix", address)
	if err != nil {
		return
	}
	defer daemon.Close()
	go func() { _, _ = io.Copy(client, daemon) }()
	if _, err := io.CopyN(daemon, client, int64(len(http2.ClientPreface))); err != nil {
		return
	}
	var raw bytes.Buffer
	frames := http2.NewFramer(nil, io.TeeReader(client, &raw))
	frames.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	for {
		frame, err := frames.ReadFrame()
		if err != nil {
			return
		}
		if headers, ok := frame.(*http2.MetaHeadersFrame); ok {
			method := headers.PseudoValue("path")
			if w.trips(method[strings.LastIndex(method, ".")+1:]) {
				return
			}
		}
		if _, err := raw.WriteTo(daemon); err != nil {
			return
		}
	}
}

// trips reports that the server has been killed, and that the request must not be passed on.
func (w *recoveryTripwire) trips(method string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.kill == nil || w.seen[method] {
		return false
	}
	w.seen[method] = true
	moments, kill := recoveryMoments[method], w.kill
	if w.left >= len(moments) {
		w.left -= len(moments)
		return false
	}
	delay := moments[w.left]
	w.kill, w.at = nil, fmt.Sprintf("%v into %s", delay, method)
	if delay > 0 {
		time.AfterFunc(delay, kill)
		return false
	}
	kill()
	return true
}

// arm lets so many moments pass. The returned function disarms, and names the moment of the kill, if there was one.
func (w *recoveryTripwire) arm(moments int, kill func()) func() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.left, w.kill, w.seen, w.at = moments, kill, map[string]bool{}, ""
	return func() string {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.kill = nil
		return w.at
	}
}

// recoveryOperation is a call to kill a server in. The witness is another server, which lives on.
type recoveryOperation struct {
	name, tool string
	// prepare returns the call's arguments. check finds that the operation has happened whole or not at all.
	prepare func(witness *testbed.Server, step int) testbed.Args
	check   func(witness *testbed.Server, step int)
}

func recoveryOperations(registry *testbed.Registry) []recoveryOperation {
	action := func(action, name string) testbed.Args { return testbed.Args{"action": action, "name": name} }
	freezes := func(witness *testbed.Server, _ int) {
		witness.Act("pause", "s")
		witness.Refused("sandbox_execute", testbed.Args{"session": "s", "code": "1"}, "paused")
		witness.Act("resume", "s")
		lifetimeHasEverything(witness, "s")
	}
	wholeOrAbsent := func(witness *testbed.Server, _ int) {
		got := witness.Try("sandbox_execute", testbed.Args{"session": "x", "code": "6*7"}).Execution()
		if got.Result == "42" && !got.StateLost {
			witness.Act("destroy", "x")
		} else if !strings.HasPrefix(got.Text(), "not_found: ") {
			witness.T.Errorf("the session is neither whole nor absent: %s", got.Text())
		}
	}
	return []recoveryOperation{
		{"create", "sandbox_session", func(*testbed.Server, int) testbed.Args {
			return testbed.Args{"action": "create", "name": "x", "language": "python"}
		}, wholeOrAbsent},
		{"destroy", "sandbox_session", func(witness *testbed.Server, _ int) testbed.Args {
			witness.Create("x", "python")
			return action("destroy", "x")
		}, wholeOrAbsent},
		{"recover", "sandbox_session", func(witness *testbed.Server, _ int) testbed.Args {
			expireCopy(witness, "s", "x")
			return testbed.Args{"action": "recover", "name": "x", "ttl": 3600}
		}, func(witness *testbed.Server, _ int) {
			witness.Try("sandbox_session", testbed.Args{"action": "recover", "name": "x", "ttl": 3600})
			if got := testbed.ReadText(witness, "x", "f"); got != "kept" {
				witness.T.Errorf("the file holds %q", got)
			}
			witness.Act("destroy", "x")
		}},
		{"pause", "sandbox_session", func(*testbed.Server, int) testbed.Args { return action("pause", "s") }, freezes},
		{"resume", "sandbox_session", func(witness *testbed.Server, _ int) testbed.Args {
			witness.Act("pause", "s")
			return action("resume", "s")
		}, freezes},
		{"execute", "sandbox_execute", func(*testbed.Server, int) testbed.Args {
			return testbed.Args{"language": "python", "code": "1"}
		}, func(witness *testbed.Server, _ int) { lifetimeHasEverything(witness, "s") }},
		{"install", "sandbox_install", func(_ *testbed.Server, step int) testbed.Args {
			registry.AddPython(testbed.Release{Name: fmt.Sprint("step", step), Version: "1.0"})
			return testbed.Args{"session": "s", "packages": []string{fmt.Sprint("step", step)}}
		}, func(witness *testbed.Server, step int) {
			name := fmt.Sprint("step", step)
			var got struct{ Data struct{ Packages []string } }
			witness.Do("sandbox_session", action("get", "s"), &got)
			if imports := witness.Eval("s", "import "+name).ExitCode == 0; imports != slices.Contains(got.Data.Packages, name) {
				witness.T.Errorf("the session lists %v, and that it imports %s is %t", got.Data.Packages, name, imports)
			}
			lifetimeHasEverything(witness, "s")
		}},
	}
}

func recoveryFromAKillAtEachStep(t *testing.T, bed *testbed.Bed) {
	registry := testbed.NewRegistry()
	defer registry.Close()
	tripwire := recoveryNewTripwire(t, bed.Address)
	bed = bed.With(t, slices.Concat(registry.Env(), recoveryNoReuse, []string{"CONTAINERD_ADDRESS=" + tripwire.address})...)
	witness := bed.Serve()
	lifetimeSeed(witness, "s")

	for _, operation := range recoveryOperations(registry) {
		for step := 0; !t.Failed(); step++ {
			args := operation.prepare(witness, step)
			recoveryAwaitPool(witness, 0)
			victim := bed.Serve()
			victim.Do("sandbox_inspect", testbed.Args{"target": "environment"}, nil)
			disarm := tripwire.arm(step, victim.Kill)
			ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
			reply, err := victim.Call(ctx, operation.tool, args)
			cancel()
			moment := disarm()
			victim.Kill()
			if moment == "" && (err != nil || reply.IsError || step == 0) {
				t.Fatalf("%s, with no kill at step %d: %v %s", operation.name, step, err, reply.Text())
			}
			bed.Must("sessions", "list") // The next one sweeps.
			if operation.check(witness, step); t.Failed() {
				t.Logf("the server was killed in %s, %s", operation.name, moment)
			}
			if moment == "" {
				break
			}
		}
	}
	witness.Act("destroy", "s")
	witness.Stop()
	bed.Must("cache", "clear")
}

func TestRecoveryFromAKillBetweenTheKernelAndTheShim(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	server := bed.Serve()
	lifetimeSeed(server, "s")
	group := bed.Cgroup().Children()[bed.Census()["tasks"][0]]

	// This is what a pause leaves whose runc was killed with its caller, and then what such a resume leaves.
	for _, first := range []string{"resume", "pause"} {
		recoveryCheck(t, group.SetFrozen(true))
		server.Act(first, "s")
		server.Act("resume", "s")
		lifetimeHasEverything(server, "s")

		server.Act("pause", "s")
		recoveryCheck(t, group.SetFrozen(false))
		server.Act(first, "s")
		if got := server.Act("pause", "s"); got.State != "paused" {
			t.Errorf("after a pause the session is %s", got.State)
		}
		server.Act("resume", "s")
	}
}
