package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/internal/server/jsonline"
)

const (
	// requestsInMemory bounds the bytes of all of a stream's unanswered requests, as a multiple of the largest.
	requestsInMemory = 4
	// After a largeRequest, memory is returned to the system at once. Otherwise the next one's would add to it.
	largeRequest = 8 << 20
)

var lastStreamID atomic.Int64

// callState is what a transport and a tool's handler tell each other about one request.
type callState struct {
	caller api.Caller
	// readNext lets a stream read its next message. It is safe to call more than once.
	readNext func()
	// arguments bypass mcp-go, which would copy them several times.
	arguments []byte
	cancelled bool
}

type callStateKey struct{}

// stream is one client on a pair of pipes or a socket. mcp-go's own transport has no limit on a line,
// reorders calls, stalls behind a full queue, and cancels what is under way when the input ends.
type stream struct {
	server        *Server
	caller        api.Caller
	id            string
	notifications chan mcp.JSONRPCNotification
	detach        context.CancelCauseFunc
	calls         sync.WaitGroup
	pendingBytes  atomic.Int64

	mu     sync.Mutex
	output io.Writer
}

// These methods implement server.ClientSession. The newest protocol has no handshake, so it is always initialized.

func (*stream) Initialize()                                           {}
func (*stream) Initialized() bool                                     { return true }
func (c *stream) SessionID() string                                   { return c.id }
func (c *stream) NotificationChannel() chan<- mcp.JSONRPCNotification { return c.notifications }

// ServeStream serves one client, a message to a line, until its input ends and all its requests are answered.
// When ctx ends, or the output breaks, one-shot calls are stopped and sessions' calls go on.
func (s *Server) ServeStream(ctx context.Context, caller api.Caller, input io.Reader, output io.Writer) error {
	calls, detach := context.WithCancelCause(context.WithoutCancel(ctx))
	defer detach(api.ErrDetached)
	defer context.AfterFunc(ctx, func() { detach(api.ErrDetached) })()
	c := &stream{server: s, caller: caller, detach: detach, output: output}
	c.id, c.notifications = strconv.FormatInt(lastStreamID.Add(1), 10), make(chan mcp.JSONRPCNotification, 256)
	calls = s.mcp.WithContext(calls, c)
	go c.notify(calls)

	// A read cannot be cancelled, so the reader is left behind. It holds this lock while it starts a call.
	var accepting sync.Mutex
	ended := make(chan error, 1)
	go func() {
		for lines := jsonline.NewReader(input, int(s.limits.Request)); ; {
			line, err := lines.Next()
			accepting.Lock()
			if err != nil || calls.Err() != nil {
				accepting.Unlock()
				ended <- err
				return
			}
			c.receive(calls, line)
			accepting.Unlock()
		}
	}()
	var err error
	select {
	case err = <-ended:
	case <-calls.Done():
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
	limit, size := c.server.limits.Request, int64(len(line.Text))
	switch {
	case line.TooLong:
		debug.FreeOSMemory()
		c.refuse(line.Text, tooLarge(limit))
		return
	case !json.Valid(line.Text):
		c.send(mcp.NewJSONRPCError(mcp.NewRequestId(nil), mcp.PARSE_ERROR,
			"invalid_argument: the line is not valid JSON; send one JSON-RPC message on each line", nil))
		return
	case line.Text[0] != '{':
		c.send(mcp.NewJSONRPCError(mcp.NewRequestId(nil), mcp.INVALID_REQUEST,
			"invalid_argument: the line is not a JSON object; send one JSON-RPC message on each line, and no batch", nil))
		return
	case size > 4096 && c.pendingBytes.Load()+size > requestsInMemory*int64(limit):
		c.refuse(line.Text, fault.New(fault.Busy, "too many large requests are under way; repeat this one when others have been answered"))
		return
	}

	message, arguments := withoutArguments(line.Text)
	placed := make(chan struct{})
	state := &callState{caller: c.caller, arguments: arguments, readNext: sync.OnceFunc(func() { close(placed) })}
	method := string(jsonline.Member(message, "method"))
	if method == `"subscriptions/listen"` {
		// It lasts as long as the stream, so nothing may wait for it.
		go func() { c.send(c.server.mcp.HandleMessage(ctx, message)) }()
		return
	}
	ctx = context.WithValue(ctx, callStateKey{}, state)
	c.pendingBytes.Add(size)
	c.calls.Go(func() {
		growStack()
		if response := c.server.mcp.HandleMessage(ctx, message); !state.cancelled {
			c.send(response)
		}
		state.readNext()
		c.pendingBytes.Add(-size)
		if state.arguments = nil; size > largeRequest {
			debug.FreeOSMemory()
		}
	})
	<-placed
}

func tooLarge(limit config.Size) error {
	return fault.New(fault.TooLarge,
		"the request is larger than the limit of %s (limits.request); send less at once, such as a file in parts with append", limit)
}

// growStack gives a new goroutine a call's whole stack at once. Growing it step by step copies
// the frames each time, which costs a twentieth of a small call.
//
//go:noinline
func growStack() {
	var frame [20 << 10]byte
	runtime.KeepAlive(&frame)
}

// withoutArguments takes a tool's arguments out of a message.
func withoutArguments(message []byte) (rest, arguments []byte) {
	params := jsonline.Member(message, "params")
	if len(params) == 0 || params[0] != '{' {
		return message, nil
	}
	arguments = jsonline.Member(params, "arguments")
	if arguments == nil {
		return message, nil
	}
	start := cap(message) - cap(arguments) // They share memory.
	return slices.Concat(message[:start], []byte("{}"), message[start+len(arguments):]), arguments
}

// refuse answers a request that is not handled. A tool's call gets a result, which the model will see.
func (c *stream) refuse(message []byte, reason error) {
	var id mcp.RequestId
	if json.Unmarshal(jsonline.Member(message, "id"), &id) == nil && bytes.Equal(jsonline.Member(message, "method"), []byte(`"tools/call"`)) {
		c.send(mcp.NewJSONRPCResultResponse(id, mcp.NewToolResultError(reason.Error())))
		return
	}
	c.send(mcp.NewJSONRPCError(id, mcp.INVALID_REQUEST, reason.Error(), nil))
}

func (c *stream) notify(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case notification := <-c.notifications:
			c.mu.Lock()
			c.write(notification)
			c.mu.Unlock()
		}
	}
}

func (c *stream) send(message any) {
	if message == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// A call's progress must not come after its answer.
	for waiting := true; waiting; {
		select {
		case notification := <-c.notifications:
			c.write(notification)
		default:
			waiting = false
		}
	}
	c.write(message)
}

func (c *stream) write(message any) {
	encoded, err := json.Marshal(message)
	if err == nil {
		_, err = c.output.Write(append(encoded, '\n'))
	}
	if err != nil {
		c.detach(api.ErrDetached)
	}
}
