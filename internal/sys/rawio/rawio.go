// Package rawio reads and writes non-blocking descriptors without telling Go's scheduler.
//
// The scheduler starts a thread whenever a system call takes a moment, and an agent crashes if it needs one in a full pids cgroup.
// So the agent uses this package wherever any number of goroutines can be at work.
package rawio

import (
	"io"
	"syscall"
	"unsafe"
)

// Stream is a reader and a writer. The deadlines of its file or connection hold.
type Stream struct{ conn syscall.RawConn }

// Of returns the Stream of an open file or connection.
func Of(source syscall.Conn) Stream {
	conn, _ := source.SyscallConn() // It fails only for nil.
	return Stream{conn}
}

func (s Stream) Read(p []byte) (int, error) {
	count, err := transfer(s.conn.Read, syscall.SYS_READ, p)
	if count == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return count, err
}

func (s Stream) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var count int
		count, err = transfer(s.conn.Write, syscall.SYS_WRITE, p[written:])
		written += count
	}
	return written, err
}

// Offer writes as much as there is room for now.
func (s Stream) Offer(p []byte) {
	once := func(try func(fd uintptr) bool) error { return s.conn.Control(func(fd uintptr) { try(fd) }) }
	_, _ = transfer(once, syscall.SYS_WRITE, p)
}

// CloseWrite shuts a socket down for writing.
func (s Stream) CloseWrite() error {
	return s.conn.Control(func(fd uintptr) { _, _, _ = syscall.RawSyscall(syscall.SYS_SHUTDOWN, fd, syscall.SHUT_WR, 0) })
}

// transfer makes one read or write, once wait finds the descriptor ready.
func transfer(wait func(func(fd uintptr) bool) error, call uintptr, p []byte) (int, error) {
	var count uintptr
	var errno syscall.Errno
	err := wait(func(fd uintptr) bool {
		for errno = syscall.EINTR; errno == syscall.EINTR; {
			count, _, errno = syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
		}
		return errno != syscall.EAGAIN
	})
	if err != nil {
		return 0, err
	}
	if errno != 0 {
		return 0, errno
	}
	return int(count), nil
}
