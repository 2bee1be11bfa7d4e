//go:build e2e

package access

import (
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestHostsWorkWithEveryClient(t *testing.T) {
	plain, secure := testbed.NewMockHost(t, httptest.NewServer), testbed.NewMockHost(t, httptest.NewTLSServer)
	named := strings.Replace(plain.Host, "127.0.0.1", "localhost", 1)
	server := testbed.New(t, testbed.TrustMock(t, secure.Server)).WithConfig(testbed.OfferHosts("127.0.0.1", "localhost")).Serve()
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
			server.Create(language, language, testbed.WithHosts(plain.Host, secure.URL+"/any/path", named))
			// With its dot, no client takes the last name for its own loopback, so only the proxy variables lead there.
			for _, url := range []string{plain.URL, secure.URL, "http://" + strings.Replace(named, ":", ".:", 1)} {
				for _, code := range codes {
					testbed.WantShown(t, server.Eval(language, fmt.Sprintf(code, url), testbed.Args{"timeout": 120_000}), "hello")
				}
			}
			server.Act("destroy", language)
		})
	}
}

func TestHostsBeyondTheChosenAreRefused(t *testing.T) {
	chosen, second := testbed.NewMockHost(t, httptest.NewServer), testbed.NewMockHost(t, httptest.NewServer)
	bed := testbed.New(t)
	server := bed.WithConfig(testbed.OfferHosts(chosen.Host)).Serve()
	server.Refused("sandbox_session", testbed.Args{"action": "create", "name": "s", "language": "bash", "network": second.Host},
		"blocked", chosen.Host, "network.hosts")
	server.Refused("sandbox_session", testbed.Args{"action": "create", "name": "s", "language": "bash", "network": "a/b"}, "invalid_argument")
	testbed.Contains(t, server.Do("sandbox_inspect", testbed.Args{"target": "environment"}, nil).Text(), `"network":["`+chosen.Host)
	if got := server.Create("s", "bash", testbed.WithHosts(chosen.Host)).Network; len(got) != 1 || got[0] != chosen.Host {
		t.Errorf("the session lists %v", got)
	}
	testbed.WantShown(t, server.Eval("s", "ls /sys/class/net; curl -s "+chosen.URL), "lo\nhello")
	for _, arguments := range []string{second.URL, "--proxytunnel " + second.URL, "-L '" + chosen.URL + "/?to=" + second.URL + "'"} {
		ran := server.Eval("s", "curl -sSf "+arguments)
		testbed.Contains(t, ran.Stderr, "403")
		testbed.Contains(t, strings.Join(ran.Notes, " "), second.Host, "network.hosts")
	}
	testbed.WantShown(t, server.Eval("s", "curl -s --noproxy '*' "+second.URL+"; echo $?"), "7")
	testbed.WantShown(t, server.Eval("s",
		"python3 -m http.server 8000 &>/dev/null & curl -s --retry 20 --retry-connrefused -o /dev/null -w '%{http_code}' localhost:8000"), "200")
	testbed.Contains(t, strings.Join(server.Eval("s", "echo 'Network is unreachable' >&2").Notes, " "), "reaches only "+chosen.Host)
	testbed.WantShown(t, server.Run("bash", "curl -s "+chosen.URL+"; echo $?"), "7")
	if second.Requests.Load() != 0 {
		t.Error("the second mock was reached")
	}
	var stats struct {
		Stats struct{ EventsByType map[string]int }
	}
	server.Do("sandbox_security", testbed.Args{"action": "stats"}, &stats)
	if stats.Stats.EventsByType["NETWORK_CONNECT"] != 2 || stats.Stats.EventsByType["NETWORK_BLOCKED"] != 3 {
		t.Errorf("the audit log has %v", stats.Stats.EventsByType)
	}
	testbed.Contains(t, server.Do("sandbox_security", testbed.Args{"action": "violations"}, nil).Text(), "NETWORK_BLOCKED")

	for setting, config := range map[string]string{"network.private": fmt.Sprintf("[network]\nhosts = [%q]", chosen.Host), "network.hosts": ""} {
		ran := bed.WithConfig(config).Serve().Eval("s", "curl -sSf "+chosen.URL)
		testbed.Contains(t, ran.Stderr+strings.Join(ran.Notes, " "), "403", chosen.Host, setting)
	}
}

func TestHostsAndMountsFromTheCommandLine(t *testing.T) {
	mock, folder := testbed.NewMockHost(t, httptest.NewServer), testbed.PublicFolder(t)
	bed := testbed.New(t, "CTRBOX_MOUNTS="+folder).WithConfig(testbed.OfferHosts(mock.Host))
	testbed.WriteHostFile(t, filepath.Join(folder, "url"), mock.URL)
	bed.Must("sessions", "create", "s", "-l", "bash", "--mount", folder+":in", "--network", mock.Host)
	if got := bed.Must("run", "--session", "s", "-c", `curl -sS "$(cat in/url)"`); got != "hello" {
		t.Errorf("got %q", got)
	}
	testbed.Contains(t, bed.Run(nil, "sessions", "create", "t", "-l", "bash", "--network", "127.0.0.1").Stderr, "blocked: ", "with its port")
}

func TestHostsOutliveTheirServers(t *testing.T) {
	mock := testbed.NewMockHost(t, httptest.NewServer)
	bed := testbed.New(t).WithConfig(testbed.OfferHosts(mock.Host))
	first := bed.Serve()
	first.Create("s", "bash", testbed.WithHosts(mock.Host))
	first.Eval("s", "k=1; while sleep .2; do curl -s -o /dev/null "+mock.URL+"; done &")
	wantMoreRequests := func(when string) {
		t.Helper()
		before := mock.Requests.Load()
		testbed.Eventually(t, "the background process connects "+when, func() bool { return mock.Requests.Load() > before+1 })
	}
	first.Kill()
	second := bed.Serve()
	wantMoreRequests("under a new server that has had no call")

	third := bed.Serve()
	testbed.WantShown(t, third.Eval("s", "curl -s "+mock.URL), "hello")
	third.Kill()
	wantMoreRequests("after the server that held its proxy has died")
	testbed.WantShown(t, second.Eval("s", "echo $k; curl -s "+mock.URL), "1\nhello")

	second.Act("fork", "s", testbed.Args{"to": "copy"})
	testbed.WantShown(t, testbed.RebootSessions(t, bed, second).Eval("copy", "curl -s "+mock.URL), "hello")
}

func TestHostsNeedNoThreadOfTheAgent(t *testing.T) {
	const connections = 60
	mock := testbed.NewMockHost(t, httptest.NewServer)
	server := testbed.New(t, "CTRBOX_LIMITS_PIDS=40").WithConfig(testbed.OfferHosts(mock.Host)).Serve()
	server.Create("s", "python", testbed.WithHosts(mock.Host))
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
	testbed.WantShown(t, ran, "full\n"+strconv.Itoa(connections))
}
