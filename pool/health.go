package pool

import (
	"slices"
	"time"

	"ctrbox/internal/api/stored"
	"ctrbox/internal/async/retry"
)

// Stats counts a pool's items: Total, Available, InUse, ByLanguage (by Group), Healthy and Unhealthy. Hits and Misses count calls.
type Stats = stored.PoolStats

// Stats counts items that exist. One that is being scrubbed or checked is in use.
func (p *Pool[T]) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := Stats{ByLanguage: map[string]int{}, Unhealthy: p.unhealthy}
	for _, calls := range p.calls {
		stats.Hits, stats.Misses = stats.Hits+calls.hits, stats.Misses+calls.misses
	}
	for _, s := range p.kinds {
		stats.Available += len(s.idle)
		stats.InUse += s.busy + s.testing
		if existing := s.size() - s.starting; existing > 0 {
			stats.ByLanguage[s.Group] += existing
		}
	}
	stats.Total = stats.Available + stats.InUse
	stats.Healthy = stats.Total
	return stats
}

// StatsOf is Stats as one owner may see it: the idle items that could serve them, their leases, and their own calls.
func (p *Pool[T]) StatsOf(owner string) Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	calls := p.calls[owner]
	stats := Stats{ByLanguage: map[string]int{}, InUse: p.held[owner], Hits: calls.hits, Misses: calls.misses}
	for _, s := range p.kinds {
		for _, e := range s.idle {
			if e.uses == 0 && (s.Owner == "" || s.Owner == owner) || e.owner == owner {
				stats.Available++
				stats.ByLanguage[s.Group]++
			}
		}
	}
	stats.Total = stats.Available + stats.InUse
	stats.Healthy = stats.Total
	return stats
}

func (p *Pool[T]) watch() {
	for retry.Sleep(p.ctx, p.options.CheckEvery) {
		p.change(p.checkIdle)
	}
}

// checkIdle retires the idle items that are not needed, and checks the others. It also forgets the kinds that nothing needs.
func (p *Pool[T]) checkIdle() {
	for key, s := range p.kinds {
		if s.size() == 0 && s.Min == 0 && !slices.ContainsFunc(p.waiters, func(w *waiter[T]) bool { return w.state == s }) {
			delete(p.kinds, key)
		}
		if time.Since(s.lastProgress) > p.options.IdleTime {
			s.demand = 0
		}
		for _, e := range slices.Clone(s.idle) {
			spare := e.uses > 0 || s.fresh() > s.Min+s.demand
			if p.tooOld(e) || spare && time.Since(e.idleSince) > p.options.IdleTime {
				p.evict(e)
				continue
			}
			removeIdle(e)
			p.testInBackground(e, e.item.Check)
		}
	}
}
