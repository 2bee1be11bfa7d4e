package agent

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// childOpenFiles is lower than the agent's own limit. The kernel adds up the descriptors that all sandboxes have in transit over sockets,
// and checks the sum against the sender's limit. With equal limits, code in one sandbox could keep every agent from reaching its fork server.
const childOpenFiles = 4096

// usualTimerSlack is the kernel's default, in nanoseconds.
const usualTimerSlack = 50_000

// process is a child of the agent, or of a fork server.
type process struct {
	pid    int
	exited chan struct{}

	once sync.Once
	code int // set before exited is closed
}

func (p *process) exit(status syscall.WaitStatus) {
	p.once.Do(func() {
		p.code = status.ExitStatus()
		if status.Signaled() {
			p.code = 128 + int(status.Signal())
		}
		close(p.exited)
	})
}

var errKilled = errors.New("it was killed")

// exitError describes the exit of a process that should have kept running.
func (p *process) exitError() error {
	if p.code == 128+int(syscall.SIGKILL) {
		return errKilled
	}
	return fmt.Errorf("it exited with code %d", p.code)
}

func (p *process) alive() bool { return !isClosed(p.exited) }

func (p *process) signal(sig syscall.Signal) {
	if p.alive() {
		_ = syscall.Kill(p.pid, sig)
	}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// reaper waits for every child and orphan, and records the exit of those that are watched.
type reaper struct {
	// reaped is signalled whenever a process has exited.
	reaped chan struct{}

	mu      sync.Mutex
	watched map[int]*process
}

func startReaper() *reaper {
	r := &reaper{reaped: make(chan struct{}, 1), watched: map[int]*process{}}
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	go func() {
		for range children {
			r.reap()
		}
	}()
	return r
}

func (r *reaper) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if pid <= 0 {
			return
		}
		r.markExited(pid, status)
	}
}

func (r *reaper) markExited(pid int, status syscall.WaitStatus) {
	r.mu.Lock()
	watched := r.watched[pid]
	delete(r.watched, pid)
	r.mu.Unlock()
	if watched != nil {
		watched.exit(status)
	}
	select {
	case r.reaped <- struct{}{}:
	default:
	}
}

// watch follows the process that start makes. The lock keeps its exit from being missed.
func (r *reaper) watch(start func() (int, error)) (*process, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pid, err := start()
	if err != nil {
		return nil, err
	}
	r.watched[pid] = &process{pid: pid, exited: make(chan struct{})}
	return r.watched[pid], nil
}

// spawn starts a program in a session of its own, with fds as its first descriptors.
func (r *reaper) spawn(path string, argv, env []string, fds []int) (*process, error) {
	return r.spawnWith(path, argv, fds, syscall.ProcAttr{Dir: "/", Env: env, Sys: &syscall.SysProcAttr{Setsid: true}})
}

func (r *reaper) spawnWith(path string, argv []string, fds []int, attributes syscall.ProcAttr) (*process, error) {
	for _, fd := range fds {
		attributes.Files = append(attributes.Files, uintptr(fd))
	}
	// A child takes its thread's timer slack, and some threads descend from one that host.CalmMonitor has slowed.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, usualTimerSlack, 0, 0, 0)
	return r.watch(func() (int, error) {
		pid, err := syscall.ForkExec(path, argv, &attributes)
		if err == nil {
			// It fails only where the limit is lower already, or the process is gone.
			_ = unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: childOpenFiles, Max: childOpenFiles}, nil)
		}
		return pid, err
	})
}

// await waits until a process's exit is reported. After endTimeout it takes the process for killed.
func (r *reaper) await(p *process) {
	select {
	case <-p.exited:
	case <-time.After(endTimeout):
		r.markExited(p.pid, syscall.WaitStatus(syscall.SIGKILL))
	}
}
