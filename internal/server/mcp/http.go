package mcp

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/internal/server/admission"
	"ctrbox/internal/server/jsonline"
)

// bodyStep is how much of a body must arrive within each read timeout.
const bodyStep = 1 << 20

// HTTP is MCP's Streamable HTTP transport. It keeps nothing between requests, so its clients outlast a restart.
// mcp-go's own reads bodies without a limit, and cancels a call whose connection drops.
type HTTP struct {
	server      *Server
	readTimeout time.Duration
	anonymous   anonymous
}

// HTTP returns the server's transport for requests whose caller is known.
func (s *Server) HTTP(settings config.Server) *HTTP {
	return &HTTP{server: s, readTimeout: settings.ReadTimeout.Std(), anonymous: anonymous{requests: map[anonymousKey][]*context.CancelCauseFunc{}}}
}

// ServeHTTP answers one message. When ctx ends or the connection drops, a one-shot is stopped and a session's call goes on.
func (h *HTTP) ServeHTTP(ctx context.Context, w http.ResponseWriter, r *http.Request, caller api.Caller, admission *admission.Gate) {
	p := &post{w: w, r: r, timeout: h.readTimeout, notifications: make(chan mcp.JSONRPCNotification, 16)}
	if !p.acceptable() {
		return
	}
	body, leave, err := p.read(int64(h.server.limits.Request), func(size int64) (func(), error) { return admission.Enter(caller.Owner, size) })
	if err != nil {
		w.Header().Set("Connection", "close")
		p.refuse(statusOf(err), mcp.INVALID_REQUEST, err)
		return
	}
	defer leave()
	if !json.Valid(body) || body[0] != '{' {
		p.refuse(http.StatusBadRequest, mcp.PARSE_ERROR, fault.New(fault.InvalidArgument, "the body is not a JSON object; send one JSON-RPC message, and no batch"))
		return
	}
	message, arguments := withoutArguments(body)
	_ = json.Unmarshal(jsonline.Member(message, "id"), &p.id)
	var method mcp.MCPMethod
	_ = json.Unmarshal(jsonline.Member(message, "method"), &method)
	version := r.Header.Get(mcp.HeaderProtocolVersion)
	if err := mcp.ValidateStandardHeaders(r.Header.Get, version, method, jsonline.Member(message, "params")); err != nil && !p.id.IsNil() {
		p.refuse(http.StatusBadRequest, mcp.HEADER_MISMATCH, err)
		return
	}
	p.modern = mcp.IsModernProtocol(version)
	p.identify(caller, method)
	state := &exchange{caller: caller, arguments: arguments, readNext: func() {}}
	h.answer(context.WithValue(ctx, exchangeKey{}, state), p, caller.Owner, method, message, leave)
}

func (h *HTTP) answer(ctx context.Context, p *post, owner string, method mcp.MCPMethod, message []byte, leave func()) {
	calls, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	defer context.AfterFunc(ctx, func() { end(api.ErrDetached) })()
	defer context.AfterFunc(p.r.Context(), func() {
		// The newest protocol has no other way to cancel than to close the response.
		if p.modern {
			end(context.Canceled)
		}
		end(api.ErrDetached)
	})()
	switch {
	case p.r.Header.Get(mcp.HeaderSessionID) != "":
	case method == mcp.MethodNotificationCancelled:
		h.anonymous.cancel(owner, message)
	default:
		defer h.anonymous.add(owner, p.id, end)()
	}
	if method == "subscriptions/listen" {
		leave() // It has no end of its own, so a drain must not wait for it.
	}
	stop := func() {}
	if (method == "subscriptions/listen" || bytes.Contains(message, []byte(`"progressToken"`))) && strings.Contains(p.r.Header.Get("Accept"), eventStream) {
		stop = p.streamNotifications()
	}
	response := h.server.mcp.HandleMessage(h.server.mcp.WithContext(calls, p), message)
	stop()
	p.respond(response)
}

func statusOf(err error) int {
	switch {
	case fault.Is(err, fault.TooLarge):
		return http.StatusRequestEntityTooLarge
	case fault.Is(err, fault.Busy):
		return http.StatusTooManyRequests
	case fault.Is(err, fault.Unavailable):
		return http.StatusServiceUnavailable
	case errors.Is(err, os.ErrDeadlineExceeded):
		return http.StatusRequestTimeout
	}
	return http.StatusBadRequest
}

