// Package ports listens on the host's loopback for a port of a sandbox, and lets in only the users who may reach it.
package ports

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"time"

	"ctrbox/internal/async/retry"
	"ctrbox/internal/guest/forward"
)

// maxConnections bounds those of one port. More wait in the kernel.
const maxConnections = 256

// Exposure is a sandbox's port that is published. Its JSON is part of a session's record.
type Exposure struct {
	Port int `json:"port"`
	// HostPort is 0 until a server has chosen it.
	HostPort int `json:"hostPort"`
	// Users are the uids that may connect, beside root.
	Users []uint32 `json:"users,omitempty"`
}

// URL is the port's address on the host.
func (e Exposure) URL() string { return "http://" + address(e.HostPort) }

// Admits reports whether a user may connect.
func (e Exposure) Admits(uid uint32) bool { return uid == 0 || slices.Contains(e.Users, uid) }

func address(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// Listener must be closed.
type Listener struct {
	Port   int
	end    context.CancelFunc
	socket net.Listener
}

// Listen takes a port of the host's, or with 0 a random high one. It joins each client to what connect returns for the client's uid.
func Listen(port int, connect func(ctx context.Context, uid uint32) (net.Conn, error)) (*Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	socket, err := config.Listen(context.Background(), "tcp4", address(port))
	if err != nil {
		return nil, err
	}
	life, end := context.WithCancel(context.Background())
	l := &Listener{Port: socket.Addr().(*net.TCPAddr).Port, end: end, socket: socket}
	go func() {
		for slots := make(chan struct{}, maxConnections); life.Err() == nil; {
			client, err := socket.Accept()
			if err != nil {
				retry.Sleep(life, 50*time.Millisecond) // Out of descriptors, until a connection ends.
				continue
			}
			slots <- struct{}{}
			go func() {
				pass(life, client, connect)
				<-slots
			}()
		}
	}()
	return l, nil
}

func pass(ctx context.Context, client net.Conn, connect func(context.Context, uint32) (net.Conn, error)) {
	defer client.Close()
	uid, err := clientUID(client)
	if err != nil {
		return
	}
	server, err := connect(ctx, uid)
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { _ = errors.Join(client.Close(), server.Close()) })()
	forward.Join(client, server)
}

// Close ends every connection. It does nothing on a nil Listener.
func (l *Listener) Close() {
	if l != nil {
		l.end()
		_ = l.socket.Close()
	}
}
