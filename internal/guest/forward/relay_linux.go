package forward

import (
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

const (
	// maxRelayed leaves the agent descriptors and memory of its own. More connections wait in the kernel.
	maxRelayed = 256
	// redialTimeout is how long a connection waits for another server to take over from one that has gone.
	redialTimeout = 5 * time.Second
)

// Relay passes each connection on to the proxy's socket. It dials anew for each one, so the socket may come later, or be replaced by another server's.
//
// A session's agent crashes if it needs a new thread in a full pids cgroup, and Go starts one whenever a system call takes a moment.
// So a Relay reads and writes with raw system calls, and makes all others one at a time.
type Relay struct {
	socketPath   string
	slots        chan struct{}
	listeners    int
	blockingCall sync.Mutex
}

// NewRelay returns a relay to the proxy's socket.
func NewRelay(socketPath string) *Relay {
	return &Relay{socketPath: socketPath, slots: make(chan struct{}, maxRelayed)}
}

// Threads is the most threads that the relay can use at once.
func (r *Relay) Threads() int { return r.listeners + 1 }

// Listen serves for ever, and returns the port for the proxy variables. Each of loopback is a HOST:PORT on the
// host's loopback. Some clients bypass a proxy for those, so the relay also listens on each of them that is free.
func (r *Relay) Listen(loopback []string) (int, error) {
	for _, target := range loopback {
		if listener, err := net.Listen("tcp", strings.Replace(target, "localhost:", "127.0.0.1:", 1)); err == nil {
			r.serve(listener, target)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	r.serve(listener, "")
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// serve relays a listener's connections. With a target, it first asks the proxy to connect there, for clients that know of no proxy.
func (r *Relay) serve(listener net.Listener, target string) {
	r.listeners++
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				time.Sleep(50 * time.Millisecond) // Out of descriptors, until a connection ends.
				continue
			}
			r.slots <- struct{}{}
			go func() {
				r.pass(r.raw(client), target)
				<-r.slots
			}()
		}
	}()
}

func (r *Relay) pass(client net.Conn, target string) {
	defer client.Close()
	for deadline := time.Now().Add(redialTimeout); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		r.blockingCall.Lock()
		dialled, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: r.socketPath, Net: "unix"})
		r.blockingCall.Unlock()
		if err != nil {
			continue
		}
		proxy := r.raw(dialled)
		if target == "" || connect(proxy, target) {
			Join(client, proxy)
		}
		_ = proxy.Close()
		return
	}
}

type rawConn struct {
	net.Conn
	socket       syscall.RawConn
	blockingCall *sync.Mutex
}

func (r *Relay) raw(conn net.Conn) net.Conn {
	socket, _ := conn.(syscall.Conn).SyscallConn() // It fails only for a nil connection.
	return rawConn{conn, socket, &r.blockingCall}
}

// transfer makes one read or write, once wait finds the socket ready.
func transfer(wait func(func(fd uintptr) bool) error, call uintptr, p []byte) (int, error) {
	var count uintptr
	var errno syscall.Errno
	err := wait(func(fd uintptr) bool {
		count, _, errno = syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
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

func (c rawConn) Read(p []byte) (int, error) {
	count, err := transfer(c.socket.Read, syscall.SYS_READ, p)
	if count == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return count, err
}

func (c rawConn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var count int
		count, err = transfer(c.socket.Write, syscall.SYS_WRITE, p[written:])
		written += count
	}
	return written, err
}

func (c rawConn) CloseWrite() error {
	return c.socket.Control(func(fd uintptr) { _, _, _ = syscall.RawSyscall(syscall.SYS_SHUTDOWN, fd, syscall.SHUT_WR, 0) })
}

func (c rawConn) Close() error {
	c.blockingCall.Lock()
	defer c.blockingCall.Unlock()
	return c.Conn.Close()
}
