package forward

import (
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"ctrbox/internal/sys/rawio"
)

const (
	// maxRelayed leaves the agent descriptors and memory of its own. More connections wait in the kernel.
	maxRelayed = 256
	// redialTimeout is how long a connection waits for another server to take over from one that has gone.
	redialTimeout = 5 * time.Second
)

// Relay passes each connection on to the proxy's socket. It dials anew for each one, so the socket may come later, or be replaced by another server's.
//
// It needs few threads: it reads and writes with package rawio, and makes all other system calls one at a time.
type Relay struct {
	socketPath   string
	slots        chan struct{}
	ports        []int
	blockingCall sync.Mutex
}

// NewRelay returns a relay to the proxy's socket.
func NewRelay(socketPath string) *Relay {
	return &Relay{socketPath: socketPath, slots: make(chan struct{}, maxRelayed)}
}

// Threads is the most threads that the relay can use at once.
func (r *Relay) Threads() int { return len(r.ports) + 1 }

// Ports lists those on which it listens.
func (r *Relay) Ports() []int { return r.ports }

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
	r.ports = append(r.ports, listener.Addr().(*net.TCPAddr).Port)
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

func (r *Relay) pass(client io.ReadWriteCloser, target string) {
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
	rawio.Stream
	conn         net.Conn
	blockingCall *sync.Mutex
}

func (r *Relay) raw(conn net.Conn) io.ReadWriteCloser {
	return rawConn{rawio.Of(conn.(syscall.Conn)), conn, &r.blockingCall}
}

func (c rawConn) Close() error {
	c.blockingCall.Lock()
	defer c.blockingCall.Unlock()
	return c.conn.Close()
}
