// Package dispatch keeps one server's requests to a session in their order of arrival.
//
// Each session has two lanes. Every request passes through the quick lane. A request that runs code, or replaces
// what code runs in, also queues in the turn lane. So a file operation waits for the create before it, but not for running code.
package dispatch

import (
	"cmp"
	"context"
	"sync"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

// quickPatience bounds how long a request waits for an earlier one that ought to be quick.
const quickPatience = 2 * time.Second

// Order says how a request waits for earlier ones.
type Order int

const (
	// Quick waits only for earlier quick requests, and holds up all later ones.
	Quick Order = iota
	// Turn waits for all earlier requests, and holds up only later turns.
	Turn
	// Exclusive waits for all earlier requests, and holds up all later ones.
	Exclusive
	// Target is for the name that a fork creates. It waits like Quick, and holds up later requests like Exclusive.
	Target
)

// Place names a session by its key, and says how a request waits for it.
type Place struct {
	Key   string
	Order Order
}

// Dispatcher is safe for concurrent use.
type Dispatcher struct {
	limit int

	mu sync.Mutex
	// last holds, for each lane, the channel that closes when all who have entered it have left.
	last map[lane]chan struct{}
	// waiting counts by owner, and total is its sum.
	waiting map[string]int
	total   int
}

type lane struct {
	// Without the owner, one who has seen another's session id could hold up that session, and time it.
	owner, key string
	turn       bool
}

// New returns a Dispatcher in which at most limit requests wait.
func New(limit int) *Dispatcher {
	return &Dispatcher{limit: limit, last: map[lane]chan struct{}{}, waiting: map[string]int{}}
}

// Do puts a request in line at once, in all its places. The returned function must be called exactly once:
// it waits until the request is next, and then runs work.
func Do[T any](ctx context.Context, d *Dispatcher, caller api.Caller, places []Place, work func() (T, error)) func() (T, error) {
	if len(places) == 0 {
		return work
	}
	tickets, err := d.enter(caller.Owner, places)
	return func() (none T, _ error) {
		if err != nil {
			return none, err
		}
		for _, t := range tickets {
			defer t.leaveQuick()
			defer t.leaveTurn()
			err = cmp.Or(err, t.wait(ctx, caller))
		}
		d.mu.Lock()
		d.count(caller.Owner, -1)
		d.mu.Unlock()
		if err != nil {
			return none, err
		}
		return work()
	}
}

// ticket is a request's position in one session's lanes. A nil channel means that nobody is ahead.
type ticket struct {
	order                 Order
	quickAhead, turnAhead <-chan struct{}
	leaveQuick, leaveTurn func()
}

// enter joins all the lanes in one step, so two requests can never wait for each other.
func (d *Dispatcher) enter(owner string, places []Place) (tickets []ticket, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if first := places[0]; d.full(owner) && d.last[lane{owner, first.Key, first.Order != Quick}] != nil {
		return nil, QueueFull(d.limit)
	}
	d.count(owner, 1)
	for _, place := range places {
		t := ticket{order: place.Order, leaveTurn: func() {}}
		t.quickAhead, t.leaveQuick = d.join(lane{owner, place.Key, false})
		if place.Order != Quick {
			t.turnAhead, t.leaveTurn = d.join(lane{owner, place.Key, true})
		}
		tickets = append(tickets, t)
	}
	return tickets, nil
}

// QueueFull is the answer to a request that would have to wait while limits.queue others do.
func QueueFull(limit int) error {
	return fault.Wrap(api.ErrFull, fault.Busy, "%d calls are already waiting, which is the limit (limits.queue); let some finish, then repeat this one", limit)
}

func (t ticket) wait(ctx context.Context, caller api.Caller) error {
	if t.quickAhead != nil {
		brief, cancel := context.WithTimeout(ctx, quickPatience)
		defer cancel()
		await(brief, t.quickAhead)
	}
	if t.order == Turn {
		t.leaveQuick()
	}
	if t.turnAhead != nil && t.order != Target {
		waiting, cancel := caller.Patient(ctx, 0)
		defer cancel()
		if !await(waiting, t.turnAhead) && api.OutOfPatience(waiting) {
			return fault.New(fault.Busy, "earlier calls to this session are still under way, so this one did nothing; repeat it, or interrupt the session")
		}
	}
	return ctx.Err()
}

// full needs mu held. It still admits an owner that has less than its share of a full queue.
func (d *Dispatcher) full(owner string) bool {
	own := d.waiting[owner]
	return d.total >= d.limit && own > 0 && own >= d.limit/len(d.waiting)
}

func (d *Dispatcher) count(owner string, change int) {
	d.total += change
	if d.waiting[owner] += change; d.waiting[owner] == 0 {
		delete(d.waiting, owner)
	}
}

// join needs mu held. It returns nil for an empty lane.
func (d *Dispatcher) join(which lane) (<-chan struct{}, func()) {
	ahead, left := d.last[which], make(chan struct{})
	d.last[which] = left
	leave := func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		close(left)
		if d.last[which] == left {
			delete(d.last, which)
		}
	}
	if ahead == nil {
		return nil, sync.OnceFunc(leave)
	}
	return ahead, sync.OnceFunc(func() {
		select {
		case <-ahead:
			leave()
		default:
			// One who gives up early must not let those behind overtake those ahead.
			go func() { <-ahead; leave() }()
		}
	})
}

// await reports whether done has closed.
func await(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
