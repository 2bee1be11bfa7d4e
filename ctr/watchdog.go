package ctr

import (
	"context"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// probeEvery is how often containerd is asked for its version while calls are under way.
	probeEvery = time.Second
	// containerd counts as hanging if it does not tell its version within hangTimeout.
	hangTimeout = 8 * time.Second
	// recheckEvery is the pause between probes of a containerd that hangs.
	recheckEvery = 100 * time.Millisecond
)

var errHangs = status.Error(codes.Unavailable, "containerd does not answer")

type probeKey struct{}

// watchdog tells a containerd that hangs from a call that takes long. While containerd hangs, it fails the calls
// under way and all new ones at once, so that a caller does not wait out one timeout for each step and each undo.
// gRPC's own pings cannot do this, because containerd closes a connection that pings often.
type watchdog struct {
	probe func(context.Context) error

	mu                      sync.Mutex
	conn                    net.Conn
	calls                   int
	watching, hangs, closed bool
}

// connected notes the connection that carries all calls from now on.
func (w *watchdog) connected(conn net.Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.conn = conn
}

// admit counts a call until the returned function is called, which can be repeated.
func (w *watchdog) admit(ctx context.Context) (func(), error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.hangs && ctx.Value(probeKey{}) == nil {
		return nil, errHangs
	}
	w.calls++
	if !w.watching {
		w.watching = true
		time.AfterFunc(probeEvery, w.watch)
	}
	return sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.calls--
	}), nil
}

func (w *watchdog) watch() {
	for w.needed() {
		ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), probeKey{}, true), hangTimeout)
		began, err := time.Now(), w.probe(ctx)
		cancel()
		time.Sleep(w.applyProbe(err, time.Since(began)))
	}
}

func (w *watchdog) needed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watching = !w.closed && (w.calls > 0 || w.hangs)
	return w.watching
}

// applyProbe acts on a probe's result, and returns the pause before the next one.
func (w *watchdog) applyProbe(err error, took time.Duration) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case err == nil:
		w.hangs = false
	// A probe that ends far too late shows that this process was stopped, not containerd.
	case !w.hangs && status.Code(err) == codes.DeadlineExceeded && took < 2*hangTimeout:
		w.hangs = true
		if w.conn != nil {
			_ = w.conn.Close()
		}
	}
	if w.hangs {
		return recheckEvery
	}
	return probeEvery
}

func (w *watchdog) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
}
