//go:build e2e

// Package cluster tests several daemons as replicas, on loopback and with a real Kubernetes API server.
package cluster

import (
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/e2e/testbed/kubebed"
)

var started *kubebed.Plane

var sharedPlane = sync.OnceValues(func() (_ *kubebed.Plane, err error) {
	started, err = kubebed.Start()
	return started, err
})

func TestMain(m *testing.M) {
	code := m.Run()
	if started != nil {
		started.Stop()
	}
	testbed.ReleaseContainerd()
	os.Exit(code)
}

func plane(t *testing.T) *kubebed.Plane {
	t.Helper()
	p, err := sharedPlane()
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// cluster has a proxy between its replicas and the API server, with which a test counts, delays and cuts their requests.
type cluster struct {
	*kubebed.Cluster
	proxy *httptest.Server
	down  atomic.Bool
	// asked counts the requests about sessions.
	asked atomic.Int64
	// intercept, if set, gets each write of a session's object. pass sends it on, and returns the answer.
	intercept atomic.Pointer[func(body string, pass func() *httptest.ResponseRecorder) *httptest.ResponseRecorder]
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{Cluster: plane(t).NewCluster(t)}
	target, _ := url.Parse(c.Plane.URL())
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: c.Plane.Transport(), FlushInterval: -1, ErrorLog: quiet,
	}
	c.proxy = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c.down.Load() {
			panic(http.ErrAbortHandler)
		}
		aboutSessions, intercept := strings.Contains(r.URL.Path, "/sessions"), c.intercept.Load()
		if aboutSessions && !strings.Contains(r.URL.RawQuery, "replica") { // That is the periodic check.
			c.asked.Add(1)
		}
		if !aboutSessions || r.Method != http.MethodPut || intercept == nil {
			forward.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		answer := (*intercept)(string(body), func() *httptest.ResponseRecorder {
			recorded, again := httptest.NewRecorder(), r.Clone(t.Context())
			again.Body = io.NopCloser(bytes.NewReader(body))
			forward.ServeHTTP(recorded, again)
			return recorded
		})
		if answer == nil {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes())
	}))
	pair, err := tls.LoadX509KeyPair(c.Plane.File("tls.crt"), c.Plane.File("tls.key"))
	if err != nil {
		t.Fatal(err)
	}
	c.proxy.TLS, c.proxy.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, quiet
	c.proxy.StartTLS()
	t.Cleanup(c.proxy.Close)
	c.API = c.proxy.URL
	return c
}

var quiet = log.New(io.Discard, "", 0)

func (c *cluster) setAPIDown(down bool) {
	c.down.Store(down)
	c.proxy.CloseClientConnections()
}

// pair returns a cluster of two replicas with these settings.
func pair(t *testing.T, settings ...string) (c *cluster, first, second *kubebed.Replica) {
	t.Helper()
	c = newCluster(t)
	c.Add(testbed.New(t, settings...), testbed.New(t, settings...))
	return c, c.Replicas[0], c.Replicas[1]
}

// objects returns the replica of each Session object.
func (c *cluster) objects() string {
	return c.Kubectl("get", "sessions", "--output", "jsonpath={.items[*].spec.replica}")
}

func named(action, name string) testbed.Args {
	return testbed.Args{"action": action, "name": name, "language": "bash"}
}

func wantText(t *testing.T, through *testbed.Server, session, path, want string) {
	t.Helper()
	if got := testbed.ReadText(through, session, path); got != want {
		t.Errorf("%s of %s holds %.100q, want %q", path, session, got, want)
	}
}
