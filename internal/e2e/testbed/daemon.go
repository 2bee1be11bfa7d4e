package testbed

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
)

// DaemonGroup is the gid that may use a bed's daemon. Neither this group nor the tests' users exist on the host.
const DaemonGroup = 64100

var listeningOverHTTP = regexp.MustCompile(`"address":"(https?://[^"]+)"`)

// Daemon is a `ctrbox serve --listen` on a socket that the tests' users can reach.
type Daemon struct {
	Socket string
	// URL is its MCP endpoint, if it serves HTTP.
	URL string

	bed     *Bed
	folder  string
	args    []string
	process *os.Process
	wait    func() error
}

// PublicFolder returns a temporary folder that every user can read, as the checkout and t.TempDir may not be.
func PublicFolder(t testing.TB) string {
	t.Helper()
	folder, err := os.MkdirTemp("/var/tmp", "ctrbox-public-")
	if err != nil || os.Chmod(folder, 0o755) != nil {
		t.Fatal("no temporary folder:", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder
}

// CopyProgram copies one of the built programs into a folder, which it creates.
func CopyProgram(t testing.TB, name, folder string) string {
	t.Helper()
	to := filepath.Join(folder, name)
	// A child process copies. If this one opened the file for writing, a concurrent fork could inherit it, and exec would fail with ETXTBSY.
	if output, err := exec.Command("install", "-D", filepath.Join(programFolder(), name), to).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return to
}

// Listen starts a daemon, with any further arguments. It is stopped when the test ends.
func (b *Bed) Listen(args ...string) *Daemon {
	b.T.Helper()
	d := &Daemon{bed: b, folder: PublicFolder(b.T)}
	d.Socket = filepath.Join(d.folder, "ctrbox.sock")
	d.args = append([]string{"serve", "--listen", "unix://" + d.Socket, "--group", strconv.Itoa(DaemonGroup)}, args...)
	d.Start()
	return d
}

// Start starts the daemon, also after it has exited.
func (d *Daemon) Start() {
	t := d.bed.T
	t.Helper()
	log, err := os.Create(filepath.Join(d.folder, "daemon.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	command := d.bed.Command(d.args...)
	command.Stderr = log
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	d.process = command.Process
	d.wait = sync.OnceValue(func() error {
		err := command.Wait()
		failOnRace(t, d.Log())
		return err
	})
	t.Cleanup(func() {
		_ = d.Signal(syscall.SIGTERM)
		if t.Failed() {
			t.Logf("the daemon's log:\n%s", lastBytes([]byte(d.Log())))
		}
	})
	Eventually(t, "the daemon listens", func() bool {
		if strings.HasPrefix(d.Log(), "ctrbox:") {
			t.Fatal(d.Log())
		}
		return strings.Count(d.Log(), `"listening"`) == strings.Count(strings.Join(d.args, " "), "--listen")
	})
	if found := listeningOverHTTP.FindStringSubmatch(d.Log()); found != nil {
		d.URL = found[1]
	}
}

// Log returns what the daemon has written since its last start.
func (d *Daemon) Log() string {
	log, _ := os.ReadFile(filepath.Join(d.folder, "daemon.log"))
	return string(log)
}

// Send sends a signal, and does not wait.
func (d *Daemon) Send(signal syscall.Signal) { _ = d.process.Signal(signal) }

// Signal sends a signal, and returns how the daemon exited.
func (d *Daemon) Signal(signal syscall.Signal) error {
	d.Send(signal)
	return d.wait()
}

// User is an ordinary user, who reaches the bed only through its daemon's socket.
type User struct {
	T   testing.TB
	UID uint32
	// Groups has DaemonGroup at first. Home is the user's own, and their working directory.
	Groups []uint32
	Home   string
	Env    []string

	binary string
}

// User returns a user whose uid and gid are both this number.
func (d *Daemon) User(uid uint32) *User {
	t := d.bed.T
	t.Helper()
	u := &User{T: t, UID: uid, Groups: []uint32{DaemonGroup}, Home: PublicFolder(t), binary: filepath.Join(d.folder, "ctrbox")}
	if _, err := os.Stat(u.binary); err != nil {
		CopyProgram(t, "ctrbox", d.folder)
	}
	if err := os.Chown(u.Home, int(uid), int(uid)); err != nil {
		t.Fatal(err)
	}
	u.Env = []string{"HOME=" + u.Home, "PATH=/usr/bin:/bin", "CTRBOX_SOCKET=" + d.Socket}
	return u
}

// Command returns ctrbox as this user, not yet started.
func (u *User) Command(args ...string) *exec.Cmd {
	command := exec.Command(u.binary, args...)
	command.Dir, command.Env = u.Home, u.Env
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: u.UID, Gid: u.UID, Groups: u.Groups}}
	return command
}

// Serve starts the user's relay.
func (u *User) Serve() *Server {
	u.T.Helper()
	return Connect(u.T, u.Command("serve"))
}

// Run runs ctrbox as this user, to its end. stdin may be nil.
func (u *User) Run(stdin io.Reader, args ...string) Output {
	u.T.Helper()
	return RunCommand(u.T, u.Command(args...), stdin)
}

// Must is Run for a command that has to succeed, and returns its standard output.
func (u *User) Must(args ...string) string {
	u.T.Helper()
	output := u.Run(nil, args...)
	if output.ExitCode != 0 {
		u.T.Fatalf("ctrbox %q: %+v", args, output)
	}
	return output.Stdout
}

// RunCommand runs any command to its end. stdin may be nil.
func RunCommand(t testing.TB, command *exec.Cmd, stdin io.Reader) Output {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdin, command.Stdout, command.Stderr = stdin, &stdout, &stderr
	var exited *exec.ExitError
	if err := command.Run(); err != nil && !errors.As(err, &exited) {
		t.Fatalf("%q: %v", command.Args, err)
	}
	failOnRace(t, stderr.String())
	return Output{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// OverHTTP returns an initialized client of the daemon's HTTP endpoint. It has no process of its own.
func (d *Daemon) OverHTTP(client *http.Client, token string) *Server {
	t := d.bed.T
	t.Helper()
	s := &Server{Client: mcpclient.OverHTTP(client, d.URL, token), T: t}
	t.Cleanup(func() { _ = s.CloseInput() })
	if err := s.Initialize(context.Background()); err != nil {
		t.Fatal(err)
	}
	return s
}

// AddToken runs `ctrbox token add`, and returns the token.
func AddToken(bed *Bed, args ...string) string {
	return strings.TrimSpace(bed.Must(append([]string{"token", "add"}, args...)...))
}

// PID returns the daemon's process id.
func (d *Daemon) PID() int { return d.process.Pid }
