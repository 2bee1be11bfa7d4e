package e2b

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/server/web"
)

// Commands and most work on files are procedures of the Connect protocol, in JSON. A plain one is a POST with a body each way.
// A stream is a row of envelopes: a byte of flags, four of length, and a message. Its last envelope holds any error.

const (
	streamType   = "application/connect+json"
	envelopeSize = 5
	endFlag      = 2
	// keepAliveEvery keeps proxies from ending a quiet stream.
	keepAliveEvery = 30 * time.Second
)

// procedure gets its first message. It returns its answer, or for a stream that it has sent itself, nil.
type procedure func(c *call, message []byte, out *stream) (any, error)

// typed decodes a procedure's message.
func typed[Message any](do func(*call, Message, *stream) (any, error)) procedure {
	return func(c *call, text []byte, out *stream) (any, error) {
		var message Message
		if err := web.Decode(text, &message); err != nil {
			return nil, err
		}
		return do(c, message, out)
	}
}

var procedures = map[string]procedure{
	"/process.Process/Start":       typed((*call).start),
	"/process.Process/Connect":     typed((*call).connectToProcess),
	"/process.Process/List":        typed((*call).listProcesses),
	"/process.Process/Update":      typed((*call).resize),
	"/process.Process/SendInput":   typed((*call).sendInput),
	"/process.Process/StreamInput": typed((*call).streamInput),
	"/process.Process/CloseStdin":  typed((*call).closeInput),
	"/process.Process/SendSignal":  typed((*call).signal),

	"/filesystem.Filesystem/Stat":             typed((*call).stat),
	"/filesystem.Filesystem/MakeDir":          typed((*call).makeFolder),
	"/filesystem.Filesystem/Move":             typed((*call).move),
	"/filesystem.Filesystem/ListDir":          typed((*call).listFolder),
	"/filesystem.Filesystem/Remove":           typed((*call).remove),
	"/filesystem.Filesystem/WatchDir":         typed((*call).watch),
	"/filesystem.Filesystem/CreateWatcher":    typed((*call).createWatcher),
	"/filesystem.Filesystem/GetWatcherEvents": typed((*call).watcherEvents),
	"/filesystem.Filesystem/RemoveWatcher":    typed((*call).removeWatcher),
}

// object is a message that is only sent.
type object = map[string]any

func isInputStream(r *http.Request) bool { return r.URL.Path == "/process.Process/StreamInput" }

func (c *call) serveProcedure() error {
	do, kind := procedures[c.R.URL.Path], c.R.Header.Get("Content-Type")
	user, _, _ := c.R.BasicAuth()
	if do == nil || !strings.Contains(kind, "json") {
		return statusError{http.StatusNotImplemented, "ctrbox does not serve this procedure, or takes it only as JSON"}
	}
	out := &stream{x: c.Exchange, isStream: strings.HasPrefix(kind, streamType)}
	message, err := c.firstMessage(out.isStream)
	if limit, _ := strconv.ParseInt(c.R.Header.Get("Connect-Timeout-Ms"), 10, 40); limit > 0 {
		ctx, cancel := context.WithTimeout(c.R.Context(), time.Duration(limit)*time.Millisecond)
		defer cancel()
		c.R = c.R.WithContext(ctx)
	}
	var answer any
	if err = cmp.Or(err, checkUser(user)); err == nil {
		answer, err = do(c, message, out)
	}
	out.finish(answer, err)
	return nil
}

func (c *call) firstMessage(isStream bool) ([]byte, error) {
	if isInputStream(c.R) {
		return c.nextEnvelope()
	}
	body, err := c.ReadAll()
	if isStream {
		body = body[min(len(body), envelopeSize):]
	}
	return body, err
}

// nextEnvelope reads a message of a client's stream, which may come after a long pause.
func (c *call) nextEnvelope() ([]byte, error) {
	const largest = 8 << 20
	_ = http.NewResponseController(c.W).SetReadDeadline(time.Now().Add(c.Settings.Limits.Timeout.Std()))
	var header [envelopeSize]byte
	if _, err := io.ReadFull(c.R.Body, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > largest {
		return nil, fault.New(fault.TooLarge, "a message has more than %d MiB; send the input in parts", largest>>20)
	}
	return io.ReadAll(io.LimitReader(c.Body(), int64(size)))
}

// checkUser refuses any user but the one that a sandbox has. E2B calls that "user".
func checkUser(name string) error {
	if name == "" || name == "user" || name == "sandbox" {
		return nil
	}
	return unsupported("working as "+strconv.Quote(name[:min(len(name), 40)]),
		"a sandbox has one user and no root, so leave the user out, and have the operator put what needs root into the image")
}

// stream is a procedure's response. It is safe for concurrent use.
type stream struct {
	x        *web.Exchange
	isStream bool

	mu          sync.Mutex
	began, over bool
}

func (s *stream) send(message any) error { return s.envelope(0, message) }

func (s *stream) envelope(flags byte, message any) error {
	text, _ := json.Marshal(message)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over {
		return io.ErrClosedPipe
	}
	if !s.began {
		s.x.W.Header().Set("Content-Type", streamType)
	}
	s.began, s.over = true, flags == endFlag
	_, err := s.x.Write(append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(text))), text...))
	return err
}

// keepAliveWith repeats a message until the returned function is called, and has a stopping server end the stream.
func (s *stream) keepAliveWith(message any) (stop func()) {
	stop = s.x.EndAtDrain()
	done := s.x.R.Context().Done()
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(keepAliveEvery):
				_ = s.send(message)
			}
		}
	}()
	return stop
}

var connectCodes = map[fault.Code]string{
	fault.InvalidArgument: "invalid_argument", fault.NotFound: "not_found", fault.AlreadyExists: "already_exists", fault.Paused: "unavailable",
	fault.Busy: "resource_exhausted", fault.TooLarge: "invalid_argument", fault.Blocked: "permission_denied",
}

func (s *stream) finish(answer any, err error) {
	end := object{}
	if err != nil {
		known := web.FaultOf(err)
		end["error"] = object{"code": cmp.Or(connectCodes[known.Code], "internal"), "message": known.Message}
		if errors.Is(err, context.DeadlineExceeded) {
			end["error"] = object{"code": "deadline_exceeded", "message": "the request's timeout has passed"}
		}
	}
	switch {
	case s.isStream:
		if err == nil && answer != nil {
			_ = s.send(answer)
		}
		_ = s.envelope(endFlag, end)
	case err != nil:
		s.x.SendJSON(web.Status(err), end["error"])
	default:
		s.x.SendJSON(http.StatusOK, answer)
	}
}
