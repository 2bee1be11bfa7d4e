// Package pool keeps sandboxes warm.
//
// A Kind says how to make one sort of Item. Acquire hands out an item as a Lease, which its holder
// ends with exactly one of Release, Discard and Keep. A released item is scrubbed, off the caller's
// path, and then serves only the same owner again. An item that has never been used is "fresh".
//
// One function, plan, decides what to hand out, make and evict. It runs under the pool's lock after
// every change, and everything slow runs outside that lock.
package pool

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"
)

// The ways in which Acquire refuses.
var (
	ErrQueueFull = errors.New("too many calls are waiting")
	ErrNoMemory  = errors.New("the host has too little memory available")
	ErrClosed    = errors.New("the pool is closed")

	errNotReady = errors.New("no item is ready")
)

// Item is a warm sandbox.
type Item interface {
	// Check fails unless the idle item can serve.
	Check(context.Context) error
	// Scrub removes all that a call left. An error has the item replaced.
	Scrub(context.Context) error
	Close() error
}

// Kind is one sort of item. The pool tells kinds apart by Key, and forgets one that has no items, no callers and no Min.
type Kind[T Item] struct {
	Key string
	// Group is the name under which Stats counts it.
	Group string
	// Min is how many fresh items to keep ready, once the kind has been warmed or used. Unless it is 0, misses raise it for a while.
	Min int
	// MemoryBytes is about what an item takes while it serves an ordinary call.
	MemoryBytes int64
	New         func(context.Context) (T, error)

	// NewSpare, if set, replaces New where nobody is in a hurry, and may take longer to prepare the item.
	NewSpare func(context.Context) (T, error)
	// CountUsed lets items that have served a call count towards Min, until a caller needs a fresh one.
	CountUsed bool
	// Max, unless it is 0, caps the items that are made to keep Min.
	Max int
	// Owner, if set, is the only one whom the items serve, through AcquireReady. Retire closes them all, also those in use when they return.
	Owner string
}

// Options bounds a pool. A zero number takes its default.
type Options struct {
	// Max caps the items of all kinds together; the default is 32.
	Max int
	// Queue caps the callers that wait; the default is 1,024.
	Queue int
	// MaxUses is how many calls an item serves; the default, 1, means no reuse. MaxAge ends its reuse too.
	MaxUses int
	MaxAge  time.Duration
	// IdleTime retires an item that its kind's Min does not need; the default is 5 minutes.
	IdleTime time.Duration
	// CheckEvery is the period of health checks; the default is 30 seconds.
	CheckEvery time.Duration
	// OnDemand makes items only for callers that wait, as suits a process that makes one call.
	OnDemand bool

	// FreeMemory, if set, gives the bytes that new items may take.
	FreeMemory func() int64
	// Saturated, if set, reports that the CPUs are all busy, so that more items would serve no more calls.
	Saturated func() bool
	// Report, if set, is told why an item was replaced, or could not be made or closed.
	Report func(error)
}

// Need is what a caller asks of an item.
type Need struct {
	Owner string
	// Fresh refuses an item that has served a call.
	Fresh bool
}

// Pool is safe for concurrent use.
type Pool[T Item] struct {
	options Options
	cpus    int
	ctx     context.Context //nolint:containedctx // It ends the background work at Close.
	cancel  context.CancelFunc
	work    sync.WaitGroup

	mu      sync.Mutex
	kinds   map[string]*kindState[T]
	waiters []*waiter[T]
	held    map[string]int // leases by owner
	// nextAcquire, if set, is closed by the next Acquire.
	nextAcquire chan struct{}
	// replan wakes plan for the decisions that depend on time.
	replan        *time.Timer
	lastAcquire   time.Time
	spareCPUSince time.Time
	saturatedAt   time.Time
	// lastEviction tells makeRoom that an evicted item may not have freed its memory yet.
	lastEviction time.Time
	closed       bool

	calls     map[string]callCounts // by owner
	unhealthy int
}

type callCounts struct{ hits, misses int }

// kindState holds the items of one Kind.
type kindState[T Item] struct {
	Kind[T]
	idle []*entry[T]
	// busy counts the items that are leased, testing those being scrubbed or checked, and starting those being made.
	busy, testing, starting int
	// testingFresh counts the fresh ones among testing.
	testingFresh int
	// demand is how many fresh items to keep beyond Min, because recent callers found none.
	demand                 int
	lastProgress, failedAt time.Time
}

func (s *kindState[T]) size() int { return len(s.idle) + s.busy + s.testing + s.starting }

type entry[T Item] struct {
	item               T
	state              *kindState[T]
	owner              string
	uses               int
	created, idleSince time.Time
}

type waiter[T Item] struct {
	Need
	state  *kindState[T]
	answer chan answer[T]
	// readyOnly has no item made for it.
	readyOnly bool
}

type answer[T Item] struct {
	entry *entry[T]
	err   error
}

