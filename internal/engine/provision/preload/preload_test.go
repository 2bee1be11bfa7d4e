package preload_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"ctrbox/internal/engine/provision/preload"
	"ctrbox/pool"
)

type item struct{ modules []string }

func (*item) Check(context.Context) error { return nil }
func (*item) Scrub(context.Context) error { return nil }
func (*item) Close() error                { return nil }
func (i *item) HeldBytes() int64          { return int64(len(i.modules)) }

type rig struct {
	preload.Learner[*item]
	t       *testing.T
	imports atomic.Int32
}

func run(t *testing.T, budget int64, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		r.Pool, r.BudgetBytes, r.Idle = pool.New[*item](pool.Options{MaxUses: 10}), budget, time.Minute
		defer r.Pool.Close()
		test(r)
	})
}

func (r *rig) source(owner string) preload.Source[*item] {
	return preload.Source[*item]{
		Owner: owner, Kind: pool.Kind[*item]{New: func(context.Context) (*item, error) { return &item{}, nil }},
		Import: func(_ context.Context, i *item, modules []string) error {
			if r.imports.Add(1); slices.Contains(modules, "noisy") {
				return errors.New("it prints")
			}
			i.modules = modules
			return nil
		},
	}
}

// call checks what a program with these imports finds loaded, and then lets the pool come to rest.
func (r *rig) call(owner, imports, want string) {
	r.t.Helper()
	lease, loaded := r.Acquire(r.t.Context(), r.source(owner), strings.Fields(imports), false)
	if lease != nil {
		loaded = lease.Item.modules
		lease.Release()
	}
	if got := strings.Join(loaded, " "); got != want {
		r.t.Errorf("%s importing %q found %q, want %q", owner, imports, got, want)
	}
	r.Learn(r.source(owner), strings.Fields(imports))
	time.Sleep(10 * time.Second)
}

func TestAProgramGetsOnlyItsOwnersSandboxAndOnlyWhatItImports(t *testing.T) {
	run(t, 100, func(r *rig) {
		r.call("ada", "a b", "")
		r.call("ada", "b a", "a b")
		r.call("bob", "a b", "")
		r.call("ada", "a", "")
		r.call("ada", "a b c", "a b")
		if lease, loaded := r.Acquire(r.t.Context(), r.source("ada"), nil, true); lease == nil || lease.Reused || len(loaded) != 3 {
			r.t.Errorf("a session got %v with %v", lease, loaded)
		} else {
			lease.Discard()
		}
	})
}

func TestVaryingPartsOfALibraryShareItsSandbox(t *testing.T) {
	run(t, 100, func(r *rig) {
		r.call("ada", "a a.x", "")
		r.call("ada", "a a.y", "")
		r.call("ada", "a a.z", "a")
		r.call("ada", "a a.z", "a")
		r.call("ada", "a a.z", "a a.z")
	})
}

func TestTheBudgetKeepsTheLatestSets(t *testing.T) {
	run(t, 4, func(r *rig) {
		r.call("ada", "a", "")
		r.call("ada", "b", "")
		r.call("ada", "a", "a")
		r.call("ada", "c", "")
		r.call("ada", "too large set", "")
		r.call("ada", "too large set", "")
		r.call("ada", "a", "a")
		r.call("ada", "b", "")
	})
}

func TestARefusedSetIsNotTriedAgain(t *testing.T) {
	run(t, 100, func(r *rig) {
		for range 3 {
			r.call("ada", "noisy", "")
		}
		if tries := r.imports.Load(); tries != 1 {
			r.t.Errorf("it was tried %d times", tries)
		}
	})
}

func TestUnusedSetsLapse(t *testing.T) {
	run(t, 100, func(r *rig) {
		r.call("ada", "a", "")
		r.call("ada", "a", "a")
		time.Sleep(2 * time.Minute)
		if stats := r.Pool.Stats(); stats.Total != 0 {
			r.t.Errorf("the pool has %+v", stats)
		}
	})
}
