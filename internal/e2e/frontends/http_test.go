//go:build e2e

package frontends

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

const httpPing = `{"jsonrpc":"2.0","id":1,"method":"ping"}`

// httpAsk posts a body, or with none gets, and returns the status and the body as one text. Headers come in pairs.
func httpAsk(t *testing.T, address, token string, body io.Reader, headers ...string) string {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, address, body)
	if body == nil {
		request.Method = http.MethodGet
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Error(err)
		return ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(text))
}

func httpBeside(daemon *testbed.Daemon, path string) string {
	return strings.TrimSuffix(daemon.URL, "/mcp") + path
}

func TestHTTPNeedsATokenAndSeesChangesAtOnce(t *testing.T) {
	bed := testbed.New(t)
	daemonFails(t, bed.Run(nil, "serve", "--listen", "http://127.0.0.1:0"), "ctrbox token add")
	first := testbed.AddToken(bed, "first")
	daemonFails(t, bed.Run(nil, "token", "add", "first"), "already_exists")
	daemonFails(t, bed.Run(nil, "token", "add", "uid:0"), "cannot name a token")
	daemonFails(t, bed.Run(nil, "token", "revoke", "nobody"), "not_found")
	daemonFails(t, bed.Run(nil, "serve", "--listen", "https://127.0.0.1:0"), "--tls-cert")
	daemonFails(t, bed.Run(nil, "serve", "--listen", "ftp://127.0.0.1:0"), "http://HOST:PORT")

	daemon := bed.Listen("--listen", ":0")
	testbed.Contains(t, daemon.URL, "http://127.0.0.1:")
	ping := func(token string) string { return httpAsk(t, daemon.URL, token, strings.NewReader(httpPing)) }
	second := testbed.AddToken(bed, "second")
	testbed.Contains(t, ping(first)+ping(second), `200 {"jsonrpc":"2.0","id":1,"result":{}}200 {`)
	bed.Must("token", "revoke", "first")
	refusal := ping("")
	if !strings.HasPrefix(refusal, "401 ") || ping(first) != refusal || ping(second+"0") != refusal ||
		httpAsk(t, httpBeside(daemon, "/metrics"), "", nil) != refusal {
		t.Errorf("no token gives %q, and a revoked one %q", refusal, ping(first))
	}
	stored, _ := os.ReadFile(filepath.Join(bed.StateDir, "tokens.json"))
	testbed.Contains(t, string(stored), "second")
	listed := bed.Must("token", "list")
	if !strings.Contains(listed, "second") || strings.Contains(listed, "first") || strings.Contains(listed+string(stored)+daemon.Log(), second) {
		t.Errorf("listed %s, stored %s", listed, stored)
	}
}

func TestHTTPRefusesForeignSlowAndLargeRequests(t *testing.T) {
	bed := testbed.New(t, "CTRBOX_LIMITS_REQUEST=100KiB", "CTRBOX_SERVER_READ_TIMEOUT=1s", "CTRBOX_SERVER_ORIGINS=https://app.example",
		"CTRBOX_SERVER_HOSTS=box.example")
	token := testbed.AddToken(bed, "ci")
	daemon := bed.Listen("--listen", "127.0.0.1:0")
	for header, want := range map[[2]string]string{
		{"Origin", "https://other.example"}:    "403 blocked",
		{"Origin", "null"}:                     "403 blocked",
		{"Origin", "http://127.0.0.1:1"}:       "403 blocked",
		{"Origin", "https://app.example"}:      "200 ",
		{"Host", "other.example"}:              "403 blocked",
		{"Host", "box.example:443"}:            "200 ",
		{"Host", "localhost"}:                  "200 ",
		{"Content-Type", "text/plain"}:         "415 ",
		{"Mcp-Protocol-Version", "1999-01-01"}: "400 ",
	} {
		if got := httpAsk(t, daemon.URL, token, strings.NewReader(httpPing), header[:]...); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %q, want %q", header, got, want)
		}
	}
	for _, body := range []string{"", "{", "[" + httpPing + "]"} {
		testbed.Contains(t, httpAsk(t, daemon.URL, token, strings.NewReader(body)), "400 ", "invalid_argument")
	}
	testbed.Contains(t, httpAsk(t, daemon.URL, token, nil), "405 ")
	large := httpPing + strings.Repeat(" ", 100<<10)
	testbed.Contains(t, httpAsk(t, daemon.URL, token, strings.NewReader(large[:100<<10])), "200 ")
	testbed.Contains(t, httpAsk(t, daemon.URL, token, strings.NewReader(large)), "413 ", "limits.request")
	testbed.Contains(t, httpAsk(t, daemon.URL, token, io.MultiReader(strings.NewReader(large))), "413 ", "limits.request") // With no length.

	address, _ := url.Parse(daemon.URL)
	head := "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 40\r\nAuthorization: Bearer " + token + "\r\n"
	for sent, want := range map[string]string{head: "", head + "\r\n{": "HTTP/1.1 408 Request Timeout\r\n"} {
		conn, err := net.Dial("tcp", address.Host)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, sent)
		if got, _ := bufio.NewReader(conn).ReadString('\n'); got != want {
			t.Errorf("a request that stalls got %q, want %q", got, want)
		}
		_ = conn.Close()
	}
	// The deadline is for reading, and not for the call.
	testbed.Contains(t, daemon.OverHTTP(http.DefaultClient, token).Run("bash", "sleep 1.3; echo late").Stdout, "late")
}

