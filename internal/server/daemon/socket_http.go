package daemon

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/server/admission"
)

// socketHTTP serves MCP over HTTP to the clients of the unix socket that ask for it. The relay's own protocol needs the same build
// at both ends, which a program that was compiled with package client does not have. It is the net.Listener of its own server.
type socketHTTP struct {
	server *http.Server
	conns  chan net.Conn
	closed chan struct{}
	close  func()
}

type callerKey struct{}

func newSocketHTTP(calls context.Context, mcp MCP, gate *admission.Gate, timeout time.Duration) *socketHTTP {
	s := &socketHTTP{conns: make(chan net.Conn), closed: make(chan struct{})}
	s.close = sync.OnceFunc(func() { close(s.closed) })
	s.server = boundedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mcp.ServeHTTP(calls, w, r, r.Context().Value(callerKey{}).(api.Caller), gate)
	}), timeout)
	s.server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, callerKey{}, conn.(*callerConn).caller)
	}
	return s
}

// callerConn is a connection of which some input has been read already.
type callerConn struct {
	net.Conn
	input  io.Reader
	caller api.Caller
	ended  func()
}

func (c *callerConn) Read(p []byte) (int, error) { return c.input.Read(p) }

func (c *callerConn) Close() error {
	c.ended()
	return c.Conn.Close()
}

// serve returns when the connection has ended.
func (s *socketHTTP) serve(conn net.Conn, input io.Reader, caller api.Caller) {
	ended := make(chan struct{})
	select {
	case s.conns <- &callerConn{conn, input, caller, sync.OnceFunc(func() { close(ended) })}:
		<-ended
	case <-s.closed:
	}
}

func (s *socketHTTP) Accept() (net.Conn, error) {
	select {
	case conn := <-s.conns:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *socketHTTP) Close() error { s.close(); return nil }

func (*socketHTTP) Addr() net.Addr { return &net.UnixAddr{Net: "unix"} }
