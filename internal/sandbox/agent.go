package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sys/sockets"
)

const (
	// replyTimeout bounds a request that runs no user code.
	replyTimeout    = 8 * time.Second
	maxFaultMessage = 2048
)

var (
	// ErrLost means that the agent died, fell silent or broke the protocol. The sandbox must be closed.
	ErrLost = errors.New("the sandbox is lost")
	// ErrUnreachable is an ErrLost that came before the agent did anything, so that the request can be repeated elsewhere.
	ErrUnreachable = fmt.Errorf("%w before the request", ErrLost)
)

// agentFaults are the classes of fault that an agent may report.
var agentFaults = []fault.Code{fault.InvalidArgument, fault.NotFound, fault.AlreadyExists, fault.Busy, fault.TooLarge, fault.Blocked, fault.Unavailable}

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

// exchange is one request with its bodies, and where streamed output goes.
type exchange struct {
	request        wire.Request
	bodies         [][]byte
	stream         io.Reader // a last body, sent as it is read
	stdout, stderr io.Writer
}

func (s *Sandbox) ask(ctx context.Context, request wire.Request, limit time.Duration) (wire.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return s.converse(ctx, exchange{request: request})
}

// converse runs an exchange. A ctx that runs out means ErrLost; one that is cancelled gives its own error.
func (s *Sandbox) converse(ctx context.Context, e exchange) (wire.Reply, error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return wire.Reply{}, ctx.Err()
	}
	l, err := s.connect()
	if err != nil {
		return wire.Reply{}, err
	}
	e.request.Again = e.stream == nil
	stopWatching := abortWith(ctx, l.socket)
	reply, err := l.exchange(e)
	if stopWatching() && e.request.Again && reply.Again {
		s.factory.idle.Put(s.ID, l)
	} else {
		_ = l.Close()
	}
	if errors.Is(err, ErrLost) && errors.Is(ctx.Err(), context.Canceled) {
		return reply, ctx.Err()
	}
	return reply, err
}

func (l *link) exchange(e exchange) (_ wire.Reply, err error) {
	conn := l.conn
	e.request.Version = wire.Version
	// A write fails if the agent refuses early. Its reply, read below, then says why.
	if err = conn.Queue(e.request); errors.Is(err, wire.ErrProtocol) {
		return wire.Reply{}, fault.New(fault.TooLarge,
			"there are too many files and variables, or their names take more than %d MiB; send fewer", wire.MaxFrame>>20)
	}
	for _, body := range e.bodies {
		if err == nil {
			err = conn.QueueBody(body)
		}
	}
	if err == nil {
		err = conn.Flush()
	}
	if err == nil && e.stream != nil {
		go func() {
			if conn.StreamBody(e.stream) != nil {
				_ = l.socket.CloseWrite()
			}
		}()
	}
	reply, unanswered := receive(conn, e.stdout, e.stderr)
	// The agent died while the connection was idle, so it never had the request.
	if l.reused && errors.Is(err, syscall.EPIPE) && errors.Is(unanswered, ErrLost) {
		return reply, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return reply, unanswered
}

func receive(conn *wire.Conn, stdout, stderr io.Writer) (wire.Reply, error) {
	var reply wire.Reply
	if err := conn.Receive(&reply, stdout, stderr); err != nil {
		var consumer *consumerError
		if errors.As(err, &consumer) {
			return wire.Reply{}, consumer.error
		}
		return wire.Reply{}, fmt.Errorf("%w: %w", ErrLost, err)
	}
	if reply.Version != wire.Version {
		return wire.Reply{}, fmt.Errorf("%w: its agent speaks version %d, not %d", ErrUnreachable, reply.Version, wire.Version)
	}
	if reply.Fault == nil {
		return reply, nil
	}
	if !slices.Contains(agentFaults, reply.Fault.Code) {
		return wire.Reply{}, fmt.Errorf("%w: an unknown fault", ErrLost)
	}
	return wire.Reply{}, fault.New(reply.Fault.Code, "%s", clip(reply.Fault.Message, maxFaultMessage))
}

// consumer marks a writer's failure as the caller's, so that a closed pipe does not cost the sandbox.
type consumer struct{ io.Writer }

type consumerError struct{ error }

func (c consumer) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	if err != nil {
		return n, &consumerError{err}
	}
	return n, nil
}

// abortWith fails conn's reads and writes once ctx ends, until the returned function is called.
func abortWith(ctx context.Context, conn net.Conn) func() bool {
	return context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
}

func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
