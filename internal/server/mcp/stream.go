package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/server/admission"
	"ctrbox/internal/server/jsonline"
)

const (
	// After a largeRequest, memory is returned to the system at once. Otherwise the next one's would add to it.
	largeRequest = 8 << 20
	// finalReplyTimeout is how long a stopping server waits for its client to read the last replies.
	finalReplyTimeout = 2 * time.Second
)

var lastStreamID atomic.Int64

// callState is what a transport and a tool's handler tell each other about one request.
type callState struct {
	caller api.Caller
	// readNext lets a stream read its next message. It is safe to call more than once.
	readNext  func()
	arguments []byte
	cancelled bool
	// version is the client's version of MCP.
	version string
}

type callStateKey struct{}

// stream is one client on a pair of pipes or a socket. mcp-go's own transport has no limit on a line,
// reorders calls, stalls behind a full queue, and cancels what is under way when the input ends.
type stream struct {
	server  *Server
	gate    *admission.Gate
	caller  api.Caller
	id      string
	replies *replyQueue
	calls   sync.WaitGroup
	// version is what the client named in its handshake. The newest protocol has none.
	version string
}

// These methods implement server.ClientSession. The newest protocol has no handshake, so it is always initialized.

func (*stream) Initialize()                                           {}
func (*stream) Initialized() bool                                     { return true }
func (c *stream) SessionID() string                                   { return c.id }
func (c *stream) NotificationChannel() chan<- mcp.JSONRPCNotification { return c.replies.notifications }

// ServeStream serves one client, a message to a line, until its input ends and all its requests are answered.
// When ctx ends, or the output breaks, one-shot calls are stopped and sessions' calls go on.
func (s *Server) ServeStream(ctx context.Context, caller api.Caller, gate *admission.Gate, input io.Reader, output io.Writer) error {
	calls, detach := context.WithCancelCause(context.WithoutCancel(ctx))
	defer detach(api.ErrDetached)
	defer context.AfterFunc(ctx, func() { detach(api.ErrDetached) })()
	c := &stream{server: s, gate: gate, caller: caller, id: strconv.FormatInt(lastStreamID.Add(1), 10), replies: newReplyQueue(gate.NewBacklog(caller.Owner))}
	calls = s.mcp.WithContext(calls, c)

	answered, written := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(written)
		if c.replies.writeTo(output, answered) != nil {
			detach(api.ErrDetached)
		}
	}()
	err := c.serve(calls, input)
	close(answered)
	select {
	case <-written:
	case <-ctx.Done():
	}
	// A write cannot be cancelled, so the writer is left behind if the client has stopped reading.
	select {
	case <-written:
	case <-time.After(finalReplyTimeout):
	}
	return err
}

// serve reads requests until the input or ctx ends, and returns once their replies are queued.
func (c *stream) serve(ctx context.Context, input io.Reader) error {
	// A read cannot be cancelled, so the reader is left behind. It holds this lock while it starts a call.
	var accepting sync.Mutex
	ended := make(chan error, 1)
	go func() {
		for lines := jsonline.NewReader(input, int(c.server.limits.Request)); ; {
			line, err := lines.Next()
			accepting.Lock()
			if err != nil || ctx.Err() != nil {
				accepting.Unlock()
				ended <- err
				return
			}
			c.receive(ctx, line)
			accepting.Unlock()
		}
	}()
	var err error
	select {
	case err = <-ended:
	case <-ctx.Done():
	}
	accepting.Lock()
	defer accepting.Unlock()
	c.calls.Wait()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// receive returns once a request has its place in line, so that calls to a session keep their order.
func (c *stream) receive(ctx context.Context, line jsonline.Line) {
	m, err := c.parse(line)
	if err == nil && m.id.IsNil() && m.method == mcp.MethodNotificationCancelled {
		// A cancellation waits for nothing, so it takes effect even if the client is behind with its reading.
		c.server.mcp.HandleMessage(ctx, m.envelope)
		return
	}
	c.replies.awaitRoom(ctx)
	var leave func()
	if err == nil {
		leave, err = c.gate.Enter(c.caller.Owner, int64(len(line.Text)))
	}
	if err != nil {
		c.reply(m, refusal(m, err))
		return
	}

	if m.method == mcp.MethodInitialize {
		var handshake struct {
			Params struct{ ProtocolVersion string }
		}
		_ = json.Unmarshal(m.envelope, &handshake) // mcp-go refuses a wrong one.
		c.version = handshake.Params.ProtocolVersion
	}
	placed, size := make(chan struct{}), len(line.Text)
	state := &callState{caller: c.caller, arguments: m.arguments, version: cmp.Or(c.version, firstWithLinks), readNext: sync.OnceFunc(func() { close(placed) })}
	m.arguments = nil
	answer := func() {
		growStack()
		if response := c.server.mcp.HandleMessage(context.WithValue(ctx, callStateKey{}, state), m.envelope); response != nil && !state.cancelled {
			c.reply(m, response)
		}
		leave()
		state.readNext()
		if state.arguments = nil; size > largeRequest {
			debug.FreeOSMemory()
		}
	}
	if m.method == mcp.MethodSubscriptionsListen {
		go answer() // It lasts as long as the stream, so nothing may wait for it.
		return
	}
	c.calls.Go(answer)
	<-placed
}

func (c *stream) parse(line jsonline.Line) (message, error) {
	switch {
	case line.TooLong:
		debug.FreeOSMemory()
		m, _ := parseMessage(line.Text)
		return m, tooLarge(c.server.limits.Request)
	case !json.Valid(line.Text):
		return message{}, errNotJSON
	case line.Text[0] != '{':
		return message{}, fault.New(fault.InvalidArgument, "the line is not a JSON object; send one JSON-RPC message on each line, and no batch")
	}
	return parseMessage(line.Text)
}

func (c *stream) reply(m message, response mcp.JSONRPCMessage) {
	c.replies.add(encodeReply(response, m, c.replies.backlog))
}

// growStack gives a new goroutine a call's whole stack at once. Growing it step by step copies
// the frames each time, which costs a twentieth of a small call.
//
//go:noinline
func growStack() {
	var frame [20 << 10]byte
	runtime.KeepAlive(&frame)
}
