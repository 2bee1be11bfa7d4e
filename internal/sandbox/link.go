package sandbox

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"ctrbox/internal/fault"
	"ctrbox/internal/unixsock"
	"ctrbox/internal/wire"
)

// linger is how long a connection waits for its next request, at the least. Another server may remove
// the sandbox meanwhile, so no connection is kept for good.
const linger = 2 * time.Second

// link is a connection to an agent.
type link struct {
	socket *net.UnixConn
	conn   *wire.Conn
	reused bool
	// stale marks an idle link for the next round of closing.
	stale bool
}

// idleLinks holds one connection to each sandbox that is in steady use.
type idleLinks struct {
	mu      sync.Mutex
	links   map[string]*link
	closing bool // whether a round is due
}

func (i *idleLinks) take(id string) *link {
	i.mu.Lock()
	defer i.mu.Unlock()
	l := i.links[id]
	delete(i.links, id)
	return l
}

func (i *idleLinks) put(id string, l *link) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if other := i.links[id]; other != nil {
		_ = other.socket.Close()
	}
	i.links[id], l.reused, l.stale = l, true, false
	if !i.closing {
		i.closing = true
		time.AfterFunc(linger, i.closeStale)
	}
}

func (i *idleLinks) closeStale() {
	i.mu.Lock()
	defer i.mu.Unlock()
	for id, l := range i.links {
		if l.stale {
			_ = l.socket.Close()
			delete(i.links, id)
		}
		l.stale = true
	}
	if i.closing = len(i.links) > 0; i.closing {
		time.AfterFunc(linger, i.closeStale)
	}
}

func (s *Sandbox) connect() (*link, error) {
	if l := s.factory.idle.take(s.ID); l != nil {
		return l, nil
	}
	socket, err := unixsock.Dial(s.agentSocket())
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
	if l := s.factory.idle.take(s.ID); l != nil {
		_ = l.socket.Close()
	}
	s.cutLifeline()
}
