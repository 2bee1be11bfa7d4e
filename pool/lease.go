package pool

import (
	"context"
	"fmt"
	"time"
)

// replyTime is long enough for a reply to reach its client.
const replyTime = time.Millisecond

// Lease is an item that a caller is using.
type Lease[T Item] struct {
	Item T
	// Hit says that the item was ready when asked for, and Reused that it has served a call before.
	Hit, Reused bool

	pool  *Pool[T]
	entry *entry[T]
	owner string
}

// Release gives the item back after a call, to be scrubbed or replaced. It returns at once.
func (l *Lease[T]) Release() {
	p, e := l.pool, l.entry
	p.change(func() {
		e.owner = l.owner
		e.uses++
		if p.closed || e.uses >= p.options.MaxUses || p.tooOld(e) {
			p.discard(e)
		} else {
			p.testInBackground(e, p.afterReply(e.item.Scrub))
		}
		p.endLease(e, l.owner)
	})
}

// afterReply delays a scrub by replyTime, unless a caller wants an item. Without the delay,
// the scrub would compete for a core with the reply of the call that has just ended.
func (p *Pool[T]) afterReply(scrub func(context.Context) error) func(context.Context) error {
	if len(p.waiters) > 0 {
		return scrub
	}
	if p.nextAcquire == nil {
		p.nextAcquire = make(chan struct{})
	}
	nextAcquire := p.nextAcquire
	return func(ctx context.Context) error {
		select {
		case <-nextAcquire:
		case <-time.After(replyTime):
		}
		return scrub(ctx)
	}
}

// Discard has the item closed. It returns at once.
func (l *Lease[T]) Discard() {
	l.pool.change(func() {
		l.pool.discard(l.entry)
		l.pool.endLease(l.entry, l.owner)
	})
}

// Keep takes the item out of the pool for good. Closing it is then up to the caller.
func (l *Lease[T]) Keep() { l.pool.change(func() { l.pool.endLease(l.entry, l.owner) }) }

func (p *Pool[T]) beginLease(e *entry[T], owner string) {
	e.state.busy++
	e.state.lastProgress = time.Now()
	p.held[owner]++
	p.work.Add(1)
}

func (p *Pool[T]) endLease(e *entry[T], owner string) {
	e.state.busy--
	e.idleSince = time.Now()
	if p.held[owner]--; p.held[owner] == 0 {
		delete(p.held, owner)
	}
	p.work.Done()
}

func (p *Pool[T]) tooOld(e *entry[T]) bool {
	return e.uses > 0 && p.options.MaxAge > 0 && time.Since(e.created) > p.options.MaxAge
}

// testInBackground runs a scrub or a check. An item that passes becomes idle, and one that fails is closed.
func (p *Pool[T]) testInBackground(e *entry[T], test func(context.Context) error) {
	fresh := 1 - min(e.uses, 1)
	e.state.testing++
	e.state.testingFresh += fresh
	p.work.Go(func() {
		err := test(p.ctx)
		if err != nil {
			p.report(fmt.Errorf("replacing a sandbox of %s: %w", e.state.Group, err))
		}
		p.change(func() {
			e.state.testing--
			e.state.testingFresh -= fresh
			if err != nil {
				p.unhealthy++
				p.discard(e)
				return
			}
			p.addIdle(e)
		})
	})
}

func (p *Pool[T]) addIdle(e *entry[T]) {
	if retired := e.state.Owner != "" && e.state.Min == 0; retired || p.closed {
		p.discard(e)
		return
	}
	e.state.idle = append(e.state.idle, e)
}

func (p *Pool[T]) discard(e *entry[T]) { p.work.Go(func() { p.report(e.item.Close()) }) }
