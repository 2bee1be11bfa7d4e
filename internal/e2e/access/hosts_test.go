package e2e

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// hostsMock is a web server on loopback. It answers "hello", or redirects to the query's "to".
type hostsMock struct {
	*httptest.Server
	host     string
	requests atomic.Int64
}

func newHostsMock(t *testing.T, start func(http.Handler) *httptest.Server) *hostsMock {
	mock := &hostsMock{}
	mock.Server = start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mock.requests.Add(1)
		switch {
		case r.URL.Query().Has("to"):
			http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
		case r.URL.Path == "/large":
			_, _ = w.Write(make([]byte, 1<<20))
		case r.URL.Path == "/repo/info/refs":
			fmt.Fprintf(w, "%040d\trefs/heads/hello\n", 1)
		case r.URL.Path == "/":
			fmt.Fprint(w, "hello")
		default:
			http.NotFound(w, r)
		}
	}))
	mock.host = mock.Listener.Addr().String()
	t.Cleanup(mock.Close)
	return mock
}

// hostsTrust returns the variable that makes a server's host trust a mock's certificate.
func hostsTrust(t *testing.T, mock *httptest.Server) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mock.crt")
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mock.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return "SSL_CERT_FILE=" + path
}

func hostsOffer(hosts ...string) string {
	return fmt.Sprintf("[network]\nhosts = [\"%s\"]\nprivate = [\"127.0.0.1\"]\n", strings.Join(hosts, `", "`))
}

func hostsOf(hosts ...string) testbed.Args { return testbed.Args{"network": hosts} }

func TestHostsWorkWithEveryClient(t *testing.T) {
	plain, secure := newHostsMock(t, httptest.NewServer), newHostsMock(t, httptest.NewTLSServer)
	named := strings.Replace(plain.host, "127.0.0.1", "localhost", 1)
	server := testbed.New(t, hostsTrust(t, secure.Server)).WithConfig(hostsOffer("127.0.0.1", "localhost")).Serve()
	const fetch = `console.log(await (await fetch(%q)).text())`
	for language, codes := range map[string][]string{
		"bash":       {"curl -sS %s", "git ls-remote %s/repo | sed 's|.*/||'"},
		"python":     {"import urllib.request as r; print(r.urlopen(%q).read().decode())"},
		"javascript": {fetch},
		"typescript": {fetch},
		"go":         {"r, err := http.Get(%q)\nif err != nil { panic(err) }\nio.Copy(os.Stdout, r.Body)"},
	} {
		t.Run(language, func(t *testing.T) {
			server := server.In(t)
			server.Create(language, language, hostsOf(plain.host, secure.URL+"/any/path", named))
			// With its dot, no client takes the last name for its own loopback, so only the proxy variables lead there.
			for _, url := range []string{plain.URL, secure.URL, "http://" + strings.Replace(named, ":", ".:", 1)} {
				for _, code := range codes {
					wantShown(t, server.Eval(language, fmt.Sprintf(code, url), testbed.Args{"timeout": 120_000}), "hello")
				}
			}
			server.Act("destroy", language)
		})
	}
}

func TestHostsBeyondTheChosenAreRefused(t *testing.T) {
	chosen, second := newHostsMock(t, httptest.NewServer), newHostsMock(t, httptest.NewServer)
	bed := testbed.New(t)
	server := bed.WithConfig(hostsOffer(chosen.host)).Serve()
	server.Refused("sandbox_session", testbed.Args{"action": "create", "name": "s", "language": "bash", "network": second.host}, "blocked", chosen.host, "network.hosts")
	server.Refused("sandbox_session", testbed.Args{"action": "create", "name": "s", "language": "bash", "network": "a/b"}, "invalid_argument")
	testbed.Contains(t, server.Do("sandbox_inspect", testbed.Args{"target": "environment"}, nil).Text(), `"network":["`+chosen.host)
	if got := server.Create("s", "bash", hostsOf(chosen.host)).Network; len(got) != 1 || got[0] != chosen.host {
		t.Errorf("the session lists %v", got)
	}
	wantShown(t, server.Eval("s", "ls /sys/class/net; curl -s "+chosen.URL), "lo\nhello")
	for _, arguments := range []string{second.URL, "--proxytunnel " + second.URL, "-L '" + chosen.URL + "/?to=" + second.URL + "'"} {
		ran := server.Eval("s", "curl -sSf "+arguments)
		testbed.Contains(t, ran.Stderr, "403")
		testbed.Contains(t, strings.Join(ran.Notes, " "), second.host, "network.hosts")
	}
	wantShown(t, server.Eval("s", "curl -s --noproxy '*' "+second.URL+"; echo $?"), "7")
	wantShown(t, server.Eval("s", "python3 -m http.server 8000 &>/dev/null & curl -s --retry 20 --retry-connrefused -o /dev/null -w '%{http_code}' localhost:8000"), "200")
	testbed.Contains(t, strings.Join(server.Eval("s", "echo 'Network is unreachable' >&2").Notes, " "), "reaches only "+chosen.host)
	wantShown(t, server.Run("bash", "curl -s "+chosen.URL+"; echo $?"), "7")
	if second.requests.Load() != 0 {
		t.Error("the second mock was reached")
	}
	var stats struct {
		Stats struct{ EventsByType map[string]int }
	}
	if server.Do("sandbox_security", testbed.Args{"action": "stats"}, &stats); stats.Stats.EventsByType["NETWORK_CONNECT"] != 2 || stats.Stats.EventsByType["NETWORK_BLOCKED"] != 3 {
		t.Errorf("the audit log has %v", stats.Stats.EventsByType)
	}
	testbed.Contains(t, server.Do("sandbox_security", testbed.Args{"action": "violations"}, nil).Text(), "NETWORK_BLOCKED")

	for setting, config := range map[string]string{"network.private": fmt.Sprintf("[network]\nhosts = [%q]", chosen.host), "network.hosts": ""} {
		ran := bed.WithConfig(config).Serve().Eval("s", "curl -sSf "+chosen.URL)
		testbed.Contains(t, ran.Stderr+strings.Join(ran.Notes, " "), "403", chosen.host, setting)
	}
}

