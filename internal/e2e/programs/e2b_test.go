//go:build e2e

package programs

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"ctrbox/internal/e2e/testbed"
)

const (
	keyHeader = "X-API-Key"
	// smallTemplate starts sooner than those with every language.
	smallTemplate = "[templates.small]\nimage = \"python\"\ndisk = \"32MiB\"\n"
)

type sandbox struct {
	ID     string `json:"sandboxID"`
	Secret string `json:"envdAccessToken"`
}

// create repeats the request while packages are being installed.
func (s site) create(template string) (made sandbox) {
	s.t.Helper()
	for {
		got := s.send("POST /sandboxes", `{"timeout": 900, "templateID": "`+template+`"}`, keyHeader, s.key)
		if got.status != http.StatusServiceUnavailable || !strings.Contains(got.body, "still ") {
			_ = json.Unmarshal([]byte(got.want(s.t, http.StatusCreated).body), &made)
			return made
		}
	}
}

func (b sandbox) headers(more ...string) []string {
	return append([]string{"E2b-Sandbox-Id", b.ID, "X-Access-Token", b.Secret}, more...)
}

var printed = regexp.MustCompile(`"std(?:out|err)":"([^"]*)"`)

// command returns what a command prints.
func (s site) command(in sandbox, line string) (output string) {
	s.t.Helper()
	got := s.send("POST /process.Process/Start", string(testbed.E2BCommand(line)), in.headers("Content-Type", "application/connect+json")...)
	for _, part := range printed.FindAllStringSubmatch(got.want(s.t, http.StatusOK, `"exited":true`).body, -1) {
		text, _ := base64.StdEncoding.DecodeString(part[1])
		output += string(text)
	}
	return output
}

func TestE2BRefusesStrangersAndRevealsNothing(t *testing.T) {
	s := listen(t, testbed.New(t).WithConfig(smallTemplate))
	mine, second := s.create("small"), s.create("small")
	s.command(mine, "echo private >note")
	absent := "e2b" + strings.Repeat("0", 18)

	noKey := s.send("GET /sandboxes/"+absent, "").want(t, 401, `"code":401`, "--e2b").body
	monitor := testbed.AddToken(s.bed, "watcher", "--monitor")
	for _, route := range []string{"POST /sandboxes", "GET /v2/sandboxes", "GET /sandboxes/" + mine.ID, "DELETE /sandboxes/" + mine.ID, "GET /snapshots"} {
		for _, key := range []string{"", "e2b_" + strings.Repeat("0", 40), mine.Secret, monitor} {
			s.send(route, "{}", keyHeader, key).want(t, 401, noKey)
		}
	}
	for _, route := range []struct{ port, route string }{
		{"49983", "GET /files?path=note"}, {"49983", "GET /files?path=note&signature=v1_AAAA"}, {"49983", "POST /process.Process/List"},
		{"49983", "GET /health"}, {"49999", "POST /execute"}, {"49999", "GET /contexts"}, {"8000", "GET /"},
	} {
		for _, claim := range []sandbox{{mine.ID, ""}, {mine.ID, "program."}, {mine.ID, second.Secret}, {mine.ID, s.key}, {absent, mine.Secret}} {
			s.send(route.route, "{}", claim.headers("E2b-Sandbox-Port", route.port)...).want(t, 401, noKey)
		}
	}

	other := testbed.AddToken(s.bed, "other")
	missing := s.send("GET /sandboxes/"+absent, "", keyHeader, other).want(t, 404).body
	for _, route := range []string{"GET %s", "DELETE %s", "POST %s/connect", "POST %s/pause", "POST %s/fork", "POST %s/snapshots", "GET %s/metrics"} {
		s.send(fmt.Sprintf(route, "/sandboxes/"+mine.ID), "{}", keyHeader, other).want(t, 404, missing)
	}
	s.send("GET /v2/sandboxes", "", keyHeader, other).want(t, 200, "[]")

	// A sandbox outlasts the daemon, and its secret does not outlast the token.
	_ = s.Signal(syscall.SIGTERM)
	s.Start()
	s.base = strings.TrimSuffix(s.URL, "/mcp")
	s.send("GET /files?path=note", "", mine.headers()...).want(t, 200, "private")
	s.bed.Must("token", "revoke", "program")
	s.send("GET /files?path=note", "", mine.headers()...).want(t, 401, noKey)
	testbed.AddToken(s.bed, "program")
	s.send("GET /files?path=note", "", mine.headers()...).want(t, 401, noKey)
}

// begin sends a request's head and the start of its body, and returns all that the server then says.
func (s site) begin(in sandbox, path string, length int, start string) string {
	s.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.base, "http://"))
	if err != nil {
		s.t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testbed.Patience))
	const head = "POST %s HTTP/1.1\r\nHost: localhost\r\nE2b-Sandbox-Id: %s\r\nX-Access-Token: %s\r\n" +
		"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
	fmt.Fprintf(conn, head, path, in.ID, in.Secret, length, start)
	said, _ := io.ReadAll(conn)
	return string(said)
}

