// Package web is what the HTTP APIs beside MCP share: admitting a request, and bounding the time that a client may take.
package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/internal/server/admission"
)

// bodyStep is how much of a body must arrive within each read timeout.
const bodyStep = 1 << 20

// Host is what an API works with.
type Host struct {
	Service  api.Service
	Settings *config.Config
	Gate     *admission.Gate
}

// Exchange is one request and its response.
type Exchange struct {
	Host
	W http.ResponseWriter
	// R's context ends when the client goes, or the server stops.
	R      *http.Request
	Caller api.Caller

	// start is what Admit has read of the body.
	start []byte
}

// Do does a request of the engine for an exchange's caller.
func Do[R any](x *Exchange, request api.Request[R]) (*R, error) {
	return api.Do(x.R.Context(), x.Service, x.Caller, request)
}

// Admit runs work for an owner, unless they have too much under way. A body that work will hold in memory counts against them.
func (x *Exchange) Admit(owner string, holdsBody bool, work func() error) error {
	size, limit := int64(0), int64(x.Settings.Limits.Request)
	if holdsBody {
		size = x.R.ContentLength
	}
	if size > limit {
		return x.tooLarge()
	}
	leave, err := x.Gate.Enter(owner, max(size, 0))
	if err != nil {
		return err
	}
	defer leave()
	// E2B's SDKs state no length for a command. If each counted as the longest body, only four could run at once.
	if size < 0 {
		if x.start, err = io.ReadAll(io.LimitReader(x.Body(), admission.SmallRequest)); err != nil {
			return err
		}
		if len(x.start) == admission.SmallRequest {
			leave, err := x.Gate.Enter(owner, limit)
			if err != nil {
				return err
			}
			defer leave()
		}
	}
	x.Caller = api.Caller{Owner: owner, Since: time.Now()}
	return work()
}

func (x *Exchange) tooLarge() error {
	return fault.New(fault.TooLarge, "the request is larger than the limit of %s (limits.request); send less at once", x.Settings.Limits.Request)
}

// EndAtDrain is for a response with no end of its own, for which a stopping server must not wait.
func (x *Exchange) EndAtDrain() (stop func()) {
	ctx, cancel := context.WithCancel(x.R.Context())
	x.R = x.R.WithContext(ctx)
	go func() {
		select {
		case <-x.Gate.Closing():
			cancel()
		case <-ctx.Done():
		}
	}()
	return cancel
}

// Body returns the request's body, of which each MiB has to arrive within the read timeout.
func (x *Exchange) Body() io.Reader {
	return io.MultiReader(bytes.NewReader(x.start), &pacedBody{x: x})
}

type pacedBody struct {
	x    *Exchange
	left int
}

func (b *pacedBody) Read(p []byte) (int, error) {
	control := http.NewResponseController(b.x.W)
	if b.left <= 0 {
		b.left = bodyStep
		_ = control.SetReadDeadline(time.Now().Add(b.x.Settings.Server.ReadTimeout.Std()))
	}
	n, err := b.x.R.Body.Read(p)
	if b.left -= n; errors.Is(err, io.EOF) {
		// The server goes on reading, to notice the client's end, and must not take the deadline for that.
		_ = control.SetReadDeadline(time.Time{})
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fault.Wrap(err, fault.InvalidArgument, "the body arrives too slowly (server.read_timeout); send it again")
	}
	return n, err
}

// ReadAll returns the whole body, within limits.request.
func (x *Exchange) ReadAll() ([]byte, error) {
	limit := int64(x.Settings.Limits.Request)
	body, err := io.ReadAll(io.LimitReader(x.Body(), limit+1))
	if int64(len(body)) > limit {
		return nil, x.tooLarge()
	}
	return body, err
}

// ReadJSON decodes the body. An empty one leaves the value as it is.
func (x *Exchange) ReadJSON(value any) error {
	body, err := x.ReadAll()
	if err != nil || len(body) == 0 {
		return err
	}
	return Decode(body, value)
}

// Decode turns a mistake in a caller's JSON into a fault.
func Decode(text []byte, value any) error {
	err := json.Unmarshal(text, value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return fault.New(fault.InvalidArgument, "the field %s cannot be a %s; correct it", wrong.Field, wrong.Value)
	} else if err != nil {
		return fault.New(fault.InvalidArgument, "the body is not the JSON that this route takes (%v); correct it", err)
	}
	return nil
}

// Write sends a part of the response at once, and gives up on a client that does not read.
func (x *Exchange) Write(p []byte) (int, error) {
	control := http.NewResponseController(x.W)
	for sent := 0; sent < len(p); sent += bodyStep {
		_ = control.SetWriteDeadline(time.Now().Add(3 * x.Settings.Server.ReadTimeout.Std()))
		if _, err := x.W.Write(p[sent:min(len(p), sent+bodyStep)]); err != nil {
			return sent, err
		}
	}
	defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // It fails only on a closed connection.
	return len(p), control.Flush()
}

// SendJSON sends a whole response.
func (x *Exchange) SendJSON(status int, value any) {
	encoded, _ := json.Marshal(value)
	x.W.Header().Set("Content-Type", "application/json")
	x.W.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
	if status >= http.StatusBadRequest {
		x.W.Header().Set("Connection", "close") // The rest of the body is not worth waiting for.
	}
	x.W.WriteHeader(status)
	_, _ = x.Write(encoded)
}

// FaultOf returns what a caller may be told of an error.
func FaultOf(err error) *fault.Error {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	return &fault.Error{Code: fault.Unavailable, Message: "the request was cut off, or the server is stopping; repeat it"}
}

// Status returns the HTTP status for an error.
func Status(err error) int {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return http.StatusRequestTimeout
	}
	return map[fault.Code]int{
		fault.InvalidArgument: http.StatusBadRequest, fault.NotFound: http.StatusNotFound, fault.AlreadyExists: http.StatusConflict,
		fault.Paused: http.StatusConflict, fault.Busy: http.StatusTooManyRequests, fault.TooLarge: http.StatusRequestEntityTooLarge,
		fault.Blocked: http.StatusForbidden, fault.InstallFailed: http.StatusInternalServerError, fault.Unavailable: http.StatusServiceUnavailable,
	}[FaultOf(err).Code]
}
