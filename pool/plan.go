package pool

import (
	"context"
	"slices"
	"time"
)

const (
	// replanEvery is how often the pool looks again while callers wait or a refill is due.
	replanEvery = 10 * time.Millisecond
	// quietTime is the gap between calls in which a refill may start.
	quietTime = 20 * time.Millisecond
	// stallTime is how long callers wait for busy items on a saturated host before they get their own.
	stallTime  = 400 * time.Millisecond
	retryAfter = 5 * time.Second
	// demandPerCPU bounds the fresh items that are kept beyond Min.
	demandPerCPU = 4
)

// plan hands out what is ready, and makes what is missing.
func (p *Pool[T]) plan() {
	if p.closed {
		return
	}
	for p.serveNext() {
	}
	p.refuse(errNotReady, func(w *waiter[T]) bool { return w.readyOnly && (w.Fresh || w.state.testing == 0) })
	if len(p.waiters) > 0 {
		p.grow()
		p.replan.Reset(replanEvery)
		return
	}
	p.spareCPUSince = time.Time{}
	if !p.options.OnDemand {
		p.refill()
	}
}

// serveNext serves one waiter, the earliest of the owner that holds the fewest items.
func (p *Pool[T]) serveNext() bool {
	next := -1
	for i, w := range p.waiters {
		if (next < 0 || p.held[w.Owner] < p.held[p.waiters[next].Owner]) && p.match(w) != nil {
			next = i
		}
	}
	if next < 0 {
		return false
	}
	p.serve(p.waiters[next])
	p.waiters = slices.Delete(p.waiters, next, next+1)
	return true
}

func (p *Pool[T]) serve(w *waiter[T]) bool {
	e := p.match(w)
	if e == nil {
		return false
	}
	removeIdle(e)
	p.beginLease(e, w.Owner)
	w.answer <- answer[T]{entry: e}
	return true
}

// match prefers the owner's most recently used item, which leaves the fresh ones to sessions and lets spare ones retire.
func (p *Pool[T]) match(w *waiter[T]) *entry[T] {
	var fresh *entry[T]
	for _, e := range slices.Backward(w.state.idle) {
		if e.uses == 0 {
			fresh = e
		} else if !w.Fresh && e.owner == w.Owner && !p.tooOld(e) {
			return e
		}
	}
	return fresh
}

func removeIdle[T Item](e *entry[T]) {
	e.state.idle = slices.DeleteFunc(e.state.idle, func(other *entry[T]) bool { return other == e })
}

// grow starts an item for each waiter that the items already starting will not serve.
func (p *Pool[T]) grow() {
	hasSpareCPU := p.hasSpareCPU()
	waiting := map[*kindState[T]]int{}
	for _, w := range slices.Clone(p.waiters) {
		s := w.state
		if waiting[s]++; waiting[s] <= s.starting || w.readyOnly {
			continue
		}
		// Past one item for each core, another one helps only if the calls leave the cores idle, or take long.
		willReturn := !w.Fresh && p.options.MaxUses > 1 && s.size() > p.cpus
		if willReturn && !hasSpareCPU && time.Since(s.lastProgress) < stallTime {
			continue
		}
		if p.count(func(s *kindState[T]) int { return s.starting }) >= 2*p.cpus || !p.makeRoom(s) {
			return
		}
		p.startItem(s, s.New)
	}
}

// hasSpareCPU reports that the CPUs have not been saturated for a while. A single sample would often fall between two calls.
func (p *Pool[T]) hasSpareCPU() bool {
	// Samples are rationed, because each waiting call plans several times, and a sample itself takes CPU time.
	if time.Since(p.saturatedAt) < replanEvery/2 {
		return false
	}
	if p.options.Saturated != nil && p.options.Saturated() {
		p.spareCPUSince, p.saturatedAt = time.Time{}, time.Now()
		return false
	}
	if p.spareCPUSince.IsZero() {
		p.spareCPUSince = time.Now()
	}
	return time.Since(p.spareCPUSince) >= 2*replanEvery
}

