package relay

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/internal/server/admission"
)

// lastWords is how long a client that does not read can hold up a server that stops.
const lastWords = 2 * time.Second

// Server answers clients, whom it does not trust.
type Server struct {
	service  api.Service
	settings *config.Config
	gate     *admission.Gate
	log      *zap.Logger
}

// NewServer offers a service.
func NewServer(service api.Service, settings *config.Config, admission *admission.Gate, log *zap.Logger) *Server {
	return &Server{service: service, settings: settings, gate: admission, log: log}
}

// visit is the server's end of one connection.
type visit struct {
	*pipe
	server  *Server
	caller  api.Caller
	running sync.WaitGroup

	mu    sync.Mutex
	over  bool
	calls map[uint32]*served
}

// Serve answers one client until it leaves or ctx ends, and closes conn. One-shots that are under way then stop, and sessions' calls go on.
func (s *Server) Serve(ctx context.Context, conn io.ReadWriteCloser, caller api.Caller) {
	defer conn.Close()
	v := &visit{pipe: newPipe(conn), server: s, caller: caller, calls: map[uint32]*served{}}
	calls, detach := context.WithCancelCause(context.WithoutCancel(ctx))
	left := make(chan struct{})
	go func() {
		defer close(left)
		if err := v.receive(calls); err != nil && !errors.Is(err, io.EOF) {
			s.log.Debug("a client's connection ended", zap.String("owner", caller.Owner), zap.Error(err))
		}
	}()
	select {
	case <-left:
	case <-ctx.Done():
	}
	detach(api.ErrDetached)
	v.mu.Lock()
	v.over = true
	v.mu.Unlock()
	defer time.AfterFunc(lastWords, func() { _ = conn.Close() }).Stop()
	v.running.Wait()
}

// Refuse tells a client why it is not served, and closes conn.
func Refuse(conn io.ReadWriteCloser, reason error) {
	defer conn.Close()
	if _, known := errors.AsType[*fault.Error](reason); !known {
		reason = fault.New(fault.Unavailable, "%v", reason)
	}
	if Greet(conn) == nil {
		(&visit{pipe: newPipe(conn)}).answer(0, nil, reason)
	}
}

func (v *visit) shakeHands() error {
	defer time.AfterFunc(greetingPatience, func() { _ = v.Close() }).Stop()
	if err := errors.Join(Greet(v.output), v.output.Flush()); err != nil {
		return err
	}
	_, size, err := v.next()
	if err != nil {
		return err
	}
	payload, err := v.payload(size, chunk)
	if err != nil {
		return err
	}
	var hello Hello
	if err = unreadable(decoding.Unmarshal(payload, &hello)); err == nil {
		err = v.server.settings.CheckSame(hello.Settings)
	}
	v.caller.Admin = hello.Admin && v.caller.Owner == api.RootOwner
	v.answer(0, &welcome{v.server.settings.Limits}, err)
	return err
}

func (v *visit) receive(ctx context.Context) error {
	if err := v.shakeHands(); err != nil {
		return err
	}
	go v.announceStop(ctx)
	for {
		f, size, err := v.next()
		switch {
		case err != nil:
		case f.kind == kindCall:
			err = v.admit(ctx, f, size)
		default:
			if f.payload, err = v.payload(size, chunk); err == nil {
				v.pass(f)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (v *visit) announceStop(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-v.server.gate.Closing():
		v.mu.Lock()
		for _, c := range v.calls {
			if c.endless {
				c.cancel(api.ErrDetached)
			}
		}
		v.mu.Unlock()
		_ = v.write(frame{kind: kindStopping})
	}
}

// pass gives a frame to the call that it is about.
func (v *visit) pass(f frame) {
	v.mu.Lock()
	c := v.calls[f.call]
	v.mu.Unlock()
	switch {
	case c == nil:
	case f.kind == kindCancel:
		c.cancel(context.Canceled)
	case f.kind == kindDetach:
		c.cancel(api.ErrDetached)
	case f.kind == kindInput && c.inputs[f.stream] != nil:
		offer(c.inputs[f.stream], f.payload)
	}
}

// admit reads a call only if its owner has room for it, and returns once it has its place in line.
func (v *visit) admit(ctx context.Context, f frame, size int) error {
	leave, err := v.server.gate.Enter(v.caller.Owner, int64(size))
	if err != nil {
		if errors.Is(err, admission.ErrClosed) {
			_ = v.write(frame{kind: kindStopping, call: f.call})
		} else {
			v.answer(f.call, nil, err)
		}
		_, err = v.input.Discard(size)
		return err
	}
	if f.payload, err = v.payload(size, maxCall(v.server.settings.Limits)); err != nil {
		leave()
		return err
	}
	c, err := v.prepare(ctx, f)
	if err != nil {
		leave()
		v.answer(f.call, nil, err)
		return nil
	}
	v.mu.Lock()
	if v.over || v.calls[f.call] != nil {
		v.mu.Unlock()
		c.cancel(nil)
		leave()
		return io.ErrClosedPipe
	}
	v.calls[f.call] = c
	v.running.Add(1)
	v.mu.Unlock()
	pending := v.server.service.Submit(c.ctx, c.caller, c.request.Interface())
	go func() {
		defer v.running.Done()
		defer leave()
		result, err := c.run(pending)
		v.mu.Lock()
		delete(v.calls, c.id)
		v.mu.Unlock()
		v.answer(c.id, result, err)
	}()
	return nil
}

func (v *visit) answer(id uint32, result any, err error) {
	var refusal *fault.Error
	if err != nil && !errors.As(err, &refusal) {
		refusal = &fault.Error{Code: fault.Unavailable,
			Message: "the server is stopping, or the call was cancelled; a session's code goes on unless cancelled, and a call with no code waits for it"}
	}
	payload, err := encodePair(refusal, result)
	if err == nil {
		err = v.write(frame{kind: kindResult, call: id, payload: payload})
	}
	if err != nil {
		_ = v.Close()
	}
}
