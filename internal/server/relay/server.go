package relay

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/internal/server/admission"
)

// finalReplyTimeout is how long a stopping server waits for a client to read its last replies.
const finalReplyTimeout = 2 * time.Second

// Server answers clients, whom it does not trust.
type Server struct {
	service  api.Service
	settings *config.Config
	gate     *admission.Gate
	log      *zap.Logger
}

// NewServer returns a server that passes its clients' calls to the service.
func NewServer(service api.Service, settings *config.Config, gate *admission.Gate, log *zap.Logger) *Server {
	return &Server{service: service, settings: settings, gate: gate, log: log}
}

// serverConn is the server's end of one connection.
type serverConn struct {
	*framer
	server  *Server
	caller  api.Caller
	backlog *admission.Backlog
	running sync.WaitGroup
	greeted bool
	// replica is this server's name where the client is another replica, and else empty.
	replica string

	mu    sync.Mutex
	over  bool
	calls map[uint32]*serverCall
}

// Serve answers one client until it leaves or ctx ends, and closes stream. One-shots that are under way then stop, and sessions' calls go on.
func (s *Server) Serve(ctx context.Context, stream io.ReadWriteCloser, caller api.Caller) {
	s.ServeOr(ctx, stream, caller, nil)
}

// ServeOr is Serve, but if the client answers the greeting with a POST of HTTP, it calls serveHTTP with that input.
func (s *Server) ServeOr(ctx context.Context, stream io.ReadWriteCloser, caller api.Caller, serveHTTP func(io.Reader)) {
	s.serve(ctx, &serverConn{framer: newFramer(stream), caller: caller}, serveHTTP)
}

// ServeReplica is Serve for another replica, which the caller has authenticated. Its hello says whose calls it brings. name is this replica's.
func (s *Server) ServeReplica(ctx context.Context, stream io.ReadWriteCloser, name string) {
	s.serve(ctx, &serverConn{framer: newFramer(stream), replica: name}, nil)
}

func (s *Server) serve(ctx context.Context, conn *serverConn, serveHTTP func(io.Reader)) {
	defer conn.Close()
	conn.server, conn.calls = s, map[uint32]*serverCall{}
	if serveHTTP != nil && conn.speaksHTTP(ctx) {
		serveHTTP(conn.input)
		return
	}
	calls, detach := context.WithCancelCause(context.WithoutCancel(ctx))
	left := make(chan struct{})
	go func() {
		defer close(left)
		if err := conn.receive(calls); err != nil && !errors.Is(err, io.EOF) {
			s.log.Debug("a client's connection ended", zap.String("owner", conn.caller.Owner), zap.Error(err))
		}
	}()
	select {
	case <-left:
	case <-ctx.Done():
	}
	detach(api.ErrDetached)
	conn.mu.Lock()
	conn.over = true
	conn.mu.Unlock()
	defer time.AfterFunc(finalReplyTimeout, func() { _ = conn.Close() }).Stop()
	conn.running.Wait()
}

// Refuse tells a client why it is not served, and closes stream.
func Refuse(stream io.ReadWriteCloser, reason error) {
	defer stream.Close()
	if !fault.Known(reason) {
		reason = fault.New(fault.Unavailable, "%v", reason)
	}
	if Greet(stream) == nil {
		_ = newFramer(stream).write(frame{kind: kindResult, payload: encodeResult(nil, reason)})
	}
}

// speaksHTTP waits for the client's first byte. No frame begins with a P.
func (conn *serverConn) speaksHTTP(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.greet()
	first, _ := conn.input.Peek(1)
	return string(first) == "P"
}

func (conn *serverConn) greet() error {
	if conn.greeted {
		return nil
	}
	conn.greeted = true
	return errors.Join(Greet(conn.output), conn.output.Flush())
}

func (conn *serverConn) handshake() error {
	defer time.AfterFunc(greetingTimeout, func() { _ = conn.Close() }).Stop()
	if err := conn.greet(); err != nil {
		return err
	}
	_, size, err := conn.next()
	if err != nil {
		return err
	}
	payload, err := conn.payload(size, maxChunk)
	if err != nil {
		return err
	}
	var hello Hello
	if err = decodeFault(decoding.Unmarshal(payload, &hello)); err == nil {
		err = conn.server.settings.CheckSame(hello.Settings)
	}
	switch whose := hello.Forwarded; {
	case conn.replica == "":
	case whose != nil && whose.To == conn.replica:
		conn.caller = api.Caller{Owner: whose.Owner, User: whose.User}
	default:
		// A new pod can get the address that another had.
		err = fault.New(fault.Unavailable, "this is the replica %s", conn.replica)
	}
	conn.caller.Admin = hello.Admin && conn.caller.Owner == api.RootOwner
	conn.backlog = conn.server.gate.NewBacklog(conn.caller.Owner)
	conn.answer(0, &welcome{conn.server.settings.Limits, conn.server.settings.Languages}, err)
	return err
}

