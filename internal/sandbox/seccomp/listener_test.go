//go:build linux

package seccomp

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"ctrbox/oci"
)

const (
	socketVariable = "CTRBOX_TEST_NOTIFY_SOCKET"
	patience       = 30 * time.Second
)

func TestMain(m *testing.M) {
	if socket := os.Getenv(socketVariable); socket != "" {
		actAsSandbox(socket, os.Args[1])
		return
	}
	goleak.VerifyTestMain(m)
}

// actAsSandbox loads the real filter and hands its descriptor over as a runtime does. Then, for each
// line "NAME COUNT" of its input, it makes that call with arguments that do nothing, and prints the errno.
func actAsSandbox(socket, name string) {
	filter := must(compile(must(profileOf(oci.Policy{Arch: runtime.GOARCH, NotifySocket: socket})), runtime.GOARCH))
	must(0, filter.Load())
	fd := int(must(filter.GetNotifFd()))
	conn := must(net.DialUnix("unix", nil, &net.UnixAddr{Name: socket}))
	state := must(json.Marshal(specs.ContainerProcessState{Fds: []string{specs.SeccompFdName}, Metadata: name}))
	_, _, err := conn.WriteMsgUnix(state[:10], unix.UnixRights(fd), nil)
	must(0, err)
	must(conn.Write(state[10:]))
	must(0, unix.Close(fd))

	numbers := map[string]uintptr{"unshare": unix.SYS_UNSHARE, "setns": unix.SYS_SETNS, "seccomp": unix.SYS_SECCOMP}
	for {
		var call string
		var count int
		if _, err := fmt.Scanln(&call, &count); err != nil {
			return
		}
		var errno unix.Errno
		for range count {
			_, _, errno = unix.Syscall(numbers[call], 0, 0, 0)
		}
		fmt.Println(unix.ErrnoName(errno))
	}
}

type rig struct {
	*Listener
	t       *testing.T
	socket  string
	reports chan Violation
}

func newRig(t *testing.T) *rig {
	dir := must(os.MkdirTemp("", "notify")) // A test's own folder can be too long for a socket.
	r := &rig{t: t, socket: filepath.Join(dir, "s"), reports: make(chan Violation, 1000)}
	r.Listener = must(Listen(r.socket, func(v Violation) { r.reports <- v }))
	t.Cleanup(func() {
		must(0, r.Close())
		must(0, os.Remove(dir))
	})
	return r
}

func (r *rig) nextReport() Violation {
	select {
	case v := <-r.reports:
		return v
	case <-time.After(patience):
		r.t.Fatal("nothing was reported")
		return Violation{}
	}
}

type sandbox struct {
	t      *testing.T
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
}

func (r *rig) start(name string) sandbox {
	cmd := exec.Command(must(os.Executable()), name)
	// A signal would restart a waiting call, which then counts twice.
	cmd.Env = append(os.Environ(), socketVariable+"="+r.socket, "GODEBUG=asyncpreemptoff=1")
	cmd.Stderr = os.Stderr
	s := sandbox{r.t, cmd, must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))}
	must(0, cmd.Start())
	r.t.Cleanup(s.end)
	return s
}

func (s sandbox) end() {
	_ = s.input.Close()
	_ = s.cmd.Wait()
}

func (s sandbox) expect(call string, count int, want string) {
	s.t.Helper()
	must(fmt.Fprintln(s.input, call, count))
	if got := strings.TrimSpace(must(s.output.ReadString('\n'))); got != want {
		s.t.Fatalf("%s failed with %q, want %s", call, got, want)
	}
}

func notifyDescriptors() (count int) {
	for _, fd := range must(filepath.Glob("/proc/self/fd/*")) {
		if target, _ := os.Readlink(fd); strings.Contains(target, "seccomp notify") {
			count++
		}
	}
	return count
}

func awaitNoDescriptors(t *testing.T) {
	t.Helper()
	for deadline := time.Now().Add(patience); notifyDescriptors() > 0; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a notify descriptor stays open")
		}
	}
}