func TestHostsAndMountsFromTheCommandLine(t *testing.T) {
	mock, folder := newHostsMock(t, httptest.NewServer), testbed.PublicFolder(t)
	bed := testbed.New(t, "CTRBOX_MOUNTS="+folder).WithConfig(hostsOffer(mock.host))
	hostFile(t, filepath.Join(folder, "url"), mock.URL)
	bed.Must("sessions", "create", "s", "-l", "bash", "--mount", folder+":in", "--network", mock.host)
	if got := bed.Must("run", "--session", "s", "-c", `curl -sS "$(cat in/url)"`); got != "hello" {
		t.Errorf("got %q", got)
	}
	testbed.Contains(t, bed.Run(nil, "sessions", "create", "t", "-l", "bash", "--network", "127.0.0.1").Stderr, "blocked: ", "with its port")
}

func TestHostsOutliveTheirServers(t *testing.T) {
	mock := newHostsMock(t, httptest.NewServer)
	bed := testbed.New(t).WithConfig(hostsOffer(mock.host))
	first := bed.Serve()
	first.Create("s", "bash", hostsOf(mock.host))
	first.Eval("s", "k=1; while sleep .2; do curl -s -o /dev/null "+mock.URL+"; done &")
	wantMoreRequests := func(when string) {
		t.Helper()
		before := mock.requests.Load()
		testbed.Eventually(t, "the background process connects "+when, func() bool { return mock.requests.Load() > before+1 })
	}
	first.Kill()
	second := bed.Serve()
	wantMoreRequests("under a new server that has had no call")

	third := bed.Serve()
	wantShown(t, third.Eval("s", "curl -s "+mock.URL), "hello")
	third.Kill()
	wantMoreRequests("after the server that held its proxy has died")
	wantShown(t, second.Eval("s", "echo $k; curl -s "+mock.URL), "1\nhello")

	second.Act("fork", "s", testbed.Args{"to": "copy"})
	wantShown(t, checkpointReboot(t, bed, second).Eval("copy", "curl -s "+mock.URL), "hello")
}

func TestHostsNeedNoThreadOfTheAgent(t *testing.T) {
	const connections = 60
	mock := newHostsMock(t, httptest.NewServer)
	server := testbed.New(t, "CTRBOX_LIMITS_PIDS=40").WithConfig(hostsOffer(mock.host)).Serve()
	server.Create("s", "python", hostsOf(mock.host))
	ran := server.Eval("s", fmt.Sprintf(`
import asyncio, os, threading
release = threading.Event()
try:
    for _ in range(50): threading.Thread(target=release.wait).start()
except RuntimeError: print("full")
async def get():
    reader, writer = await asyncio.open_connection("127.0.0.1", int(os.environ["http_proxy"].rsplit(":", 1)[1]))
    writer.write(b"GET %s/large HTTP/1.0\r\n\r\n")
    return len(await reader.read()) > 1 << 20
print(sum(await asyncio.gather(*(get() for _ in range(%d)))))
release.set()`, mock.URL, connections))
	wantShown(t, ran, "full\n"+strconv.Itoa(connections))
}
