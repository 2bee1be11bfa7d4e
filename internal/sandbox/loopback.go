package sandbox

import (
	"errors"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const dialTimeout = 5 * time.Second

// DialLoopback connects to a TCP port on the sandbox's own loopback. The sandbox gets no way out by that: it sees only a client.
func (s *Sandbox) DialLoopback(port int) (net.Conn, error) {
	namespace, err := s.openNetwork()
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	var conn net.Conn
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		own, err := os.Open("/proc/thread-self/ns/net")
		if err != nil {
			done <- err
			return
		}
		defer own.Close()
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			// A server that listens on "localhost" has either of the two.
			if conn, err = net.DialTimeout("tcp4", "127.0.0.1:"+strconv.Itoa(port), dialTimeout); errors.Is(err, unix.ECONNREFUSED) {
				conn, err = net.DialTimeout("tcp6", "[::1]:"+strconv.Itoa(port), dialTimeout)
			}
		}
		// A thread that cannot return stays locked, and so ends with this goroutine.
		if unix.Setns(int(own.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	err = <-done
	return conn, err
}

// openNetwork opens the sandbox's network namespace, which none of its processes can leave.
func (s *Sandbox) openNetwork() (*os.File, error) {
	pids, _ := s.cgroup.Processes()
	for _, pid := range pids {
		process, err := os.Open("/proc/" + strconv.Itoa(pid))
		if err != nil {
			continue
		}
		defer process.Close()
		// The pid may have been used again before its folder was opened. From then on the folder is one process's.
		if still, _ := s.cgroup.Processes(); !slices.Contains(still, pid) {
			continue
		}
		if fd, err := unix.Openat(int(process.Fd()), "ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			return os.NewFile(uintptr(fd), "net"), nil
		}
	}
	return nil, ErrUnreachable
}
