package sandbox

import (
	"errors"
	"fmt"
	"net"
	"syscall"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sys/sockets"
)

// link is a connection to an agent.
type link struct {
	socket *net.UnixConn
	conn   *wire.Conn
	reused bool
}

func (l *link) Close() error { return l.socket.Close() }

func (s *Sandbox) connect() (*link, error) {
	if l, found := s.factory.idle.Take(s.ID); found {
		l.reused = true
		return l, nil
	}
	socket, err := sockets.Dial(s.agentSocket())
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		// The sandbox is sound, and must not pay for this.
		return nil, fault.Wrap(err, fault.Busy, "the server has too many open files; repeat the call, and if this lasts, raise its limit (ulimit -n)")
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return &link{socket: socket, conn: wire.NewConn(socket)}, nil
}

// cutLifeline lets an agent know that this server no longer holds it.
func (s *Sandbox) cutLifeline() {
	if s.lifeline != nil {
		_ = s.lifeline.Close()
	}
}

func (s *Sandbox) disconnect() {
	s.factory.idle.Drop(s.ID)
	s.cutLifeline()
}
