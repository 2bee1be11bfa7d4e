package session

import (
	"context"
	"sync"
	"time"

	"ctrbox/internal/api/fault"
)

// orderPatience bounds how long a request waits for an earlier one that ought to be quick.
const orderPatience = 2 * time.Second

// Lanes keeps one server's requests to a session in their order of arrival.
//
// Every request passes the quick lane. Those that run code, or replace what it runs in, also queue in
// the turn lane, and leave the quick one as soon as they reach its front. So a file operation waits
// for the create before it, but not for running code.
type Lanes struct {
	limit int

	mu sync.Mutex
	// last holds, for each lane, the channel that closes when all who have entered it have left.
	last map[lane]chan struct{}
	// waiting counts by owner, and total is its sum.
	waiting map[string]int
	total   int
}

type lane struct {
	// The owner is part of it, or one who has seen another's id could hold up that session, and time it.
	owner, key string
	turn       bool
}

// NewLanes returns lanes in which at most limit requests wait.
func NewLanes(limit int) *Lanes {
	return &Lanes{limit: limit, last: map[lane]chan struct{}{}, waiting: map[string]int{}}
}

// Order says how a request waits for earlier ones.
type Order int

const (
	// Quick waits only for earlier quick requests, and holds up all later ones.
	Quick Order = iota
	// Turn waits for all earlier requests, and holds up only later turns.
	Turn
	// Exclusive waits for all earlier requests, and holds up all later ones.
	Exclusive
)

// Enter takes a place in line, calls arrived, and waits. The returned function leaves the line.
func (l *Lanes) Enter(ctx context.Context, ref Ref, order Order, arrived func()) (func(), error) {
	l.mu.Lock()
	if l.full(ref.owner) && l.last[lane{ref.owner, ref.key, order != Quick}] != nil {
		l.mu.Unlock()
		return nil, fault.New(fault.Busy, "%d calls are already waiting, which is the limit (limits.queue); let some finish, then repeat this one", l.limit)
	}
	l.count(ref.owner, 1)
	quickAhead, leaveQuick := l.join(lane{owner: ref.owner, key: ref.key})
	var turnAhead <-chan struct{}
	leaveTurn := func() {}
	if order != Quick {
		turnAhead, leaveTurn = l.join(lane{owner: ref.owner, key: ref.key, turn: true})
	}
	l.mu.Unlock()
	arrived()

	if quickAhead != nil {
		patience, cancel := context.WithTimeout(ctx, orderPatience)
		await(patience, quickAhead)
		cancel()
	}
	if order == Turn {
		leaveQuick()
	}
	if turnAhead != nil {
		await(ctx, turnAhead)
	}
	l.mu.Lock()
	l.count(ref.owner, -1)
	l.mu.Unlock()
	leave := func() { leaveQuick(); leaveTurn() }
	if ctx.Err() != nil {
		leave()
		return nil, ctx.Err()
	}
	return leave, nil
}

// full needs mu held. It still admits an owner that has less than its share of a full queue.
func (l *Lanes) full(owner string) bool {
	own := l.waiting[owner]
	return l.total >= l.limit && own > 0 && own >= l.limit/len(l.waiting)
}

func (l *Lanes) count(owner string, change int) {
	l.total += change
	if l.waiting[owner] += change; l.waiting[owner] == 0 {
		delete(l.waiting, owner)
	}
}

// join needs mu held. It returns nil for an empty lane.
func (l *Lanes) join(which lane) (<-chan struct{}, func()) {
	ahead, left := l.last[which], make(chan struct{})
	l.last[which] = left
	leave := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		close(left)
		if l.last[which] == left {
			delete(l.last, which)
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

func await(ctx context.Context, done <-chan struct{}) {
	select {
	case <-done:
	case <-ctx.Done():
	}
}
