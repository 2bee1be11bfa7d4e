package mcp

import (
	"context"
	"encoding/json"
	"io"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"

	"ctrbox/internal/server/admission"
)

// pauseAt is the backlog at which a stream takes no more requests. Below it, a client may send all its requests before it reads a reply.
const pauseAt = 32 << 20

// outbox queues a stream's replies, so that only one goroutine ever waits for a client that does not read.
type outbox struct {
	// mcp-go drops a notification when this channel is full.
	notifications chan mcp.JSONRPCNotification
	backlog       *admission.Backlog
	// queued wakes the writer, and written wakes the reader.
	queued, written chan struct{}

	mu    sync.Mutex
	lines [][]byte
}

func newOutbox(backlog *admission.Backlog) *outbox {
	return &outbox{
		notifications: make(chan mcp.JSONRPCNotification, 256), backlog: backlog, queued: make(chan struct{}, 1), written: make(chan struct{}, 1),
	}
}

// add queues a message, and never waits.
func (o *outbox) add(encoded []byte) {
	o.backlog.Add(len(encoded) + 1)
	line := append(encoded, '\n')
	o.mu.Lock()
	o.lines = append(o.lines, line)
	o.mu.Unlock()
	wake(o.queued)
}

// awaitRoom returns once the client has read enough to get more replies, or ctx has ended.
func (o *outbox) awaitRoom(ctx context.Context) {
	for o.backlog.Bytes() >= pauseAt && ctx.Err() == nil {
		select {
		case <-o.written:
		case <-ctx.Done():
		}
	}
}

// writeTo writes messages as they come. It returns once finish is closed and the queue is empty, or when a write fails.
func (o *outbox) writeTo(output io.Writer, finish <-chan struct{}) (err error) {
	for finished := false; !finished && err == nil; {
		select {
		case notification := <-o.notifications:
			err = writeNotification(output, notification)
		case <-o.queued:
			err = o.flush(output)
		case <-finish:
			finished, err = true, o.flush(output)
		}
	}
	return err
}

func (o *outbox) flush(output io.Writer) error {
	o.mu.Lock()
	lines := o.lines
	o.lines = nil
	o.mu.Unlock()
	// A call's progress must not come after its answer.
	for range len(o.notifications) {
		if err := writeNotification(output, <-o.notifications); err != nil {
			return err
		}
	}
	for i, line := range lines {
		if _, err := output.Write(line); err != nil {
			return err
		}
		lines[i] = nil
		o.backlog.Add(-len(line))
		wake(o.written)
	}
	return nil
}

func writeNotification(output io.Writer, notification mcp.JSONRPCNotification) error {
	return json.NewEncoder(output).Encode(notification)
}

func wake(waiter chan<- struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}
