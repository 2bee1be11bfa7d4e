package pool_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"go.uber.org/goleak"

	"ctrbox/pool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type item struct {
	sick, dirty, closed atomic.Bool
	scrubs              atomic.Int32
}

func failIf(broken *atomic.Bool) error {
	if broken.Load() {
		return errors.New("broken")
	}
	return nil
}

func (i *item) Check(context.Context) error { return failIf(&i.sick) }
func (i *item) Scrub(context.Context) error { i.scrubs.Add(1); return failIf(&i.dirty) }
func (i *item) Close() error                { i.closed.Store(true); return nil }

// rig is a pool that fails its test unless it closes every item that it made.
type rig struct {
	*pool.Pool[*item]
	t *testing.T

	mu   sync.Mutex
	made []*item
}

func newRig(t *testing.T, options pool.Options) *rig {
	r := &rig{Pool: pool.New[*item](options), t: t}
	t.Cleanup(func() {
		r.Close()
		if open := r.open(); open != 0 {
			t.Errorf("%d items were never closed", open)
		}
	})
	return r
}

func (r *rig) open() (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, i := range r.made {
		if !i.closed.Load() {
			count++
		}
	}
	return count
}

func (r *rig) kind(name string, minimum int) pool.Kind[*item] {
	return pool.Kind[*item]{Key: name, Group: name, Min: minimum, MemoryBytes: 1, New: func(context.Context) (*item, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.made = append(r.made, &item{})
		return r.made[len(r.made)-1], nil
	}}
}

func (r *rig) take(kind pool.Kind[*item], need pool.Need) *pool.Lease[*item] {
	r.t.Helper()
	lease, err := r.Acquire(r.t.Context(), kind, need)
	if err != nil {
		r.t.Fatal(err)
	}
	return lease
}

// use takes an item, gives it back, and waits until the pool has dealt with it.
func (r *rig) use(kind pool.Kind[*item], need pool.Need) *item {
	r.t.Helper()
	lease := r.take(kind, need)
	lease.Release()
	r.until("the item is back", func(s pool.Stats) bool { return s.InUse == 0 })
	return lease.Item
}

func (r *rig) until(what string, holds func(pool.Stats) bool) {
	r.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(r.Stats()); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s: %+v", what, r.Stats())
		}
	}
}

func TestTheMinimumIsKeptFresh(t *testing.T) {
	r := newRig(t, pool.Options{MaxUses: 10})
	kind := r.kind("a", 2)
	r.Warm(kind)
	r.until("it is warm", func(s pool.Stats) bool { return s.Available == 2 })
	used := r.use(kind, pool.Need{})
	r.until("it has refilled", func(s pool.Stats) bool { return s.Available == 3 })
	kept := r.take(kind, pool.Need{Fresh: true})
	if kept.Keep(); kept.Item == used || !kept.Hit || kept.Reused || r.Stats().Hits != 2 {
		t.Errorf("%+v, %+v", kept, r.Stats())
	}
	if r.Close(); kept.Item.closed.Swap(true) {
		t.Error("the pool closed an item that was no longer its own")
	}
}

func TestReuseIsScrubbedBoundedAndForOneOwner(t *testing.T) {
	r := newRig(t, pool.Options{MaxUses: 3, OnDemand: true})
	kind, ann := r.kind("a", 0), pool.Need{Owner: "a"}
	first := r.use(kind, ann)
	if r.use(kind, pool.Need{Owner: "b"}) == first {
		t.Error("an item passed to another owner")
	}
	if r.use(kind, ann) != first || first.scrubs.Load() != 2 || r.use(kind, ann) != first || r.use(kind, ann) == first {
		t.Error("an item did not serve exactly its three calls")
	}
	doubted := r.take(kind, ann)
	doubted.Item.dirty.Store(true)
	doubted.Release()
	if r.use(kind, ann) == doubted.Item || r.Stats().Unhealthy != 1 {
		t.Errorf("an item that failed its scrub served again: %+v", r.Stats())
	}
}

func TestAnOldItemIsNotReused(t *testing.T) {
	r := newRig(t, pool.Options{MaxUses: 10, MaxAge: time.Nanosecond, OnDemand: true})
	first := r.use(r.kind("a", 0), pool.Need{})
	if r.use(r.kind("a", 0), pool.Need{}) == first {
		t.Error("it served again")
	}
}

func TestTheLeastRecentlyUsedIsEvictedFirst(t *testing.T) {
	r := newRig(t, pool.Options{Max: 2, MaxUses: 10, OnDemand: true})
	a, b := r.use(r.kind("a", 0), pool.Need{}), r.use(r.kind("b", 0), pool.Need{})
	r.use(r.kind("a", 0), pool.Need{})
	r.use(r.kind("c", 0), pool.Need{})
	r.until("b is closed", func(s pool.Stats) bool { return b.closed.Load() && s.Total == 2 })
	if a.closed.Load() {
		t.Error("a was evicted")
	}
}