func TestHTTPKeepsOwnersApart(t *testing.T) {
	bed, _ := testbed.NewWithRegistry(t, "CTRBOX_LIMITS_SESSIONS=1")
	named, monitor := testbed.AddToken(bed, "root"), testbed.AddToken(bed, "watch", "--monitor")
	daemon := bed.Listen("--listen", ":0")
	bed.Must("sessions", "create", "mine", "-l", "bash")
	daemonKeepsApart(t, daemon.OverHTTP(http.DefaultClient, testbed.AddToken(bed, "ada")), daemon.OverHTTP(http.DefaultClient, named))
	testbed.Contains(t, bed.Must("sessions"), " root ", "token:ada", "token:root")

	testbed.Contains(t, httpAsk(t, httpBeside(daemon, "/healthz"), "", nil), "200 ok")
	metrics := httpBeside(daemon, "/metrics")
	testbed.Contains(t, httpAsk(t, metrics, named, nil), "\nctrbox_up 1\n", "\nctrbox_sessions{state=\"active\"} 1\n", "# TYPE ctrbox_request_seconds summary")
	testbed.Contains(t, httpAsk(t, daemon.URL, monitor, strings.NewReader(httpPing)), "403 ")
	testbed.Contains(t, httpAsk(t, metrics, monitor, nil), "\nctrbox_sessions{state=\"active\"} 3\n", "\nctrbox_http_refused_total 1\n")
}

func TestHTTPSharesAFullQueue(t *testing.T) {
	bed := testbed.New(t, "CTRBOX_POOL_MAX=1", "CTRBOX_LIMITS_QUEUE=2")
	tokens := []string{testbed.AddToken(bed, "greedy"), testbed.AddToken(bed, "modest")}
	daemon := bed.Listen("--listen", ":0")
	greedy, modest := daemon.OverHTTP(http.DefaultClient, tokens[0]), daemon.OverHTTP(http.DefaultClient, tokens[1])
	misses := func(server *testbed.Server, want string) {
		testbed.Eventually(t, want+" calls have waited", func() bool {
			return strings.Contains(server.Do("sandbox_inspect", testbed.Args{"target": "pool"}, nil).Text(), `"misses":`+want)
		})
	}
	endless := testbed.Args{"language": "bash", "code": "sleep 3000", "timeout": 3_000_000}
	calls := []*mcpclient.Pending{greedy.Begin("sandbox_execute", endless)}
	testbed.Eventually(t, "the first runs", func() bool { return daemonInUse(greedy) == 1 })
	calls = append(calls, greedy.Begin("sandbox_execute", endless), greedy.Begin("sandbox_execute", endless))
	misses(greedy, "3")
	greedy.Refused("sandbox_execute", endless, "busy", "limits.queue")
	call := modest.Begin("sandbox_execute", testbed.Args{"language": "bash", "code": "echo served"})
	misses(modest, "1")
	for _, call := range calls {
		_ = call.Cancel()
	}
	testbed.Contains(t, modest.Finish(call).Execution().Stdout, "served")
}

