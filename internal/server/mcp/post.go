package mcp

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

const eventStream = "text/event-stream"

// post is one HTTP request, and its response: plain JSON, or an event stream once there is a notification to send first.
type post struct {
	w       http.ResponseWriter
	r       *http.Request
	began   time.Time
	owner   *httpOwner
	timeout time.Duration

	message
	session       string
	modern        bool
	notifications chan mcp.JSONRPCNotification
	streaming     bool
}

// These methods implement server.ClientSession.

func (*post) Initialize()                                           {}
func (*post) Initialized() bool                                     { return true }
func (p *post) SessionID() string                                   { return p.session }
func (p *post) NotificationChannel() chan<- mcp.JSONRPCNotification { return p.notifications }

// streamNotifications sends notifications as events. stop sends those that are left, and ends it.
func (p *post) streamNotifications() (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case notification := <-p.notifications:
				p.notify(notification)
			case <-stopping:
				for len(p.notifications) > 0 {
					p.notify(<-p.notifications)
				}
				return
			}
		}
	}()
	return func() { close(stopping); <-stopped }
}

func (p *post) respond(response mcp.JSONRPCMessage) {
	status := http.StatusOK
	// Older clients read 404 as the loss of their session, and any other status as the transport's failure.
	if failure, failed := response.(mcp.JSONRPCError); failed && p.modern && failure.Error.Code != mcp.INTERNAL_ERROR {
		if status = http.StatusBadRequest; failure.Error.Code == mcp.METHOD_NOT_FOUND {
			status = http.StatusNotFound
		}
	}
	switch {
	case response != nil && p.streaming:
		p.event(encodeReply(response, p.message, p.owner.backlog))
	case response != nil:
		p.send(status, response)
	case !p.streaming:
		p.w.WriteHeader(http.StatusAccepted)
	}
}

func (p *post) refuse(status, code int, reason error) {
	p.send(status, mcp.NewJSONRPCError(p.id, code, reason.Error(), nil))
}

func (p *post) send(status int, response mcp.JSONRPCMessage) {
	encoded := encodeReply(response, p.message, p.owner.backlog)
	p.w.Header().Set("Content-Type", "application/json")
	p.w.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
	p.w.WriteHeader(status)
	p.write(encoded)
}

func (p *post) notify(notification mcp.JSONRPCNotification) {
	encoded, _ := json.Marshal(notification)
	p.event(encoded)
}

func (p *post) event(encoded []byte) {
	if !p.streaming {
		p.streaming = true
		p.w.Header().Set("Content-Type", eventStream)
		p.w.Header().Set("Cache-Control", "no-cache")
		p.w.Header().Set("X-Accel-Buffering", "no")
	}
	p.write(slices.Concat([]byte("event: message\ndata: "), encoded, []byte("\n\n")))
}

// write gives up on a client that does not read. A failure ends the request's context.
func (p *post) write(text []byte) {
	p.owner.backlog.Add(len(text))
	defer p.owner.backlog.Add(-len(text))
	control := http.NewResponseController(p.w)
	_ = control.SetWriteDeadline(time.Now().Add(3 * p.timeout))
	_, _ = p.w.Write(text)
	_ = control.Flush()
	_ = control.SetWriteDeadline(time.Time{})
}
