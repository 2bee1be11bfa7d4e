// Package admission counts a server's requests and unread replies by owner. It bounds the
// memory that they take, and lets the server drain: finish the requests that it has, and take no new ones.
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
	// ownersInMemory bounds the bytes of all owners together, as a multiple of one owner's.
	ownersInMemory = 4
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

	requestBytes, replyBytes int64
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
	// These are the sums over all owners.
	requestBytes, replyBytes int64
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
	usage := g.usageOf(owner)
	// An owner with nothing under way always gets in, so that others cannot lock them out.
	if usage.Running >= g.maxRunning || bytes > SmallRequest && usage.requestBytes > 0 && !fits(bytes, usage.requestBytes, g.requestBytes, g.maxBytes) {
		usage.Refused++
		return nil, fault.New(fault.Busy,
			"too many requests are under way (limits.queue, limits.request); repeat this one when your others have been answered")
	}
	usage.Running++
	usage.requestBytes += bytes
	g.requestBytes += bytes
	g.running.Add(1)
	began := time.Now()
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		usage.Running--
		usage.Answered++
		usage.requestBytes -= bytes
		g.requestBytes -= bytes
		usage.Time += time.Since(began)
		g.running.Done()
	}, nil
}

// fits reports whether size more bytes keep an owner within limit, and all owners together within theirs.
func fits(size, own, total, limit int64) bool {
	return own+size <= limit && total+size <= ownersInMemory*limit
}

// usageOf needs mu held.
func (g *Gate) usageOf(owner string) *Usage {
	if g.owners[owner] == nil {
		g.owners[owner] = &Usage{}
	}
	return g.owners[owner]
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
