package ctr

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/sys/lock"
	"ctrbox/internal/sys/mounts"
	"ctrbox/internal/sys/programs"
	"ctrbox/internal/sys/sockets"
)

const (
	daemonStartTimeout = 30 * time.Second
	maxDaemonLog       = 8 << 20
)

// daemonConfig turns off what ctrbox never uses, so that the daemon starts quickly and touches nothing else.
const daemonConfig = `version = 2
root = %q
state = %q
disabled_plugins = [
  "io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.internal.v1.restart",
  "io.containerd.monitor.container.v1.restart", "io.containerd.nri.v1.nri",
]
# Without this, a daemon that cannot open its database would take the socket and serve nothing.
required_plugins = ["io.containerd.metadata.v1.bolt"]
[grpc]
address = %q
[debug]
level = "warn"
[timeouts]
# A second daemon on one folder gives up, and does not wait for the first one's database for ever.
"io.containerd.timeout.bolt.open" = "5s"
`

// daemon is the containerd that ctrbox starts for itself. It outlives the process that starts it.
type daemon struct{ stateDir, runDir string }

func (d *daemon) root() string    { return filepath.Join(d.stateDir, "containerd") }
func (d *daemon) socket() string  { return filepath.Join(d.runDir, "containerd.sock") }
func (d *daemon) logFile() string { return filepath.Join(d.stateDir, "containerd.log") }

// used reports whether this state folder keeps its sessions and images in a private daemon.
func (d *daemon) used() bool {
	_, err := os.Stat(d.root())
	return err == nil
}

// ensure starts the daemon unless it runs. The lock makes servers that start together share one.
func (d *daemon) ensure(ctx context.Context) error {
	if isListening(d.socket()) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, daemonStartTimeout)
	defer cancel()
	unlock, err := lock.File(filepath.Join(d.stateDir, "locks")).Lock(ctx, "containerd")
	if err != nil {
		return d.failed(err)
	}
	defer unlock()
	if isListening(d.socket()) {
		return nil
	}
	child, exited, err := d.start()
	if err != nil {
		return err
	}
	for !isListening(d.socket()) {
		select {
		case err := <-exited:
			// Another daemon, whose starter was killed, may have been on its way up.
			if isListening(d.socket()) {
				return nil
			}
			return d.failed(err)
		case <-ctx.Done():
			return d.failed(ctx.Err())
		case <-time.After(5 * time.Millisecond):
		}
	}
	if pid, err := d.listener(); err == nil && pid != child.Pid {
		_ = child.Kill() // That other daemon has won, and this one waits for its database.
	}
	return nil
}

// listener returns the pid of the process that listens on the socket.
func (d *daemon) listener() (int, error) {
	conn, err := net.Dial("unix", d.socket())
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	peer, err := sockets.Peer(conn)
	if err != nil {
		return 0, err
	}
	if peer.Pid <= 0 {
		return 0, errors.New("containerd runs in another pid namespace")
	}
	return int(peer.Pid), nil
}

func (d *daemon) failed(cause error) error {
	return fault.Wrap(cause, fault.Unavailable, "ctrbox's own containerd did not start (%v); the reason is in %s", cause, d.logFile())
}

func (d *daemon) start() (*os.Process, <-chan error, error) {
	binary, err := programs.Find("containerd")
	if err != nil {
		return nil, nil, fault.Wrap(err, fault.Unavailable,
			"no containerd runs here, and none lies beside ctrbox or in PATH; run `make` in ctrbox's checkout, or install containerd")
	}
	if _, err := programs.Find("runc"); err != nil {
		return nil, nil, fault.Wrap(err, fault.Unavailable, "runc is not installed; install it (apt-get install runc)")
	}
	// containerd hides a task's folder before it deletes it, and never returns to one that it was killed over.
	bundles := filepath.Join(d.runDir, "containerd", "io.containerd.runtime.v2.task")
	hidden, _ := fs.Glob(os.DirFS(bundles), "*/.*")
	for _, name := range hidden {
		_ = mounts.RemoveTree(filepath.Join(bundles, name))
	}
	config := filepath.Join(d.runDir, "containerd.toml")
	if err := os.WriteFile(config, fmt.Appendf(nil, daemonConfig, d.root(), filepath.Join(d.runDir, "containerd"), d.socket()), 0o600); err != nil {
		return nil, nil, d.failed(err)
	}
	if info, err := os.Stat(d.logFile()); err == nil && info.Size() > maxDaemonLog {
		_ = os.Rename(d.logFile(), d.logFile()+".1")
	}
	log, err := os.OpenFile(d.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, nil, d.failed(err)
	}
	defer log.Close()

	command := exec.Command(binary, "--config", config)
	command.Dir, command.Stdout, command.Stderr = "/", log, log
	command.Env = []string{"PATH=" + filepath.Dir(binary) + ":" + programs.SearchPath()}
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := command.Start(); err != nil {
		return nil, nil, d.failed(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- errors.Join(errors.New("it exited"), command.Wait()) }()
	return command.Process, exited, nil
}

// stop ends the process that listens on the socket, and waits until it is gone.
func (d *daemon) stop(ctx context.Context) error {
	if !isListening(d.socket()) {
		return nil
	}
	pid, err := d.listener()
	if err != nil {
		return err
	}
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
		return err
	}
	for isListening(d.socket()) || holdsFiles(pid) {
		if !retry.Sleep(ctx, 10*time.Millisecond) {
			return errors.Join(ctx.Err(), syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	return nil
}

// holdsFiles is false for a process that is gone, and for one that nobody has reaped yet.
func holdsFiles(pid int) bool {
	open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	return len(open) > 0
}