// makeRoom evicts an idle item where Max or the host's memory calls for it, and reports whether one more fits now.
func (p *Pool[T]) makeRoom(s *kindState[T]) bool {
	fits := p.fitsInMemory(s)
	if fits && p.size() < p.options.Max {
		return true
	}
	if oldest := p.leastRecentlyUsed(); oldest != nil {
		p.evict(oldest)
		p.lastEviction = time.Now()
		return fits
	}
	if !fits && p.size() == 0 && time.Since(p.lastEviction) > stallTime {
		p.refuse(ErrNoMemory, func(w *waiter[T]) bool { return w.state == s })
	}
	return false
}

func (p *Pool[T]) fitsInMemory(s *kindState[T]) bool {
	if p.options.FreeMemory == nil {
		return true
	}
	needed := s.MemoryBytes
	for _, other := range p.kinds {
		needed += int64(other.starting) * other.MemoryBytes
	}
	return p.options.FreeMemory() >= needed
}

func (p *Pool[T]) leastRecentlyUsed() *entry[T] {
	var oldest *entry[T]
	for _, s := range p.kinds {
		for _, e := range s.idle {
			if oldest == nil || e.idleSince.Before(oldest.idleSince) {
				oldest = e
			}
		}
	}
	return oldest
}

func (p *Pool[T]) evict(e *entry[T]) {
	removeIdle(e)
	p.discard(e)
}

// refill makes the missing items, and evicts nothing for them. While a kind's callers find none, it makes several at once.
// Otherwise it makes one at a time, and starts only between calls.
func (p *Pool[T]) refill() {
	for p.size() < p.options.Max {
		starting := p.count(func(s *kindState[T]) int { return s.starting })
		// An owner's items may take seconds to make, so the others do not wait for them.
		startingShared := p.count(func(s *kindState[T]) int {
			if s.Owner != "" {
				return 0
			}
			return s.starting
		})
		var next *kindState[T]
		for _, s := range p.kinds {
			hasTurn := starting == 0 || startingShared == 0 && s.Owner == "" || s.demand > 0 && starting <= p.cpus
			if hasTurn && s.isShort() && (next == nil || s.lastProgress.After(next.lastProgress)) {
				next = s
			}
		}
		switch {
		case next == nil:
			return
		case next.demand == 0 && time.Since(p.lastAcquire) < quietTime:
			p.replan.Reset(quietTime)
			return
		case !p.fitsInMemory(next):
			return
		case next.demand == 0 && next.NewSpare != nil:
			p.startItem(next, next.NewSpare)
		default:
			p.startItem(next, next.New)
		}
	}
}

// isShort reports whether one more item should be made ahead.
func (s *kindState[T]) isShort() bool {
	ready := s.fresh() + s.starting
	if s.CountUsed {
		ready = s.size()
	}
	return ready < s.Min+s.demand && (s.Max == 0 || s.size() < s.Max) && time.Since(s.failedAt) > retryAfter
}

func (s *kindState[T]) fresh() int {
	count := s.testingFresh
	for _, e := range s.idle {
		if e.uses == 0 {
			count++
		}
	}
	return count
}

func (p *Pool[T]) startItem(s *kindState[T], build func(context.Context) (T, error)) {
	s.starting++
	p.work.Go(func() {
		item, err := build(p.ctx)
		p.report(err)
		p.change(func() {
			s.starting--
			if err == nil {
				p.addIdle(&entry[T]{item: item, state: s, created: time.Now(), idleSince: time.Now()})
				return
			}
			s.failedAt = time.Now()
			// A waiter that can expect a used item to come back goes on waiting. The others would only meet the same failure.
			p.refuse(err, func(w *waiter[T]) bool { return w.state == s && (w.Fresh || s.busy+s.testing == 0) })
		})
	})
}

func (p *Pool[T]) refuse(err error, which func(*waiter[T]) bool) {
	p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter[T]) bool {
		if !which(w) {
			return false
		}
		w.answer <- answer[T]{err: err}
		return true
	})
}

func (p *Pool[T]) size() int { return p.count((*kindState[T]).size) }

func (p *Pool[T]) count(of func(*kindState[T]) int) int {
	total := 0
	for _, s := range p.kinds {
		total += of(s)
	}
	return total
}
