package jobs

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"ctrbox/internal/api/fault"
)

var errBroken = errors.New("broken")

// slowWork takes two steps of a minute each, and returns how often it has been started.
func slowWork(outcome error) Work[int] {
	var runs atomic.Int32
	return func(ctx context.Context, step func(string)) (int, error) {
		run := runs.Add(1)
		for _, name := range []string{"first", "second"} {
			step(name)
			select {
			case <-time.After(time.Minute):
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
		return int(run), outcome
	}
}

func withGroup(t *testing.T, test func(*testing.T, *Group[int])) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGroup[int]()
		defer g.Close()
		test(t, g)
	})
}

func giveUp(t *testing.T, g *Group[int], work Work[int]) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := g.Do(ctx, "key", nil, work); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("a waiter whose context ended got %v", err)
	}
}

func TestAJobOutlivesItsCallerAndIsJoined(t *testing.T) {
	withGroup(t, func(t *testing.T, g *Group[int]) {
		work := slowWork(nil)
		giveUp(t, g, work)
		if step, running := g.Step("key"); step != "first" || !running {
			t.Errorf("Step = %q, %v", step, running)
		}
		var steps []string
		run, err := g.Do(t.Context(), "key", func(step string) { steps = append(steps, step) }, work)
		if run != 1 || err != nil || !slices.Equal(steps, []string{"first", "second"}) {
			t.Errorf("the second caller got run %d, %v, and the steps %q", run, err, steps)
		}
		if run, _ := g.Do(t.Context(), "key", nil, work); run != 2 {
			t.Errorf("a caller after the end got run %d, want a new one", run)
		}
	})
}

func TestAnUnheardFailureGoesToTheNextCallerOnly(t *testing.T) {
	withGroup(t, func(t *testing.T, g *Group[int]) {
		work := slowWork(errBroken)
		giveUp(t, g, work)
		time.Sleep(3 * time.Minute)
		if _, running := g.Step("key"); running {
			t.Error("a failed job counts as running")
		}
		for want := 1; want <= 3; want++ {
			if run, err := g.Do(t.Context(), "key", nil, work); run != want || !errors.Is(err, errBroken) {
				t.Errorf("got run %d and %v, want the failure of run %d", run, err, want)
			}
		}
	})
}

func TestAnUnheardFailureExpires(t *testing.T) {
	withGroup(t, func(t *testing.T, g *Group[int]) {
		work := slowWork(errBroken)
		giveUp(t, g, work)
		time.Sleep(2*time.Minute + keepUnheard)
		if run, _ := g.Do(t.Context(), "key", nil, work); run != 2 {
			t.Errorf("got run %d, want a new one", run)
		}
	})
}

func TestAResultIsReleasedOnceAllHaveTheirShare(t *testing.T) {
	withGroup(t, func(t *testing.T, g *Group[int]) {
		var releases atomic.Int32
		g.Release = func(int) { releases.Add(1) }
		g.Share = func(_ context.Context, run int) (int, error) {
			time.Sleep(time.Second)
			if releases.Load() != 0 {
				t.Error("released before it was shared")
			}
			return -run, nil
		}
		work := slowWork(nil)
		var waiters sync.WaitGroup
		for range 3 {
			waiters.Go(func() {
				if run, err := g.Do(t.Context(), "key", nil, work); run != -1 || err != nil {
					t.Errorf("got %d, %v, want a share of the first run", run, err)
				}
			})
		}
		waiters.Wait()
		giveUp(t, g, work)
		time.Sleep(3 * time.Minute)
		if got := releases.Load(); got != 2 {
			t.Errorf("two results, one without a waiter, were released %d times", got)
		}
	})
}

func TestCloseEndsJobsAndRefusesNewOnes(t *testing.T) {
	withGroup(t, func(t *testing.T, g *Group[int]) {
		time.AfterFunc(time.Second, g.Close)
		for range 2 {
			if _, err := g.Do(t.Context(), "key", nil, slowWork(nil)); !fault.Is(err, fault.Unavailable) || !errors.Is(err, context.Canceled) {
				t.Errorf("got %v, want unavailable", err)
			}
		}
	})
}

func TestACallerWhoHasGivenUpDoesNotUseUpAFailure(t *testing.T) {
	withGroup(t, func(t *testing.T, g *Group[int]) {
		work := slowWork(errBroken)
		giveUp(t, g, work)
		time.Sleep(30 * time.Minute)
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		_, _ = g.Do(cancelled, "key", nil, work)
		if run, err := g.Do(t.Context(), "key", nil, work); run != 1 || !errors.Is(err, errBroken) {
			t.Errorf("got run %d and %v, want the failure of the first", run, err)
		}
	})
}