// New returns an empty pool, which must be closed.
func New[T Item](options Options) *Pool[T] {
	options.Max, options.Queue, options.MaxUses = cmp.Or(options.Max, 32), cmp.Or(options.Queue, 1024), cmp.Or(options.MaxUses, 1)
	options.IdleTime, options.CheckEvery = cmp.Or(options.IdleTime, 5*time.Minute), cmp.Or(options.CheckEvery, 30*time.Second)
	p := &Pool[T]{options: options, cpus: runtime.NumCPU(), kinds: map[string]*kindState[T]{}, held: map[string]int{}, calls: map[string]callCounts{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.replan = time.AfterFunc(time.Hour, func() { p.change(func() {}) })
	p.work.Go(p.watch)
	return p
}

// Warm starts to keep a kind's Min ready.
func (p *Pool[T]) Warm(kind Kind[T]) { p.change(func() { p.stateOf(kind) }) }

// Retire stops keeping a kind ready, and closes its idle items. Those in use go once they have been idle for IdleTime.
func (p *Pool[T]) Retire(key string) {
	p.change(func() {
		if s := p.kinds[key]; s != nil {
			s.Min, s.demand = 0, 0
			for len(s.idle) > 0 {
				p.evict(s.idle[0])
			}
		}
	})
}

// Acquire returns an item, and waits for one where none is ready.
func (p *Pool[T]) Acquire(ctx context.Context, kind Kind[T], need Need) (*Lease[T], error) {
	w := &waiter[T]{Need: need, answer: make(chan answer[T], 1)}
	return p.await(ctx, w, p.enqueue(w, kind))
}

// AcquireReady returns an item of a kind that Warm has added, if one is idle or about to be. Otherwise it returns nil.
func (p *Pool[T]) AcquireReady(ctx context.Context, key string, need Need) *Lease[T] {
	w := &waiter[T]{Need: need, answer: make(chan answer[T], 1), readyOnly: true}
	p.change(func() {
		if w.state = p.kinds[key]; w.state == nil || p.closed {
			w.answer <- answer[T]{err: errNotReady}
			return
		}
		p.noteAcquire()
		p.waiters = append(p.waiters, w)
	})
	lease, _ := p.await(ctx, w, true)
	if lease != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.calls[w.Owner] = callCounts{p.calls[w.Owner].hits + 1, p.calls[w.Owner].misses}
	}
	return lease
}

func (p *Pool[T]) noteAcquire() {
	if p.lastAcquire = time.Now(); p.nextAcquire != nil {
		close(p.nextAcquire)
		p.nextAcquire = nil
	}
}

func (p *Pool[T]) await(ctx context.Context, w *waiter[T], hit bool) (*Lease[T], error) {
	select {
	case got := <-w.answer:
		if got.err != nil {
			return nil, got.err
		}
		return &Lease[T]{Item: got.entry.item, Hit: hit, Reused: got.entry.uses > 0, pool: p, entry: got.entry, owner: w.Owner}, nil
	case <-ctx.Done():
		p.change(func() { p.withdraw(w) })
		return nil, ctx.Err()
	}
}

// enqueue reports whether an item was ready at once.
func (p *Pool[T]) enqueue(w *waiter[T], kind Kind[T]) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		w.answer <- answer[T]{err: ErrClosed}
		return false
	}
	defer p.plan()
	p.noteAcquire()
	w.state = p.stateOf(kind)
	w.state.CountUsed = w.state.CountUsed && !w.Fresh
	calls := p.calls[w.Owner]
	if p.serve(w) {
		p.calls[w.Owner] = callCounts{calls.hits + 1, calls.misses}
		return true
	}
	if p.queueFull(w.Owner) {
		w.answer <- answer[T]{err: ErrQueueFull}
		return false
	}
	p.calls[w.Owner] = callCounts{calls.hits, calls.misses + 1}
	if kind.Min > 0 && (w.Fresh || p.options.MaxUses == 1) {
		w.state.demand = min(w.state.demand+1, demandPerCPU*p.cpus)
	}
	p.waiters = append(p.waiters, w)
	return false
}

// queueFull reports whether an owner must be refused. An owner with less than an equal share of a full queue may still wait.
func (p *Pool[T]) queueFull(owner string) bool {
	if len(p.waiters) < p.options.Queue {
		return false
	}
	waiting := map[string]int{owner: 0}
	for _, w := range p.waiters {
		waiting[w.Owner]++
	}
	return waiting[owner] >= p.options.Queue/len(waiting)
}

func (p *Pool[T]) withdraw(w *waiter[T]) {
	p.waiters = slices.DeleteFunc(p.waiters, func(other *waiter[T]) bool { return other == w })
	select {
	case got := <-w.answer:
		if got.entry != nil {
			p.endLease(got.entry, w.Owner)
			p.addIdle(got.entry)
		}
	default:
	}
}

func (p *Pool[T]) stateOf(kind Kind[T]) *kindState[T] {
	if p.kinds[kind.Key] == nil {
		p.kinds[kind.Key] = &kindState[T]{Kind: kind, lastProgress: time.Now()}
	}
	return p.kinds[kind.Key]
}

// change runs alter under the lock, and then plans again.
func (p *Pool[T]) change(alter func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	alter()
	p.plan()
}

// Close refuses those who wait, closes every item, and returns once all leases have ended. It can be repeated.
func (p *Pool[T]) Close() {
	p.change(func() {
		p.closed = true
		p.replan.Stop()
		p.refuse(ErrClosed, func(*waiter[T]) bool { return true })
		for _, s := range p.kinds {
			for len(s.idle) > 0 {
				p.evict(s.idle[0])
			}
		}
	})
	p.cancel()
	p.work.Wait()
}

func (p *Pool[T]) report(err error) {
	if err != nil && p.options.Report != nil && p.ctx.Err() == nil {
		p.options.Report(err)
	}
}