func TestCallsAreRecordedBeforeTheyFail(t *testing.T) {
	r := newRig(t)
	a, b := r.start("a"), r.start("b")
	a.expect("unshare", 1, "EPERM")
	a.expect("seccomp", 1, "EPERM")
	a.expect("setns", 1, "EPERM")
	b.expect("setns", 1, "EPERM")
	if len(r.reports) != 3 {
		t.Fatalf("%d reports came before the failures, want 3", len(r.reports))
	}
	for _, want := range []Violation{{"a", "unshare", 1}, {"a", "setns", 1}, {"b", "setns", 1}} {
		if got := r.nextReport(); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	if got := r.Take("a"); !slices.Equal(got, []string{"unshare", "setns"}) {
		t.Errorf("Take gave %v", got)
	}
	if got := r.Take("a"); got != nil {
		t.Errorf("a second Take gave %v", got)
	}
	a.expect("unshare", 1, "EPERM")
	if len(r.reports) != 1 {
		t.Error("the next call's first violation was not reported at once")
	}
}

func TestFloodsAreCounted(t *testing.T) {
	const calls = 1000
	r := newRig(t)
	r.start("a").expect("unshare", calls, "EPERM")
	total, reports := 0, 0
	for ; total < calls; reports++ {
		total += r.nextReport().Count
	}
	if total != calls || reports > 10 {
		t.Errorf("%d reports counted %d calls, want a few that count %d", reports, total, calls)
	}
}

func TestEndlessFloodIsReportedEverMoreRarely(t *testing.T) {
	var counts tally
	reports, start := 0, time.Now()
	for now := start; now.Sub(start) < time.Hour; now = now.Add(100 * time.Millisecond) {
		if counts.add("ptrace", now); counts.due(now) {
			reports += len(counts.drain())
		}
	}
	if reports < 60 || reports > 70 {
		t.Errorf("an hour made %d reports, want about one a minute", reports)
	}
}

func TestEndedSandboxLeavesItsCountsAndNoDescriptor(t *testing.T) {
	r := newRig(t)
	a := r.start("a")
	a.expect("setns", 2, "EPERM")
	if notifyDescriptors() != 1 {
		t.Fatal("the descriptor is not to be seen")
	}
	a.end()
	awaitNoDescriptors(t)
	if total := r.nextReport().Count + r.nextReport().Count; total != 2 {
		t.Errorf("counted %d calls", total)
	}
	if got := r.Take("a"); !slices.Equal(got, []string{"setns"}) {
		t.Errorf("Take gave %v", got)
	}
}

func TestCallsStillFailWithoutAListener(t *testing.T) {
	r := newRig(t)
	a, b := r.start("a"), r.start("b")
	a.expect("unshare", 1, "EPERM")
	b.expect("unshare", 1, "EPERM")
	if r.Forget("a"); r.Take("a") != nil {
		t.Error("a forgotten sandbox has names")
	}
	must(0, r.Close())
	awaitNoDescriptors(t)
	for _, s := range []sandbox{a, b} {
		s.expect("unshare", 1, "ENOSYS")
		s.expect("seccomp", 1, "EPERM")
	}
}

func TestBadPeersStopNothing(t *testing.T) {
	r := newRig(t)
	if mode := must(os.Stat(r.socket)).Mode().Perm(); mode != 0o600 {
		t.Errorf("the socket's mode is %v", mode)
	}
	for _, message := range []string{"", "garbage", `{"fds":["seccompFd"],"metadata":"a"}`} {
		conn := must(net.Dial("unix", r.socket))
		defer conn.Close()
		must(io.WriteString(conn, message))
	}
	r.start("a").expect("unshare", 1, "EPERM")
}

func TestListenReplacesADeadServersSocket(t *testing.T) {
	r := newRig(t)
	r.Listener.socket.SetUnlinkOnClose(false)
	must(0, r.Close())
	r.Listener = must(Listen(r.socket, func(Violation) {}))
	r.start("a").expect("unshare", 1, "EPERM")
}
