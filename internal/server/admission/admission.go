// Package admission counts a shared server's requests by owner. It keeps one owner from taking all the server's
// memory, and lets the server drain: finish the requests that it has, and take no new ones.
package admission

import (
	"sync"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
)

const (
	// SmallRequest is the size up to which a request is let in whatever its owner's other requests hold.
	// That way an owner can still interrupt or destroy a session.
	SmallRequest = 64 << 10
	// requestsInMemory bounds the bytes of an owner's unanswered requests, as a multiple of the largest.
	requestsInMemory = 4
)

// ErrClosed refuses a request that has not started, and so can be repeated.
var ErrClosed = fault.New(fault.Unavailable, "the server is stopping; repeat the call when it is back")

// ErrCutOff answers a request whose context ended before it had a result.
var ErrCutOff = fault.New(fault.Unavailable,
	"the server is stopping, or the call was cancelled; a session's code goes on unless cancelled, and a call with no code waits for it")

// Usage is what an owner has asked of this server.
type Usage struct {
	Running, Answered, Refused int
	// Time is how long the answered requests took together.
	Time time.Duration

	bytes int64
}

// Gate admits or refuses requests. It is safe for concurrent use.
type Gate struct {
	maxRunning int
	maxBytes   int64
	closing    chan struct{}
	running    sync.WaitGroup

	mu     sync.Mutex
	closed bool
	owners map[string]*Usage
}

// New returns an open gate. It lets more requests pass than the engine can run and queue, so that the engine's refusal comes first.
func New(settings *config.Config) *Gate {
	limits := settings.Limits
	return &Gate{
		maxRunning: 2*limits.Queue + limits.Sessions + settings.Pool.Max, maxBytes: requestsInMemory * int64(limits.Request),
		closing: make(chan struct{}), owners: map[string]*Usage{},
	}
}

// Enter admits a request of so many bytes. The returned function must be called once it is answered.
func (g *Gate) Enter(owner string, bytes int64) (leave func(), _ error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, ErrClosed
	}
	usage := g.owners[owner]
	if usage == nil {
		usage = &Usage{}
		g.owners[owner] = usage
	}
	if usage.Running >= g.maxRunning || bytes > SmallRequest && usage.bytes > 0 && usage.bytes+bytes > g.maxBytes {
		usage.Refused++
		return nil, fault.New(fault.Busy,
			"too many of your requests are under way (limits.queue, limits.request); repeat this one when others have been answered")
	}
	usage.Running++
	usage.bytes += bytes
	g.running.Add(1)
	began := time.Now()
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		usage.Running--
		usage.Answered++
		usage.bytes -= bytes
		usage.Time += time.Since(began)
		g.running.Done()
	}, nil
}

// Usage returns an owner's, or with "" everybody's.
func (g *Gate) Usage(owner string) (total Usage) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for name, usage := range g.owners {
		if owner == "" || name == owner {
			total.Running += usage.Running
			total.Answered += usage.Answered
			total.Refused += usage.Refused
			total.Time += usage.Time
		}
	}
	return total
}

// Closing closes when Drain begins.
func (g *Gate) Closing() <-chan struct{} { return g.closing }

// Drain refuses new requests, and reports whether the others were answered in time. It can be repeated.
func (g *Gate) Drain(timeout time.Duration) bool {
	g.mu.Lock()
	if !g.closed {
		g.closed = true
		close(g.closing)
	}
	g.mu.Unlock()
	empty := make(chan struct{})
	go func() { g.running.Wait(); close(empty) }()
	select {
	case <-empty:
		return true
	case <-time.After(timeout):
		return false
	}
}
