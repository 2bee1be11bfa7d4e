package relay

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"reflect"
	"strings"
	"sync"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/config"
)

const (
	greetingTimeout = 25 * time.Second
	// restartTimeout is how long after a server's end calls wait for the next one.
	restartTimeout = 5 * time.Second
	redialEvery    = 50 * time.Millisecond
)

// Route opens connections to a server.
type Route interface {
	Dial(context.Context) (io.ReadWriteCloser, error)
	// Explain turns a failed dial or handshake into a fault that names the remedy.
	Explain(error) error
}

// DefaultSocket is where the systemd unit's daemon listens.
const DefaultSocket = "/run/ctrbox/ctrbox.sock"

// Socket is the Route to a daemon: its socket's path, which may start with unix://.
type Socket string

// Dial connects.
func (s Socket) Dial(ctx context.Context) (io.ReadWriteCloser, error) {
	return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(string(s), "unix://"))
}

// Explain turns a failure to connect into a fault that names the remedy.
func (s Socket) Explain(err error) error {
	var mismatch MismatchError
	switch {
	case errors.As(err, &mismatch):
		return fault.New(fault.Unavailable,
			"the daemon at %s does not match this ctrbox: %v; run `sudo systemctl restart ctrbox`, and start this command again", s, mismatch)
	case errors.Is(err, fs.ErrPermission):
		return fault.New(fault.Unavailable, "you are not in the group that may use the daemon at %s; "+
			"join it with `sudo usermod -aG ctrbox $USER` (`ls -l` on the socket shows the group), then log in again", s)
	}
	return fault.Wrap(err, fault.Unavailable, "ctrbox needs root to start containers, and no daemon answers at %s; "+
		"run it with sudo, or start the daemon: `sudo systemctl enable --now ctrbox`, or `sudo ctrbox serve --listen %[1]s`", s)
}

// Client passes calls to a server, and connects again after that has restarted. It is safe for concurrent use.
type Client struct {
	route Route
	hello Hello

	// turn is a lock that a context can give up on. It guards current.
	turn    chan struct{}
	current *clientConn

	mu sync.Mutex
	// lastSent closes once the latest request has been sent, or has failed.
	lastSent chan struct{}
}

// NewClient returns a client, which must be closed. It connects when first needed.
func NewClient(route Route, hello Hello) *Client {
	return &Client{route: route, hello: hello, turn: make(chan struct{}, 1)}
}

// Limits returns the server's limits.
func (c *Client) Limits(ctx context.Context) (config.Limits, error) {
	l, err := c.connect(ctx)
	if err != nil {
		return config.Limits{}, err
	}
	return l.limits, nil
}

// Close ends the connection. One-shots that are under way stop, and sessions' calls go on.
func (c *Client) Close() {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	if c.current != nil {
		_ = c.current.Close()
	}
}

func (c *Client) connect(ctx context.Context) (*clientConn, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for c.current == nil || c.current.retired.Load() {
		fresh, err := c.dial(ctx)
		if err == nil {
			c.current = fresh
			break
		}
		// A replica takes far longer to come back, and its caller may have somewhere else to go.
		if c.current == nil || c.hello.Forwarded != nil || !c.current.endedWithin(restartTimeout) {
			return nil, err
		}
		if !retry.Sleep(ctx, redialEvery) {
			return nil, ctx.Err()
		}
	}
	return c.current, nil
}

func (c *Client) dial(ctx context.Context) (*clientConn, error) {
	conn, err := c.route.Dial(ctx)
	if err != nil {
		return nil, c.route.Explain(err)
	}
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	l, err := openConn(conn, c.hello)
	if err == nil {
		return l, nil
	}
	_ = conn.Close()
	if fault.Known(err) && c.hello.Forwarded == nil {
		return nil, err
	}
	return nil, c.route.Explain(err)
}

// Submit sends the request once those before it have been sent. The server is told only the caller's patience.
func (c *Client) Submit(ctx context.Context, caller api.Caller, request any) api.Pending {
	caller.Since = cmp.Or(caller.Since, time.Now())
	sent, done := make(chan struct{}), make(chan struct{})
	c.mu.Lock()
	previous := c.lastSent
	c.lastSent = sent
	c.mu.Unlock()
	var result any
	var err error
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		letNextGo := sync.OnceFunc(func() { close(sent) })
		defer letNextGo()
		result, err = c.call(ctx, caller, request, letNextGo)
	}()
	return func() (any, error) { <-done; return result, err }
}

// call does one call, and repeats it only if it has certainly not started.
func (c *Client) call(ctx context.Context, caller api.Caller, request any, sent func()) (any, error) {
	header := callHeader{Method: strings.TrimSuffix(reflect.TypeOf(request).Name(), "Request"), Patience: caller.Patience}
	streams := streamsOf(reflect.ValueOf(request))
	for i, stream := range streams {
		if !stream.IsNil() {
			header.Streams |= 1 << i
		}
	}
	for {
		l, err := c.connect(ctx)
		// A call that was cancelled while it waited for its turn is not sent at all.
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		header.Waited = time.Since(caller.Since)
		payload, err := encodePair(header, request)
		if err != nil {
			return nil, err
		}
		if len(payload) > maxCall(l.limits) {
			return nil, fault.New(fault.TooLarge, "the request is larger than the limit of %s (limits.request); send less at once", l.limits.Request)
		}
		answer, err := l.exchange(ctx, payload, &clientCall{progress: caller.Progress, streams: streams}, sent)
		if err == nil {
			return methods[header.Method].decodeResult(answer)
		}
		if !errors.Is(err, errNotStarted) {
			return nil, err
		}
	}
}

// decodeResult returns what the server's method did, which may be both a result and a fault.
func decodeResult[Result any](payload []byte) (result *Result, _ error) {
	var refusal *wireFault
	rest, err := resultDecoding.UnmarshalFirst(payload, &refusal)
	if err == nil {
		err = resultDecoding.Unmarshal(rest, &result)
	}
	switch {
	case refusal != nil:
		var cause error
		if refusal.Cause > 0 && refusal.Cause <= len(causes) {
			cause = causes[refusal.Cause-1]
		}
		return result, &fault.Error{Code: refusal.Code, Message: refusal.Message, Cause: cause}
	case err == nil && result == nil:
		err = io.ErrUnexpectedEOF
	case err == nil:
		err = restoreData(result)
	}
	return result, decodeFault(err)
}

// restoreData gives a result's Data, which arrives as maps and lists, the type that the engine gave it.
func restoreData(result any) error {
	switch result := result.(type) {
	case *api.SessionResult:
		if _, many := result.Data.([]any); many {
			return retype[[]api.Session](&result.Data)
		} else if result.Data != nil {
			return retype[*api.Session](&result.Data)
		}
	case *api.FileResult:
		if _, many := result.Data.([]any); many {
			return retype[[]api.FileEntry](&result.Data)
		}
	}
	return nil
}

func retype[T any](field *any) error {
	var typed T
	encoded, err := encoding.Marshal(*field)
	if err == nil {
		err = resultDecoding.Unmarshal(encoded, &typed)
	}
	*field = typed
	return err
}

func decodeFault(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.Unavailable, "the client and the server are different builds of ctrbox (%v); restart both, or on a Mac run `ctrbox setup`", err)
}
