//go:build e2e

package packages

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestABuildThatFailsWhileNobodyWaitsKeepsItsError(t *testing.T) {
	var asked atomic.Bool
	var status atomic.Int32
	status.Store(http.StatusTeapot)
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Store(true)
		<-released
		w.WriteHeader(int(status.Load()))
	}))
	defer registry.Close()
	defer release()
	server := testbed.New(t, "CTRBOX_IMAGES_USE=python="+registry.Listener.Addr().String()+"/python:1").Serve()
	building := func() bool {
		var all struct {
			Environment struct {
				Images map[string]struct{ State string }
			}
		}
		server.Do("sandbox_inspect", testbed.Args{"target": "environment"}, &all)
		return all.Environment.Images["python"].State == "building"
	}

	args := testbed.Args{"language": "python", "code": "print(1)"}
	call := server.Send("tools/call", testbed.Args{"name": "sandbox_execute", "arguments": args})
	testbed.Eventually(t, "the registry is asked", asked.Load)
	if err := call.Cancel(); err != nil || !building() {
		t.Fatalf("the build did not outlive its cancelled call (%v)", err)
	}
	release()
	testbed.Eventually(t, "the build has failed", func() bool { return !building() })

	// From here on a new build fails differently, which tells the first one's error from a later one's.
	status.Store(http.StatusGone)
	server.Refused("sandbox_execute", args, "unavailable", "cannot pull", "418 I'm a teapot")
	server.Refused("sandbox_execute", args, "unavailable", "cannot pull", "410 Gone")
}
