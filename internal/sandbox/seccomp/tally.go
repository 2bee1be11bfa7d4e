//go:build linux

package seccomp

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// The wait before repeats are reported doubles between these bounds, so an endless flood makes few events.
const (
	firstPeriod = time.Second
	lastPeriod  = time.Minute
)

// tally counts one sandbox's denied calls. The profile bounds how many names there can be.
type tally struct {
	mu sync.Mutex
	// names were denied since the last take.
	names []string
	// repeats have not been reported. They are due at flushAt, which is zero when there are none.
	repeats map[string]int
	flushAt time.Time
	period  time.Duration
}

// add counts a call, and reports whether it is the first of its name, which the caller then reports.
func (t *tally) add(name string, now time.Time) (first bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.names, name) {
		t.names = append(t.names, name)
		return true
	}
	if t.repeats == nil {
		t.repeats = map[string]int{}
		t.period = min(max(2*t.period, firstPeriod), lastPeriod)
		t.flushAt = now.Add(t.period)
	}
	t.repeats[name]++
	return false
}

func (t *tally) take() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	names := t.names
	t.names, t.period = nil, 0
	return names
}

func (t *tally) hasNames() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.names) > 0
}

func (t *tally) deadline() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.flushAt
}

func (t *tally) due(now time.Time) bool {
	at := t.deadline()
	return !at.IsZero() && !now.Before(at)
}

// drain returns the repeats, by name, and starts counting afresh.
func (t *tally) drain() []Violation {
	t.mu.Lock()
	defer t.mu.Unlock()
	var all []Violation
	for _, name := range slices.Sorted(maps.Keys(t.repeats)) {
		all = append(all, Violation{Syscall: name, Count: t.repeats[name]})
	}
	t.repeats, t.flushAt = nil, time.Time{}
	return all
}
