//go:build e2e

package processes

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"ctrbox/internal/e2e/testbed"
)

// startEcho starts a server on the session's IPv6 loopback that repeats what it gets, and returns its URL.
func startEcho(server *testbed.Server) string {
	server.T.Helper()
	server.Named("s", "start", "name", "echo", "until", "ready", "command", `python3 -c '
import socket, threading
listener = socket.create_server(("::1", 7000), family=socket.AF_INET6)
print("ready")
def repeat(client):
    with client:
        while data := client.recv(65536): client.sendall(data)
while True: threading.Thread(target=repeat, args=listener.accept()[:1]).start()'`)
	return server.Named("s", "expose", "port", 7000).URL
}

// echoes reports whether a user's connection gets through.
func echoes(t *testing.T, url string, uid uint32) bool {
	port := url[strings.LastIndex(url, ":")+1:]
	client := exec.CommandContext(t.Context(), "bash", "-c", `exec 3<>"/dev/tcp/127.0.0.1/$0" && echo hello >&3 && head -n 1 <&3`, port)
	client.Dir, client.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return testbed.RunCommand(t, client, nil).Stdout == "hello\n"
}

func TestAPortCarriesAnyTCPAndEndsWithItsSession(t *testing.T) {
	bed, server := newSession(t)
	url := startEcho(server)
	if again := server.Named("s", "expose", "port", 7000); again.URL != url || !strings.Contains(again.Notes[0], "browser's own network") {
		t.Errorf("got %+v after %s", again, url)
	}
	if event := testbed.LatestEvent(bed, "PORT_EXPOSE"); event.Details["url"] != url || event.Details["port"] != 7000.0 {
		t.Errorf("got %+v", event)
	}
	// A client that does not read is only held up, and holds up nobody.
	slow := testbed.DialExposed(t, url)
	_ = slow.SetWriteDeadline(time.Now().Add(time.Second))
	if sent, err := io.CopyN(slow, rand.Reader, 1<<30); !errors.Is(err, os.ErrDeadlineExceeded) || sent > 64<<20 {
		t.Errorf("%d bytes were taken: %v", sent, err)
	}
	conn, sent := testbed.DialExposed(t, url), []byte(strings.Repeat(rand.Text(), 400_000))
	go func() { _, _ = conn.Write(sent); _ = conn.CloseWrite() }()
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes came back: %v", len(got), len(sent), err)
	}

	testbed.Contains(t, strings.Join(server.Named("s", "expose", "port", 7001).Notes, ""), "Nothing listens", "[7000]")
	if ports := server.Named("s", "list").Ports; len(ports) != 2 || ports[0].URL != url || !ports[0].Listening || ports[1].Listening {
		t.Errorf("got %+v", ports)
	}
	if server.Act("fork", "s", testbed.Args{"to": "fork"}); len(server.Named("fork", "list").Ports) > 0 {
		t.Error("the fork has ports")
	}
	// The sandbox still has only its loopback, on which the host's number means nothing.
	testbed.WantShown(t, server.Eval("s", "import socket; socket.if_nameindex(), socket.socket().connect_ex(('127.0.0.1', "+url[17:]+"))"), "([(1, 'lo')], 111)")

	server.Named("s", "unexpose", "port", 7000)
	if _, err := io.Copy(io.Discard, slow); errors.Is(err, os.ErrDeadlineExceeded) || echoes(t, url, 0) {
		t.Error("the port is still open")
	}
	url = server.Named("s", "expose", "port", 7000).URL
	bed.Must("sessions", "remove", "s")
	testbed.Eventually(t, "the address is free", func() bool {
		listener, err := net.Listen("tcp", url[7:])
		return err == nil && listener.Close() == nil
	})
}

func TestAPortKeepsItsAddressAcrossServers(t *testing.T) {
	bed, first := newSession(t)
	url := startEcho(first)
	second := bed.Serve()
	second.Named("s", "list")
	first.Kill()
	testbed.Eventually(t, "the server that stood by has taken over", func() bool { return echoes(t, url, 0) })
	second.Kill()
	third := bed.Serve()
	testbed.Eventually(t, "a new server has taken over", func() bool { return echoes(t, url, 0) })
	third.Stop()

	squatter, err := net.Listen("tcp", url[7:])
	if err != nil {
		t.Fatal(err)
	}
	defer squatter.Close()
	if moved := bed.Serve().Named("s", "expose", "port", 7000).URL; moved == url || !echoes(t, moved, 0) {
		t.Errorf("with %s taken, the port is at %s", url, moved)
	}
}

