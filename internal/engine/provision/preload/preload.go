// Package preload learns which libraries an owner's programs import first, and keeps sandboxes ready that have imported them.
//
// Such a sandbox serves one owner and one layer, and only programs that begin by importing all that it has loaded.
// No caller waits for one to be made.
package preload

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"ctrbox/pool"
)

const (
	// copies is how many sandboxes a set of modules has: one that one-shots reuse, and an unused one for a session.
	copies = 2
	// maxSets bounds the sets that are remembered.
	maxSets = 256
)

// Item is a sandbox.
type Item interface {
	pool.Item
	HeldBytes() int64
}

// Source says whose sandboxes are meant, and how to make them.
type Source[T Item] struct {
	Owner, Layer string
	// Kind is the pool's kind for the same sandboxes with nothing imported.
	Kind pool.Kind[T]
	// Import has a new sandbox import modules.
	Import func(ctx context.Context, item T, modules []string) error
}

func (s Source[T]) key() string { return fmt.Sprintf("%q %s %s", s.Owner, s.Layer, s.Kind.Key) }

// Learner is safe for concurrent use.
type Learner[T Item] struct {
	Pool *pool.Pool[T]
	// BudgetBytes bounds the memory of all its sandboxes. Idle is how long a set is kept without being used.
	BudgetBytes int64
	Idle        time.Duration

	mu sync.Mutex
	// sets is in order of use, with the latest last.
	sets   []*set
	serial int
}

// set is a list of modules that a program has begun with.
type set struct {
	source  string
	modules []string
	// key names its kind in the pool while it has sandboxes. bytes is the memory of one.
	key   string
	bytes int64
	// refused is for modules that cannot be imported ahead, or do not fit in the budget.
	refused bool
	lapse   *time.Timer
}

// Acquire returns a sandbox that has imported as many of a program's modules as possible and no others, and those modules.
// A session's program is not known yet, so it gets the set that was used last. The lease is nil if nothing is ready.
func (l *Learner[T]) Acquire(ctx context.Context, source Source[T], modules []string, session bool) (*pool.Lease[T], []string) {
	var fitting []set
	key := source.key()
	l.mu.Lock()
	for _, s := range slices.Backward(l.sets) {
		if s.key != "" && s.source == key && (session || within(s.modules, modules)) {
			fitting = append(fitting, *s)
		}
	}
	l.mu.Unlock()
	if !session {
		slices.SortStableFunc(fitting, func(a, b set) int { return len(b.modules) - len(a.modules) })
	}
	for _, s := range fitting {
		if lease := l.Pool.AcquireReady(ctx, s.key, pool.Need{Owner: source.Owner, Fresh: session}); lease != nil {
			return lease, s.modules
		}
	}
	return nil, nil
}

func within(some, all []string) bool {
	return !slices.ContainsFunc(some, func(name string) bool { return !slices.Contains(all, name) })
}

// Learn notes the modules that a program began with. Where programs take other parts of the same libraries each time,
// only the libraries themselves are imported, until one list of parts comes again.
func (l *Learner[T]) Learn(source Source[T], modules []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	libraries, librariesKnown := l.use(source, slices.DeleteFunc(slices.Clone(modules), func(name string) bool { return strings.Contains(name, ".") }))
	wanted, known := l.use(source, modules)
	if !known && librariesKnown && len(libraries.modules) > 0 {
		wanted = libraries
	}
	if wanted.key == "" && !wanted.refused {
		l.supply(source, wanted)
	}
}

// use returns the set with these modules, which is then the latest, and whether it was known.
func (l *Learner[T]) use(source Source[T], modules []string) (*set, bool) {
	s := &set{source: source.key(), modules: modules}
	index := slices.IndexFunc(l.sets, func(other *set) bool {
		return other.source == s.source && len(other.modules) == len(modules) && within(modules, other.modules)
	})
	if index >= 0 {
		s = l.sets[index]
		s.lapse.Reset(l.Idle)
		l.sets = slices.Delete(l.sets, index, index+1)
	} else {
		s.lapse = time.AfterFunc(l.Idle, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.forget(s)
		})
	}
	if l.sets = append(l.sets, s); len(l.sets) > maxSets {
		l.forget(l.sets[0])
	}
	return s, index >= 0
}

func (l *Learner[T]) supply(source Source[T], s *set) {
	l.serial++
	key := fmt.Sprint("preloaded ", l.serial)
	s.key = key
	l.Pool.Warm(pool.Kind[T]{
		Key: key, Group: source.Kind.Group, Owner: source.Owner, Min: 1, Max: copies, MemoryBytes: source.Kind.MemoryBytes,
		New: func(ctx context.Context) (item T, err error) {
			if item, err = source.Kind.New(ctx); err == nil {
				if err = source.Import(ctx, item, s.modules); err != nil {
					_ = item.Close()
					err = fmt.Errorf("%s cannot be imported ahead: %w", strings.Join(s.modules, ", "), err)
				}
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			if err == nil {
				s.bytes = item.HeldBytes()
			}
			if s.refused = err != nil || copies*s.bytes > l.BudgetBytes; s.refused {
				l.retire(s)
			}
			l.keepWithinBudget()
			return item, err
		},
	})
}

// keepWithinBudget retires the sets that were used least recently.
func (l *Learner[T]) keepWithinBudget() {
	left := l.BudgetBytes
	for _, s := range slices.Backward(l.sets) {
		if s.key != "" {
			if left -= copies * s.bytes; left < 0 {
				l.retire(s)
			}
		}
	}
}

func (l *Learner[T]) retire(s *set) {
	if s.key != "" {
		l.Pool.Retire(s.key)
	}
	s.key = ""
}

func (l *Learner[T]) forget(s *set) {
	s.lapse.Stop()
	l.retire(s)
	l.sets = slices.DeleteFunc(l.sets, func(other *set) bool { return other == s })
}