func TestIdleItemsRetireAndSickOnesAreReplaced(t *testing.T) {
	r := newRig(t, pool.Options{MaxUses: 10, IdleTime: 5 * time.Millisecond, CheckEvery: 5 * time.Millisecond})
	used := r.use(r.kind("a", 1), pool.Need{})
	r.until("only the minimum is left", func(s pool.Stats) bool { return used.closed.Load() && s.Total == 1 && r.open() == 1 })
	r.mu.Lock()
	for _, i := range r.made {
		i.sick.Store(true)
	}
	r.mu.Unlock()
	r.until("it is replaced", func(s pool.Stats) bool { return s.Unhealthy == 1 && s.Total == 1 })
}

func TestAFullQueueRefusesButKeepsEachOwnersShare(t *testing.T) {
	r := newRig(t, pool.Options{Max: 2, Queue: 2, OnDemand: true})
	kind := r.kind("a", 0)
	held := []*pool.Lease[*item]{r.take(kind, pool.Need{Owner: "greedy"}), r.take(kind, pool.Need{Owner: "greedy"})}
	served := make(chan string, 3)
	for n, owner := range []string{"greedy", "greedy", "modest"} {
		go func() {
			lease := r.take(kind, pool.Need{Owner: owner})
			served <- owner
			lease.Discard()
		}()
		r.until("it waits", func(s pool.Stats) bool { return s.Misses == 3+n })
	}
	if _, err := r.Acquire(t.Context(), kind, pool.Need{Owner: "greedy"}); !errors.Is(err, pool.ErrQueueFull) {
		t.Error(err)
	}
	held[0].Discard()
	if order := <-served + " " + <-served + " " + <-served; order != "modest greedy greedy" {
		t.Error(order)
	}
	held[1].Discard()
}

func TestShortMemoryEvictsAndThenRefuses(t *testing.T) {
	var r *rig
	var room atomic.Int64
	room.Store(1)
	r = newRig(t, pool.Options{MaxUses: 10, OnDemand: true, FreeMemory: func() int64 { return room.Load() - int64(r.open()) }})
	idle := r.use(r.kind("a", 0), pool.Need{})
	if r.use(r.kind("b", 0), pool.Need{}); !idle.closed.Load() {
		t.Error("the idle item stayed")
	}
	room.Store(0)
	if _, err := r.Acquire(t.Context(), r.kind("c", 0), pool.Need{}); !errors.Is(err, pool.ErrNoMemory) {
		t.Error(err)
	}
}

func TestAFailureToMakeReachesTheCaller(t *testing.T) {
	r, failure := newRig(t, pool.Options{}), errors.New("no runc")
	kind := pool.Kind[*item]{Key: "a", New: func(context.Context) (*item, error) { return nil, failure }}
	if _, err := r.Acquire(t.Context(), kind, pool.Need{}); !errors.Is(err, failure) {
		t.Error(err)
	}
}

func TestCallersThatGiveUpLoseNoItem(t *testing.T) {
	r := newRig(t, pool.Options{Max: 3, MaxUses: 5})
	var callers sync.WaitGroup
	var served atomic.Int32
	for n := range 400 {
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(n%4)*time.Duration(n)*time.Millisecond)
			defer cancel()
			if lease, err := r.Acquire(ctx, r.kind(string(rune('a'+n%2)), 1), pool.Need{}); err == nil {
				served.Add(1)
				lease.Release()
			}
		})
	}
	callers.Wait()
	r.until("all is back", func(s pool.Stats) bool { return s.InUse == 0 && s.Total <= 3 && served.Load() > 0 })
}

func TestAKindIsForgottenOnceItIsEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pool.Options{Max: 1})
		held := r.take(r.kind("held", 0), pool.Need{})
		// What a kind's New refers to can be collected only once the pool has dropped the kind.
		kind, template := r.kind("a", 0), new([64]byte)
		referred, start := weak.Make(template), kind.New
		kind.New = func(ctx context.Context) (*item, error) {
			defer runtime.KeepAlive(template)
			return start(ctx)
		}
		time.AfterFunc(time.Minute, held.Discard)
		lease := r.take(kind, pool.Need{})
		time.Sleep(time.Minute)
		if stats := r.Stats(); stats.ByLanguage["a"] != 1 {
			t.Errorf("a kind was dropped while a caller waited for it or used it: %+v", stats)
		}
		lease.Discard()
		time.Sleep(time.Minute)
		if runtime.GC(); referred.Value() != nil {
			t.Error("the pool still holds a kind with no items, no callers and no minimum")
		}
	})
}