func (conn *serverConn) receive(ctx context.Context) error {
	if err := conn.handshake(); err != nil {
		return err
	}
	go conn.announceStop(ctx)
	for {
		f, size, err := conn.next()
		switch {
		case err != nil:
		case f.kind == kindCall:
			err = conn.admit(ctx, f, size)
		case f.kind == kindPing && size == 0:
			err = conn.write(frame{kind: kindPong})
		default:
			if f.payload, err = conn.payload(size, maxChunk); err == nil {
				conn.routeToCall(f)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (conn *serverConn) announceStop(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-conn.server.gate.Closing():
		conn.mu.Lock()
		for _, c := range conn.calls {
			if c.endless {
				c.cancel(api.ErrDetached)
			}
		}
		conn.mu.Unlock()
		_ = conn.write(frame{kind: kindStopping})
	}
}

// routeToCall hands a frame to the call that it names.
func (conn *serverConn) routeToCall(f frame) {
	conn.mu.Lock()
	c := conn.calls[f.call]
	conn.mu.Unlock()
	switch {
	case c == nil:
	case f.kind == kindCancel:
		c.cancel(context.Canceled)
	case f.kind == kindDetach:
		c.cancel(api.ErrDetached)
	case f.kind == kindInput && c.inputs[f.stream] != nil:
		trySend(c.inputs[f.stream], f.payload)
	}
}

// admit reads a call only if its owner has room for it, and returns once it has its place in line.
func (conn *serverConn) admit(ctx context.Context, f frame, size int) error {
	leave, err := conn.server.gate.Enter(conn.caller.Owner, int64(size))
	if err != nil {
		if errors.Is(err, admission.ErrClosed) {
			_ = conn.write(frame{kind: kindStopping, call: f.call})
		} else {
			conn.answer(f.call, nil, err)
		}
		_, err = conn.input.Discard(size)
		return err
	}
	if f.payload, err = conn.payload(size, maxCall(conn.server.settings.Limits)); err != nil {
		leave()
		return err
	}
	c, err := conn.prepare(ctx, f)
	if err != nil {
		leave()
		conn.answer(f.call, nil, err)
		return nil
	}
	conn.mu.Lock()
	if conn.over || conn.calls[f.call] != nil {
		conn.mu.Unlock()
		c.cancel(nil)
		leave()
		return io.ErrClosedPipe
	}
	conn.calls[f.call] = c
	conn.running.Add(1)
	conn.mu.Unlock()
	pending := conn.server.service.Submit(c.ctx, c.caller, c.request.Interface())
	go func() {
		defer conn.running.Done()
		defer leave()
		result, err := c.run(pending)
		conn.mu.Lock()
		delete(conn.calls, c.id)
		conn.mu.Unlock()
		conn.answer(c.id, result, err)
	}()
	return nil
}

// answer waits until the client has taken the result, or sends an error in its place if too many others are waiting.
func (conn *serverConn) answer(id uint32, result any, err error) {
	payload := encodeResult(result, err)
	if err := conn.backlog.CheckRoom(len(payload)); err != nil {
		payload = encodeResult(nil, err)
	}
	conn.backlog.Add(len(payload))
	defer conn.backlog.Add(-len(payload))
	if conn.write(frame{kind: kindResult, call: id, payload: payload}) != nil {
		_ = conn.Close()
	}
}

func encodeResult(result any, err error) []byte {
	var refusal *wireFault
	if err != nil {
		known, ok := errors.AsType[*fault.Error](err)
		if !ok {
			errors.As(admission.ErrCutOff, &known)
		}
		refusal = &wireFault{known.Code, known.Message, 1 + slices.IndexFunc(causes, func(cause error) bool { return errors.Is(err, cause) })}
	}
	payload, err := encodePair(refusal, result)
	if err != nil {
		return encodeResult(nil, fault.New(fault.Unavailable, "the call ran, but its result cannot be sent (%v); report this as a bug", err))
	}
	return payload
}
