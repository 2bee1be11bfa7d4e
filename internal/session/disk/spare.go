package disk

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// spares holds empty, mounted disks for new sessions.
type spares struct {
	work sync.WaitGroup

	mu    sync.Mutex
	ready []string
	// minimum is how many there should be, and demand how many more, because recent sessions found none.
	minimum, demand int
	making          int
	// calm ends the demand once no disk has been taken for the time idle.
	calm *time.Timer
	idle time.Duration
}

// KeepSpare makes disks in the background until so many wait. Unless that is 0, a burst of sessions raises the number for the time idle.
func (s *Store) KeepSpare(count int, idle time.Duration) {
	s.spares.mu.Lock()
	defer s.spares.mu.Unlock()
	s.spares.minimum, s.spares.demand, s.spares.idle = count, 0, idle
	s.balanceSpares()
}

// takeSpare returns "" if none is ready.
func (s *Store) takeSpare() (id string) {
	p := &s.spares
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.minimum == 0 {
		return ""
	}
	if last := len(p.ready) - 1; last >= 0 {
		id, p.ready = p.ready[last], p.ready[:last]
	} else {
		p.demand = min(p.demand+1, 4*runtime.NumCPU())
	}
	if p.calm == nil {
		p.calm = time.AfterFunc(p.idle, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.demand = 0
			s.balanceSpares()
		})
	}
	p.calm.Reset(p.idle)
	return id
}

// Refill replaces the spare disks that have been taken. It is apart from New, so that it need not slow the session that took one.
func (s *Store) Refill() {
	s.spares.mu.Lock()
	defer s.spares.mu.Unlock()
	s.balanceSpares()
}

// balanceSpares needs the lock. It gives up at a failure, which the next New meets again and reports.
func (s *Store) balanceSpares() {
	p := &s.spares
	for len(p.ready) > p.minimum+p.demand {
		surplus := p.ready[0]
		p.ready = p.ready[1:]
		p.work.Go(func() { _ = s.Remove(surplus) }) // The sweep removes what this misses.
	}
	for ; len(p.ready)+p.making < p.minimum+p.demand && p.making < min(1+p.demand, runtime.NumCPU()); p.making++ {
		p.work.Go(func() {
			id, err := s.create(context.Background(), s.sizes.Usual)
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.making--; err == nil {
				p.ready = append(p.ready, id)
				s.balanceSpares()
			}
		})
	}
}

// Close removes the spare disks.
func (s *Store) Close() {
	s.KeepSpare(0, 0)
	s.spares.work.Wait()
}