func TestOnlyTheOwnerReachesProcessesAndPorts(t *testing.T) {
	const owner, other = 64101, 64102
	bed := testbed.New(t)
	token := testbed.AddToken(bed, "ci")
	daemon := bed.Listen("--listen", "127.0.0.1:0")
	server, stranger := daemon.User(owner).Serve(), daemon.User(other).Serve()
	id := server.Create("s", "python").ID
	url := startEcho(server)
	if !echoes(t, url, owner) || !echoes(t, url, 0) || echoes(t, url, other) {
		t.Error("the port should admit its owner and root, and nobody else")
	}
	if event := testbed.LatestEvent(bed, "SECURITY_VIOLATION"); event.Details["uid"] != float64(other) {
		t.Errorf("got %+v", event)
	}
	overHTTP := daemon.OverHTTP(http.DefaultClient, token)
	for _, caller := range []*testbed.Server{stranger, overHTTP} {
		for action, more := range map[string][]any{"list": nil, "read": {"name", "echo"}, "signal": {"name", "echo"}, "expose": {"port", 7000}} {
			caller.Refused(tool, testbed.ProcessArgs(id, action, more...), "not_found", "no session")
		}
	}
	overHTTP.Create("s", "python")
	overHTTP.Refused(tool, testbed.ProcessArgs("s", "expose", "port", 7000), "blocked", "server.port_users")
	allowed := bed.With(t, "CTRBOX_SERVER_PORT_USERS=64102").Listen("--listen", "127.0.0.1:0").OverHTTP(http.DefaultClient, token)
	if url = startEcho(allowed); !echoes(t, url, other) || echoes(t, url, owner) {
		t.Error("a token's port should admit only the listed users")
	}
}

func TestSudoAdmitsItsUserAndStrictNobody(t *testing.T) {
	_, server := newSession(t, "SUDO_UID=65534")
	if url := startEcho(server); !echoes(t, url, 65534) || echoes(t, url, 64102) {
		t.Error("the port should admit only the user of sudo")
	}
	_, strict := newSession(t, "CTRBOX_SECURITY=strict")
	strict.Refused(tool, testbed.ProcessArgs("s", "expose", "port", 7000), "blocked", "strict")
}

func TestTheCommandLineRunsAProcessAndServesItsPort(t *testing.T) {
	bed := testbed.New(t)
	bed.Must("sessions", "create", "s", "-l", "bash")
	const serve = "echo hi >index.html; python3 -m http.server $PORT"
	testbed.Contains(t, bed.Must("process", "start", "s", "web", serve, "-e", "PORT=8000", "--until", "Serving"), "8000")
	serving := bed.Command("process", "expose", "s", "8000")
	output, _ := serving.StdoutPipe()
	if err := serving.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = serving.Process.Signal(os.Interrupt), serving.Wait() }()
	url, _ := bufio.NewReader(output).ReadString('\n')
	if page := fetch(t, strings.TrimSpace(url)); page != "hi\n" {
		t.Errorf("got %q", page)
	}
	testbed.Contains(t, bed.Must("process", "read", "s", "web", "--until", "GET"), `"GET / `)
	testbed.Contains(t, bed.Must("process", "list", "s"), "running", url)
	testbed.Contains(t, bed.Run(nil, "process", "signal", "s", "web", "--wait", "50000").Stderr, "exit code 143")
}

func fetch(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func TestTheWebAppInTheDocs(t *testing.T) {
	server := testbed.New(t).Serve()
	var exposed testbed.Process
	server.RunDocBlock("processes.md", 0, &exposed)
	testbed.Contains(t, fetch(t, exposed.URL), "/@vite/client")
	testbed.Contains(t, fetch(t, exposed.URL+"/main.js"), "Hello")
	server.RunDocBlock("processes.md", 1, nil)
	testbed.Contains(t, server.Named("site", "read", "name", "web", "until", "hmr update").Output, "hmr update")
	testbed.Contains(t, fetch(t, exposed.URL+"/main.js"), "Goodbye")
}
