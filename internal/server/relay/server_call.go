package relay

import (
	"context"
	"io"
	"reflect"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

// serverCall is one call on the server's side.
type serverCall struct {
	conn    *serverConn
	id      uint32
	caller  api.Caller
	request reflect.Value
	ctx     context.Context //nolint:containedctx // The call's streams end with it.
	cancel  context.CancelCauseFunc
	inputs  map[byte]chan []byte
	// endless marks a call that a drain must not wait for.
	endless bool
}

// prepare decodes a call. The client sets only the caller's patience; the identity comes from the connection.
func (conn *serverConn) prepare(ctx context.Context, f frame) (*serverCall, error) {
	var header callHeader
	rest, err := decoding.UnmarshalFirst(f.payload, &header)
	if err != nil {
		return nil, decodeFault(err)
	}
	method, known := methods[header.Method]
	if !known || method.forReplicas && conn.replica == "" {
		return nil, fault.New(fault.Unavailable, "the server has no method %.40q; restart it, so that it is the client's version", header.Method)
	}
	request := method.newRequest()
	if err := decoding.Unmarshal(rest, request); err != nil {
		return nil, decodeFault(err)
	}
	c := &serverCall{conn: conn, id: f.call, caller: conn.caller, request: reflect.ValueOf(request).Elem()}
	for declared, field := range c.request.Fields() {
		if declared.Tag.Get("relay") == "replicas" && conn.replica == "" && !field.IsZero() {
			return nil, fault.New(fault.Blocked, "only a replica may set %s; use the ctrbox command", declared.Name)
		}
	}
	c.endless = api.IsEndless(c.request.Interface())
	c.connectStreams(header.Streams)

	c.caller.Patience, c.caller.Since = header.Patience, time.Now().Add(-min(max(header.Waited, 0), time.Minute))
	// A build reports to all who wait for it, so a client that does not read must not hold it up.
	steps := make(chan string, 16)
	forward := sync.OnceFunc(func() { go c.forwardSteps(steps) })
	c.caller.Progress = func(step string) { forward(); trySend(steps, step) }
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	return c, nil
}

func (c *serverCall) connectStreams(set uint64) {
	for i, field := range streamsOf(c.request) {
		stream := &remoteStream{call: c, index: byte(i)}
		if set&(1<<i) == 0 {
			continue
		}
		if field.Type() == callbackType {
			field.Set(reflect.ValueOf(func() { _ = c.conn.write(frame{kind: kindOutput, stream: stream.index, call: c.id}) }))
			continue
		}
		if field.Type() == readerType {
			if c.inputs == nil {
				c.inputs = map[byte]chan []byte{}
			}
			c.inputs[stream.index] = make(chan []byte, 1)
		}
		field.Set(reflect.ValueOf(stream))
	}
}

func (c *serverCall) forwardSteps(steps <-chan string) {
	for {
		select {
		case step := <-steps:
			_ = c.conn.write(frame{kind: kindProgress, call: c.id, payload: []byte(step)})
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *serverCall) run(pending api.Pending) (result any, err error) {
	defer c.cancel(nil)
	defer func() {
		if cause := recover(); cause != nil {
			c.conn.server.log.Error("a call panicked", zap.Any("cause", cause), zap.Stack("stack"))
			err = fault.New(fault.Unavailable, "ctrbox met an unexpected error; see the server's log")
		}
	}()
	return pending()
}

// remoteStream stands for a reader or a writer of the client's.
type remoteStream struct {
	call   *serverCall
	index  byte
	unread []byte
	ended  bool
}

func (s *remoteStream) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, maxChunk) {
		if err := s.call.ctx.Err(); err != nil {
			return 0, err
		}
		if err := s.call.conn.write(frame{kind: kindOutput, stream: s.index, call: s.call.id, payload: part}); err != nil {
			s.call.cancel(api.ErrDetached)
			return 0, err
		}
	}
	return len(p), nil
}

func (s *remoteStream) Read(p []byte) (int, error) {
	if len(s.unread) == 0 && !s.ended {
		if err := s.call.conn.write(frame{kind: kindWant, stream: s.index, call: s.call.id}); err != nil {
			s.call.cancel(api.ErrDetached)
			return 0, err
		}
		select {
		case s.unread = <-s.call.inputs[s.index]:
			s.ended = len(s.unread) == 0
		case <-s.call.ctx.Done():
			return 0, s.call.ctx.Err()
		}
	}
	if s.ended {
		return 0, io.EOF
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}