func TestE2BRefusesLargeAndSlowUploads(t *testing.T) {
	s := listen(t, testbed.New(t, "CTRBOX_SERVER_READ_TIMEOUT=2s").WithConfig(smallTemplate))
	box := s.create("small")
	s.send("POST /files?path=note", "first", box.headers()...).want(t, 200)

	testbed.Contains(t, s.begin(box, "/files?path=note", 1<<30, "x"), " 507 ", "32MiB")
	testbed.Contains(t, s.begin(box, "/process.Process/List", 1<<30, "{"), " 413 ", "limits.request")
	testbed.Contains(t, s.begin(box, "/files?path=note", 100, "x"), " 408 ", "server.read_timeout")
	testbed.Contains(t, s.begin(box, "/process.Process/List", 100, "{"), " 408 ", "server.read_timeout")
	// This is larger than the disk only once it is unpacked.
	packed := s.command(box, "head -c 100M /dev/zero | gzip")
	s.send("POST /files?path=note", packed, box.headers("Content-Encoding", "gzip")...).want(t, 507)
	if left := s.command(box, "ls -A; cat note"); left != "note\nfirst" {
		t.Errorf("the refused uploads left %q", left)
	}
}

const echoServer = `import http.server
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Set-Cookie", "a=b")
        self.send_header("Access-Control-Allow-Origin", "*")
        self.end_headers()
        self.wfile.write(f"{self.path} {self.headers}".encode())
http.server.HTTPServer(("127.0.0.1", 8000), Echo).serve_forever()`

func TestE2BPortConfinesItsPages(t *testing.T) {
	s := listen(t, testbed.New(t).WithConfig(smallTemplate))
	box, second := s.create("small"), s.create("small")
	_, port, _ := net.SplitHostPort(strings.TrimPrefix(s.base, "http://"))
	host := "8000-" + box.ID + ".localhost:" + port
	get := func(path string) answer {
		return s.send("GET "+path, "", "Host", host, "E2B-Traffic-Access-Token", box.Secret, keyHeader, s.key)
	}
	get("/").want(t, 502, "port is not open")
	s.send("POST /files?path=echo.py", echoServer, box.headers()...).want(t, 200)
	s.command(box, "python3 echo.py >/dev/null 2>&1 &")
	testbed.Eventually(t, "the port answers", func() bool { return get("/").status == 200 })

	// Under the page's own name, the API's paths are the sandbox's too.
	for _, path := range []string{"/sandboxes", "/mcp", "/files?path=echo.py", "/run_code"} {
		page := get(path).want(t, 200, path+" Host: localhost:8000")
		if strings.Contains(page.body, box.Secret) || strings.Contains(page.body, s.key) {
			t.Errorf("the sandbox saw a secret: %s", page.body)
		}
		if page.header.Get("Content-Security-Policy") != "sandbox allow-scripts allow-forms" ||
			page.header.Get("Set-Cookie")+page.header.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("the page has the headers %v", page.header)
		}
	}
	// Even with the secrets, a page's requests are refused for their origin.
	for _, origin := range []string{"null", "http://" + host} {
		s.send("GET /sandboxes", "", keyHeader, s.key, "Origin", origin).want(t, 403)
		s.send("GET /files?path=x", "", second.headers("Origin", origin)...).want(t, 403)
	}
	if got := s.command(box, "ls /sys/class/net; curl -s "+s.base+"/healthz; echo $?"); got != "lo\n7\n" {
		t.Errorf("dialling the API from the sandbox gave %q", got)
	}
}

func TestE2BTemplatesAndRegistries(t *testing.T) {
	bed, _ := testbed.NewWithRegistry(t, "CTRBOX_NETWORK_REGISTRIES=true")
	s := listen(t, bed.WithConfig(smallTemplate+"packages = [\"a\"]\nmemory = \"700MiB\"\n"))
	box := s.create("small")
	s.send("GET /sandboxes/"+box.ID, "", keyHeader, s.key).want(t, 200, `"memoryMB":700`, `"diskSizeMB":32`, `"templateID":"small"`)
	if got := s.command(box, `pip install -q b && python3 -c 'import a, b; print(a.__version__, b.__version__)'`); got != "1.0 1.0\n" {
		t.Error(got)
	}
}

func TestOtherAPIsAreOffByDefault(t *testing.T) {
	bed := testbed.New(t)
	key := testbed.AddToken(bed, "program", "--e2b")
	s := site{t: t, base: strings.TrimSuffix(bed.Listen("--listen", "127.0.0.1:0").URL, "/mcp")}
	for _, route := range []string{"POST /sandboxes", "POST /run_code"} {
		s.send(route, "{}", "Authorization", "Bearer "+key).want(t, 404, "server.apis")
	}
}