// acceptable refuses a request by its headers alone.
func (p *post) acceptable() bool {
	mediaType, _, _ := mime.ParseMediaType(p.r.Header.Get("Content-Type"))
	switch version := p.r.Header.Get(mcp.HeaderProtocolVersion); {
	case p.r.Method == http.MethodDelete:
		p.w.WriteHeader(http.StatusNoContent) // There is nothing to forget.
	case p.r.Method != http.MethodPost:
		p.w.Header().Set("Allow", "POST, DELETE")
		p.refuse(http.StatusMethodNotAllowed, mcp.INVALID_REQUEST, fault.New(fault.InvalidArgument, "this server sends nothing unasked; POST each message"))
	case mediaType != "application/json":
		p.refuse(http.StatusUnsupportedMediaType, mcp.INVALID_REQUEST, fault.New(fault.InvalidArgument, "send the header Content-Type: application/json"))
	case version != "" && !mcp.IsValidProtocolVersion(version):
		p.send(http.StatusBadRequest, mcp.UnsupportedProtocolVersionError{Version: version, Supported: mcp.ValidProtocolVersions}.JSONRPCError())
	default:
		return true
	}
	return false
}

// identify scopes the request's id, by which it is cancelled, to its owner and to the client that initialized.
func (p *post) identify(caller api.Caller, method mcp.MCPMethod) {
	client := p.r.Header.Get(mcp.HeaderSessionID)
	if method == mcp.MethodInitialize {
		client = rand.Text()
		p.w.Header().Set(mcp.HeaderSessionID, client)
	} else if client == "" {
		client = rand.Text() // See anonymous.
	}
	p.session = caller.Owner + " " + client
}

// read returns the body, once enter has admitted it. A small notification needs no admission, so that one can always cancel.
// The returned function can be repeated.
func (p *post) read(limit int64, enter func(size int64) (func(), error)) (body []byte, leave func(), err error) {
	tooLarge := func() error {
		return fault.New(fault.TooLarge, "the request is larger than the limit of %s (limits.request); send less at once, such as a file in parts with append", config.Size(limit))
	}
	size := p.r.ContentLength
	if size > limit {
		return nil, nil, tooLarge()
	}
	var buffer bytes.Buffer
	more, err := p.readStep(&buffer, min(admission.SmallRequest, limit+1))
	if err != nil {
		return nil, nil, err
	}
	left := func() {}
	if !more {
		size = int64(buffer.Len())
	} else if size < 0 {
		size = limit
	}
	if more || !json.Valid(buffer.Bytes()) || jsonline.Member(buffer.Bytes(), "id") != nil {
		if left, err = enter(size); err != nil {
			return nil, nil, err
		}
	}
	if more && p.r.ContentLength > 0 {
		buffer.Grow(int(size) - buffer.Len() + bytes.MinRead)
	}
	for more && err == nil && int64(buffer.Len()) <= limit {
		more, err = p.readStep(&buffer, bodyStep)
	}
	if err == nil && int64(buffer.Len()) > limit {
		err = tooLarge()
	}
	if err != nil {
		left()
		return nil, nil, err
	}
	// A deadline that passed during the call would look like a dropped connection.
	_ = http.NewResponseController(p.w).SetReadDeadline(time.Time{})
	return bytes.TrimSpace(bytes.TrimPrefix(buffer.Bytes(), []byte("\uFEFF"))), sync.OnceFunc(left), nil
}

func (p *post) readStep(into *bytes.Buffer, size int64) (more bool, _ error) {
	_ = http.NewResponseController(p.w).SetReadDeadline(time.Now().Add(p.timeout))
	_, err := io.CopyN(into, p.r.Body, size)
	if err != nil && !errors.Is(err, io.EOF) {
		return false, fault.Wrap(err, fault.InvalidArgument, "the body was cut off, or came slower than 1 MiB in %s (server.read_timeout); send it again", p.timeout)
	}
	return err == nil, nil
}
