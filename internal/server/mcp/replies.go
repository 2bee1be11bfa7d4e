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

// replyQueue holds a stream's replies, so that only one goroutine ever waits for a client that does not read.
type replyQueue struct {
	// mcp-go drops a notification when this channel is full.
	notifications chan mcp.JSONRPCNotification
	backlog       *admission.Backlog
	// queued wakes the writer, and written wakes the reader.
	queued, written chan struct{}

	mu    sync.Mutex
	lines [][]byte
}

func newReplyQueue(backlog *admission.Backlog) *replyQueue {
	return &replyQueue{
		notifications: make(chan mcp.JSONRPCNotification, 256), backlog: backlog, queued: make(chan struct{}, 1), written: make(chan struct{}, 1),
	}
}

// add queues a message, and never waits.
func (q *replyQueue) add(encoded []byte) {
	q.backlog.Add(len(encoded) + 1)
	line := append(encoded, '\n')
	q.mu.Lock()
	q.lines = append(q.lines, line)
	q.mu.Unlock()
	wake(q.queued)
}

// awaitRoom returns once the client has read enough to get more replies, or ctx has ended.
func (q *replyQueue) awaitRoom(ctx context.Context) {
	for q.backlog.Bytes() >= pauseAt && ctx.Err() == nil {
		select {
		case <-q.written:
		case <-ctx.Done():
		}
	}
}

// writeTo writes messages as they come. It returns once finish is closed and the queue is empty, or when a write fails.
func (q *replyQueue) writeTo(output io.Writer, finish <-chan struct{}) (err error) {
	for finished := false; !finished && err == nil; {
		select {
		case notification := <-q.notifications:
			err = writeNotification(output, notification)
		case <-q.queued:
			err = q.flush(output)
		case <-finish:
			finished, err = true, q.flush(output)
		}
	}
	return err
}

func (q *replyQueue) flush(output io.Writer) error {
	q.mu.Lock()
	lines := q.lines
	q.lines = nil
	q.mu.Unlock()
	// A call's progress must not come after its answer.
	for range len(q.notifications) {
		if err := writeNotification(output, <-q.notifications); err != nil {
			return err
		}
	}
	for i, line := range lines {
		if _, err := output.Write(line); err != nil {
			return err
		}
		lines[i] = nil
		q.backlog.Add(-len(line))
		wake(q.written)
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
