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

// HTTP is MCP's Streamable HTTP transport. It stores no MCP sessions, so its clients keep working after a restart.
//
// mcp-go's StreamableHTTPServer limits the size of a body, but has no options for these differences:
//   - It keeps the ids of all requests without an MCP session in one table, so one owner could cancel another's call.
//   - A call and its response share one context. A call that a drain cuts off would get no answer.
//   - It sets no write deadline on the answer to a POST, and reads a whole body before the request can be refused as busy.
//   - It refuses a request that names MCP 2026-07-28 only in the header or only in _meta. ctrbox has always served those.
type HTTP struct {
	server      *Server
	readTimeout time.Duration
	// owners maps an owner's name to their *httpOwner.
	owners sync.Map
}

// httpOwner is what the transport keeps between one owner's requests.
type httpOwner struct {
	name string
	cancellations
	// The owner's requests share one backlog, because each has a connection of its own.
	backlog *admission.Backlog
}

// HTTP returns the server's HTTP transport. The daemon authenticates each request before it gets here. others may be nil.
func (s *Server) HTTP(settings config.Server, others OtherReplicas) *HTTP {
	s.others = others
	return &HTTP{server: s, readTimeout: settings.ReadTimeout.Std()}
}

func (h *HTTP) owner(name string, gate *admission.Gate) *httpOwner {
	known, found := h.owners.Load(name)
	if !found {
		known, _ = h.owners.LoadOrStore(name, &httpOwner{name, cancellations{running: map[requestKey][]*context.CancelCauseFunc{}}, gate.NewBacklog(name)})
	}
	return known.(*httpOwner)
}

// Cancel acts on a cancellation that another replica has received.
func (h *HTTP) Cancel(owner, session string, message []byte) {
	if known, found := h.owners.Load(owner); found {
		known.(*httpOwner).cancel(session, message)
	}
}

// ServeHTTP answers one message. When ctx ends or the connection drops, a one-shot is stopped and a session's call goes on.
func (h *HTTP) ServeHTTP(ctx context.Context, w http.ResponseWriter, r *http.Request, caller api.Caller, gate *admission.Gate) {
	p := &post{w: w, r: r, began: time.Now(), owner: h.owner(caller.Owner, gate), timeout: h.readTimeout}
	p.notifications = make(chan mcp.JSONRPCNotification, 16)
	if !p.checkHeaders() {
		return
	}
	body, leave, err := p.read(int64(h.server.limits.Request), func(size int64) (func(), error) { return gate.Enter(caller.Owner, size) })
	if err != nil {
		w.Header().Set("Connection", "close")
		p.refuse(statusOf(err), mcp.INVALID_REQUEST, err)
		return
	}
	defer leave()
	if !json.Valid(body) || body[0] != '{' {
		p.refuse(http.StatusBadRequest, mcp.PARSE_ERROR,
			fault.New(fault.InvalidArgument, "the body is not a JSON object; send one JSON-RPC message, and no batch"))
		return
	}
	if p.message, err = parseMessage(body); err != nil {
		p.refuse(statusOf(err), mcp.INVALID_REQUEST, err)
		return
	}
	version := r.Header.Get(mcp.HeaderProtocolVersion)
	if err := mcp.ValidateStandardHeaders(r.Header.Get, version, p.method, jsonline.Member(p.envelope, "params")); err != nil && !p.id.IsNil() {
		p.refuse(http.StatusBadRequest, mcp.HEADER_MISMATCH, err)
		return
	}
	p.modern = mcp.IsModernProtocol(version)
	p.assignSessionID(caller)
	state := &callState{caller: caller, arguments: p.arguments, version: version, readNext: func() {}}
	p.arguments = nil
	h.answer(context.WithValue(ctx, callStateKey{}, state), p, leave)
}

func (h *HTTP) answer(ctx context.Context, p *post, leave func()) {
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
	if session := p.r.Header.Get(mcp.HeaderSessionID); !p.id.IsNil() {
		defer p.owner.add(keyOf(session, p.id), p.began, end)()
	} else if p.method == mcp.MethodNotificationCancelled && !p.owner.cancel(session, p.envelope) && h.server.others != nil && session != "" {
		// Without an MCP session, an id could mean another client's call on each replica.
		h.server.others.CancelElsewhere(ctx, p.owner.name, session, p.envelope)
	}
	listens := p.method == mcp.MethodSubscriptionsListen
	if listens {
		leave() // It has no end of its own, so a drain must not wait for it.
	}
	stop := func() {}
	if (listens || bytes.Contains(p.envelope, []byte(`"progressToken"`))) && strings.Contains(p.r.Header.Get("Accept"), eventStream) {
		stop = p.streamNotifications()
	}
	response := h.server.mcp.HandleMessage(h.server.mcp.WithContext(calls, p), p.envelope)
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

// checkHeaders answers a request that its method or headers rule out, and then returns false.
func (p *post) checkHeaders() bool {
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

// assignSessionID names the request's MCP session after its owner and client. A cancellation finds only requests of the same session.
func (p *post) assignSessionID(caller api.Caller) {
	client := p.r.Header.Get(mcp.HeaderSessionID)
	if p.method == mcp.MethodInitialize {
		client = rand.Text()
		p.w.Header().Set(mcp.HeaderSessionID, client)
	} else if client == "" {
		client = rand.Text() // mcp-go would refuse an id that another client is using. See cancellations.
	}
	p.session = caller.Owner + " " + client
}

// read returns the body, once enter has admitted it. A small notification needs no admission, so that a client can always cancel.
// It is safe to call leave more than once.
func (p *post) read(limit int64, enter func(size int64) (func(), error)) (body []byte, leave func(), err error) {
	size := p.r.ContentLength
	if size > limit {
		return nil, nil, tooLarge(config.Size(limit))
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
		err = tooLarge(config.Size(limit))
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
		return false, fault.Wrap(err, fault.InvalidArgument,
			"the body was cut off, or came slower than 1 MiB in %s (server.read_timeout); send it again", p.timeout)
	}
	return err == nil, nil
}
