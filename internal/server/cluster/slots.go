package cluster

import (
	"context"
	"sync"
	"sync/atomic"
)

// slot is what this replica knows of one key.
type slot struct {
	key   string
	table *slots
	// running counts the requests that a move waits for, and making those that have claimed the key and may not have stored a session yet.
	running, making atomic.Int32
	// departures counts the moves that have begun.
	departures atomic.Int32
	// references is guarded by the table's mutex.
	references int

	// locked holds a value while the key's object or record is examined or changes hands. It guards here.
	locked chan struct{}
	// here says that requests for the key go to this replica's engine with no further look.
	here bool
}

// slots keeps a slot while it is in use, or its key is here.
type slots struct {
	mu  sync.Mutex
	all map[string]*slot
}

func (t *slots) lock(ctx context.Context, key string) (*slot, error) {
	t.mu.Lock()
	s := t.all[key]
	if s == nil {
		if t.all == nil {
			t.all = map[string]*slot{}
		}
		s = &slot{key: key, table: t, locked: make(chan struct{}, 1)}
		t.all[key] = s
	}
	s.references++
	t.mu.Unlock()
	// A free lock is taken even if the caller's patience has run out.
	select {
	case s.locked <- struct{}{}:
		return s, nil
	default:
	}
	select {
	case s.locked <- struct{}{}:
		return s, nil
	case <-ctx.Done():
		t.release(s)
		return nil, ctx.Err()
	}
}

func (s *slot) unlock() {
	<-s.locked
	s.table.release(s)
}

func (t *slots) retain(s *slot) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.references++
}

func (t *slots) release(s *slot) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// With no reference left, nobody holds the lock.
	if s.references--; s.references == 0 && !s.here {
		delete(t.all, s.key)
	}
}

// making returns the keys whose sessions are being made or fetched. It takes no slot's lock.
func (t *slots) making() map[string]bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	keys := map[string]bool{}
	for key, s := range t.all {
		if s.making.Load() > 0 {
			keys[key] = true
		}
	}
	return keys
}