func TestHTTPDetachesOnADropAndInterruptsOnACancellation(t *testing.T) {
	bed := testbed.New(t)
	token, others := testbed.AddToken(bed, "ada"), testbed.AddToken(bed, "bob")
	daemon := bed.Listen("--listen", ":0")
	server, leaving := daemon.OverHTTP(http.DefaultClient, token), daemon.OverHTTP(http.DefaultClient, token)
	server.Create("s", "bash")
	leaving.Begin("sandbox_execute", testbed.Args{"session": "s", "code": daemonUntil})
	daemonAwaitFile(server, "s", "started")
	leaving.Begin("sandbox_execute", testbed.Args{"language": "bash", "code": "sleep 3000", "timeout": 3_000_000})
	testbed.Eventually(t, "the one-shot runs", func() bool { return daemonInUse(server) == 1 })
	_ = leaving.CloseInput()
	testbed.Eventually(t, "the one-shot has stopped", func() bool { return daemonInUse(server) == 0 })
	if !server.Execute(testbed.Args{"session": "s", "wait": 50}).Running {
		t.Error("a session's code stopped with its connection")
	}
	daemonLetGo(server, "s")
	testbed.Contains(t, server.Eval("s", "").Stdout, "finished")

	server.Eval("s", "rm go started")
	call := server.Begin("sandbox_execute", testbed.Args{"session": "s", "code": daemonUntil, "timeout": 3_000_000})
	daemonAwaitFile(server, "s", "started")
	_ = call.Cancel()
	testbed.Contains(t, server.Eval("s", "rm started; echo free").Stdout, "free")

	// A client that never initialized can cancel too, and nobody else can for it.
	answer := make(chan string)
	go func() {
		answer <- httpAsk(t, daemon.URL, token, strings.NewReader(
			`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"sandbox_execute","arguments":{"session":"s","timeout":3000000,"code":"`+daemonUntil+`"}}}`))
	}()
	daemonAwaitFile(server, "s", "started")
	const cancel = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`
	testbed.Contains(t, httpAsk(t, daemon.URL, others, strings.NewReader(cancel)), "202 ")
	daemon.Send(syscall.SIGTERM)
	testbed.Eventually(t, "it drains", func() bool { return httpAsk(t, httpBeside(daemon, "/healthz"), "", nil) == "503 draining\n" })
	testbed.Contains(t, httpAsk(t, daemon.URL, token, strings.NewReader(httpPing)), "503 ", "stopping")
	testbed.Contains(t, httpAsk(t, daemon.URL, token, strings.NewReader(cancel)), "202 ")
	testbed.Contains(t, <-answer, "cancelled")
	if err := daemon.Signal(syscall.SIGTERM); err != nil || strings.Contains(daemon.Log(), "outlasted") {
		t.Errorf("the daemon ended with %v", err)
	}
}

func TestHTTPOverTLS(t *testing.T) {
	// It lends its certificate for 127.0.0.1, and a client that trusts it.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	key, _ := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	file := filepath.Join(t.TempDir(), "both.pem")
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(file, both, 0o600); err != nil {
		t.Fatal(err)
	}
	bed := testbed.New(t)
	token := testbed.AddToken(bed, "ci")
	daemon := bed.Listen("--listen", "https://127.0.0.1:0", "--tls-cert", file, "--tls-key", file)
	testbed.Contains(t, daemon.OverHTTP(lender.Client(), token).Run("bash", "echo secured").Stdout, "secured")
	testbed.Contains(t, httpAsk(t, strings.Replace(daemon.URL, "https", "http", 1), token, strings.NewReader(httpPing)), "400 ")
}

func TestHTTPNewestProtocolCancelsByClosing(t *testing.T) {
	bed := testbed.New(t)
	token := testbed.AddToken(bed, "ada")
	daemon := bed.Listen("--listen", ":0")
	server := daemon.OverHTTP(http.DefaultClient, token)
	server.Create("s", "bash")
	body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"sandbox_execute","arguments":{"session":"s","timeout":3000000,"code":"` +
		daemonUntil + `"},` +
		`"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`
	testbed.Contains(t, httpAsk(t, daemon.URL, token, strings.NewReader(body), "Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "ping"), "400 ")

	address, _ := url.Parse(daemon.URL)
	conn, err := net.Dial("tcp", address.Host)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n"+
		"Mcp-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: sandbox_execute\r\n\r\n%s", token, len(body), body)
	daemonAwaitFile(server, "s", "started")
	_ = conn.Close()
	testbed.Contains(t, server.Eval("s", "echo free").Stdout, "free")
}
