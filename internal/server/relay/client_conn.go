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
)

// cancelPatience is how long a cancelled call waits to hear that its code has stopped.
const cancelPatience = 3 * time.Second

var (
	errNotStarted = errors.New("the server did not take the call")
	errLost       = fault.New(fault.Unavailable,
		"the server went away during the call, so its outcome is unknown; a session's code goes on, and a call with no code waits for it")
)

// link is a client's end of one connection.
type link struct {
	*pipe
	limits config.Limits
	// retired is set once new calls need another connection.
	retired atomic.Bool
	endedAt atomic.Pointer[time.Time]

	mu       sync.Mutex
	lastCall uint32
	calls    map[uint32]*pending
}

// pending is a call that waits for its result.
type pending struct {
	progress func(string)
	streams  []reflect.Value
	// Each of these takes one value. broken is the failure of one of the caller's own streams.
	answered chan frame
	broken   chan error
}

func openLink(conn io.ReadWriteCloser, hello Hello) (*link, error) {
	l := &link{pipe: newPipe(conn), calls: map[uint32]*pending{}}
	if err := AwaitGreeting(l.input); err != nil {
		return nil, err
	}
	payload, err := encoding.Marshal(hello)
	if err != nil {
		return nil, err
	}
	// A server that refuses at once has closed its end, and its answer says why.
	_ = l.write(frame{kind: kindCall, payload: payload})
	f, err := l.read()
	if err != nil {
		return nil, err
	}
	accepted, err := decodeResult[welcome](f.payload)
	if err != nil {
		return nil, err
	}
	l.limits = accepted.Limits
	go l.receive()
	return l, nil
}

// endedWithin reports that the server is still stopping, or has just gone.
func (l *link) endedWithin(span time.Duration) bool {
	ended := l.endedAt.Load()
	return ended == nil || time.Since(*ended) < span
}

func (l *link) read() (frame, error) {
	f, size, err := l.next()
	if err == nil {
		f.payload, err = l.payload(size, math.MaxInt32)
	}
	return f, err
}

func (l *link) receive() {
	for f, err := l.read(); err == nil; f, err = l.read() {
		if f.kind == kindStopping {
			l.retired.Store(true)
		}
		l.mu.Lock()
		p := l.calls[f.call]
		l.mu.Unlock()
		if p != nil {
			l.deliver(p, f)
		}
	}
	l.endedAt.Store(new(time.Now()))
	l.mu.Lock()
	l.retired.Store(true)
	for _, p := range l.calls {
		close(p.answered)
	}
	l.mu.Unlock()
	_ = l.Close()
}

func (l *link) deliver(p *pending, f frame) {
	var stream any
	if int(f.stream) < len(p.streams) {
		stream = p.streams[f.stream].Interface()
	}
	switch f.kind {
	case kindResult, kindStopping:
		offer(p.answered, f)
	case kindProgress:
		if p.progress != nil {
			p.progress(string(f.payload))
		}
	case kindOutput:
		if sink, ok := stream.(io.Writer); ok {
			if _, err := sink.Write(f.payload); err != nil {
				offer(p.broken, err)
			}
		}
	case kindWant:
		if source, ok := stream.(io.Reader); ok {
			go l.supply(p, f, source)
		}
	}
}

func (l *link) supply(p *pending, want frame, source io.Reader) {
	buffer := make([]byte, chunk)
	n, err := io.ReadAtLeast(source, buffer, 1)
	if err != nil && !errors.Is(err, io.EOF) {
		// Not the stream's end, or half a file would be stored as a whole one.
		offer(p.broken, fault.New(fault.InvalidArgument, "the input cannot be read (%v); give a file or a pipe", err))
		return
	}
	_ = l.write(frame{kind: kindInput, stream: want.stream, call: want.call, payload: buffer[:n]})
}

func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

// exchange sends a call, and returns its result's payload. The server starts calls in the order in which they are sent.
func (l *link) exchange(ctx context.Context, payload []byte, p *pending, sent func()) ([]byte, error) {
	p.answered, p.broken = make(chan frame, 1), make(chan error, 1)
	l.mu.Lock()
	if l.retired.Load() {
		l.mu.Unlock()
		return nil, errNotStarted
	}
	l.lastCall = max(l.lastCall+1, 1)
	id := l.lastCall
	l.calls[id] = p
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.calls, id)
	}()
	if l.write(frame{kind: kindCall, call: id, payload: payload}) != nil {
		l.retired.Store(true)
		return nil, errNotStarted
	}
	sent()

	var err error
	select {
	case f, open := <-p.answered:
		switch {
		case !open:
			return nil, errLost
		case f.kind == kindStopping:
			return nil, errNotStarted
		case len(p.broken) > 0:
			return nil, <-p.broken
		}
		return f.payload, nil
	case err = <-p.broken:
	case <-ctx.Done():
		if err = ctx.Err(); errors.Is(context.Cause(ctx), api.ErrDetached) {
			_ = l.write(frame{kind: kindDetach, call: id})
			return nil, err
		}
	}
	_ = l.write(frame{kind: kindCancel, call: id})
	select {
	case <-p.answered:
	case <-time.After(cancelPatience):
	}
	return nil, err
}
