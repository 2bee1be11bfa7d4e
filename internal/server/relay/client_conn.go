package relay

import (
	"context"
	"errors"
	"io"
	"math"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/runtimes"
)

const (
	// cancelTimeout is how long a cancelled call waits to hear that its code has stopped.
	cancelTimeout = 3 * time.Second
	// After this many seconds of silence, a replica pings another, and then gives it up.
	pingAfter, giveUpAfter = 2, 10
)

var (
	errNotStarted = errors.New("the server did not take the call")
	errServerGone = fault.New(fault.Unavailable,
		"the server went away during the call, so its outcome is unknown; a session's code goes on, and a call with no code waits for it")
)

// clientConn is a client's end of one connection.
type clientConn struct {
	*framer
	limits config.Limits
	// forwarding is set in a replica.
	forwarding bool
	// retired is set once new calls need another connection.
	retired atomic.Bool
	endedAt atomic.Pointer[time.Time]
	// silence is the seconds spent waiting for the next frame. It is negative while a caller is slow to take the last one.
	silence atomic.Int32

	mu       sync.Mutex
	lastCall uint32
	calls    map[uint32]*clientCall
}

// clientCall is a call that waits for its result.
type clientCall struct {
	progress func(string)
	streams  []reflect.Value
	// Each of these takes one value. broken is the failure of one of the caller's own streams.
	answered chan frame
	broken   chan error

	// delivering is held while a frame is passed to the caller, and guards over.
	delivering sync.Mutex
	over       bool
}

func openConn(stream io.ReadWriteCloser, hello Hello) (*clientConn, error) {
	conn := &clientConn{framer: newFramer(stream), calls: map[uint32]*clientCall{}, forwarding: hello.Forwarded != nil}
	if err := AwaitGreeting(conn.input); err != nil && (!conn.forwarding || !errors.As(err, new(MismatchError))) {
		return nil, err
	}
	payload, err := encoding.Marshal(hello)
	if err != nil {
		return nil, err
	}
	// A server that refuses at once has closed its end, and its answer says why.
	_ = conn.write(frame{kind: kindCall, payload: payload})
	f, err := conn.read()
	if err != nil {
		return nil, err
	}
	accepted, err := decodeResult[welcome](f.payload)
	if err != nil {
		return nil, err
	}
	conn.limits = accepted.Limits
	if conn.forwarding {
		go conn.endIfSilent()
	} else {
		_ = runtimes.Define(accepted.Languages) // The server has checked them.
	}
	go conn.receive()
	return conn, nil
}

// endedWithin reports that the server is still stopping, or has just gone.
func (conn *clientConn) endedWithin(span time.Duration) bool {
	ended := conn.endedAt.Load()
	return ended == nil || time.Since(*ended) < span
}

// endIfSilent notices a replica that hangs, which TCP cannot: its kernel still answers. It counts ticks, so that a pause of this process adds only one.
func (conn *clientConn) endIfSilent() {
	for range time.Tick(time.Second) {
		switch seconds := conn.silence.Add(1); {
		case seconds == giveUpAfter || conn.endedAt.Load() != nil:
			_ = conn.Close()
			return
		case seconds == pingAfter:
			go func() { _ = conn.write(frame{kind: kindPing}) }()
		}
	}
}

func (conn *clientConn) read() (frame, error) {
	conn.silence.Store(0)
	defer conn.silence.Store(math.MinInt32)
	f, size, err := conn.next()
	if err == nil {
		f.payload, err = conn.payload(size, math.MaxInt32)
	}
	return f, err
}

func (conn *clientConn) receive() {
	for f, err := conn.read(); err == nil; f, err = conn.read() {
		if f.kind == kindStopping {
			conn.retired.Store(true)
		}
		conn.mu.Lock()
		p := conn.calls[f.call]
		conn.mu.Unlock()
		if p != nil {
			conn.deliver(p, f)
		}
	}
	conn.endedAt.Store(new(time.Now()))
	conn.mu.Lock()
	conn.retired.Store(true)
	for _, p := range conn.calls {
		close(p.answered)
	}
	conn.mu.Unlock()
	_ = conn.Close()
}

func (conn *clientConn) deliver(p *clientCall, f frame) {
	p.delivering.Lock()
	defer p.delivering.Unlock()
	if p.over {
		return
	}
	var stream any
	if int(f.stream) < len(p.streams) {
		stream = p.streams[f.stream].Interface()
	}
	switch f.kind {
	case kindResult, kindStopping:
		trySend(p.answered, f)
	case kindProgress:
		if p.progress != nil {
			p.progress(string(f.payload))
		}
	case kindOutput:
		if callback, ok := stream.(func()); ok {
			callback()
		} else if sink, ok := stream.(io.Writer); ok {
			if _, err := sink.Write(f.payload); err != nil {
				trySend(p.broken, err)
			}
		}
	case kindWant:
		if source, ok := stream.(io.Reader); ok {
			go conn.sendInput(p, f, source)
		}
	}
}

func (conn *clientConn) sendInput(p *clientCall, want frame, source io.Reader) {
	buffer := make([]byte, maxChunk)
	n, err := io.ReadAtLeast(source, buffer, 1)
	if err != nil && !errors.Is(err, io.EOF) {
		// Not the stream's end, or half a file would be stored as a whole one.
		trySend(p.broken, fault.New(fault.InvalidArgument, "the input cannot be read (%v); give a file or a pipe", err))
		return
	}
	_ = conn.write(frame{kind: kindInput, stream: want.stream, call: want.call, payload: buffer[:n]})
}

func trySend[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

// exchange sends a call, and returns its result's payload. The server starts calls in the order in which they are sent.
func (conn *clientConn) exchange(ctx context.Context, payload []byte, p *clientCall, sent func()) ([]byte, error) {
	p.answered, p.broken = make(chan frame, 1), make(chan error, 1)
	conn.mu.Lock()
	if conn.retired.Load() {
		conn.mu.Unlock()
		return nil, errNotStarted
	}
	conn.lastCall = max(conn.lastCall+1, 1)
	id := conn.lastCall
	conn.calls[id] = p
	conn.mu.Unlock()
	defer func() {
		conn.mu.Lock()
		defer conn.mu.Unlock()
		delete(conn.calls, id)
	}()
	// A replica's writers are HTTP responses, which nothing may touch after the call. A command must not wait for an output that is stuck.
	if conn.forwarding {
		defer func() {
			p.delivering.Lock()
			defer p.delivering.Unlock()
			p.over = true
		}()
	}
	if conn.write(frame{kind: kindCall, call: id, payload: payload}) != nil {
		conn.retired.Store(true)
		return nil, errNotStarted
	}
	sent()

	var err error
	select {
	case f, open := <-p.answered:
		switch {
		case !open:
			return nil, errServerGone
		case f.kind == kindStopping:
			return nil, errNotStarted
		case len(p.broken) > 0:
			return nil, <-p.broken
		}
		return f.payload, nil
	case err = <-p.broken:
	case <-ctx.Done():
		if err = ctx.Err(); errors.Is(context.Cause(ctx), api.ErrDetached) {
			_ = conn.write(frame{kind: kindDetach, call: id})
			return nil, err
		}
	}
	_ = conn.write(frame{kind: kindCancel, call: id})
	select {
	case <-p.answered:
	case <-time.After(cancelTimeout):
	}
	return nil, err
}
