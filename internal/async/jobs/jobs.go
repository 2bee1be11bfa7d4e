// Package jobs runs work that outlives the call that started it, and that later calls can join.
package jobs

import (
	"context"
	"sync"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

// Work does a job, and reports each step as it begins.
type Work[T any] func(ctx context.Context, step func(string)) (T, error)

// Group runs at most one job for each key.
type Group[T any] struct {
	ctx    context.Context //nolint:containedctx // Jobs belong to the group, not to a caller.
	cancel context.CancelFunc
	work   sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]*job[T]
}

type job[T any] struct {
	done   chan struct{}
	result T
	err    error

	// The group's lock guards these. stepped closes, and is replaced, at each step.
	step    string
	stepped chan struct{}
}

// NewGroup returns a group, which must be closed.
func NewGroup[T any]() *Group[T] {
	g := &Group[T]{jobs: map[string]*job[T]{}}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g
}

// Close cancels the jobs, and waits for them.
func (g *Group[T]) Close() {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.work.Wait()
}

// Do starts the job for key, or joins it, and passes its steps to the context's caller. If their patience
// runs out first, the job goes on and the answer is busy; what, such as "building the go image", names it there.
func (g *Group[T]) Do(ctx context.Context, key, what string, work Work[T]) (T, error) {
	var none T
	j := g.join(key, work)
	if j == nil {
		return none, fault.New(fault.Unavailable, "the server is shutting down; repeat the call once it has restarted")
	}
	caller := api.CallerOf(ctx)
	var impatient <-chan time.Time
	if caller.Patience > 0 {
		timer := time.NewTimer(caller.Remaining())
		defer timer.Stop()
		impatient = timer.C
	}
	for {
		g.mu.Lock()
		step, stepped := j.step, j.stepped
		g.mu.Unlock()
		if step != "" {
			caller.Progress(step)
			step = " (" + step + ")"
		}
		select {
		case <-j.done:
			return j.result, j.err
		case <-stepped:
		case <-impatient:
			return none, fault.New(fault.Busy, "still %s%s; that goes on, so repeat this call to wait for it", what, step)
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
}

// Step returns the step that the job for key has reached, and whether there is such a job.
func (g *Group[T]) Step(key string) (string, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if j := g.jobs[key]; j != nil {
		return j.step, true
	}
	return "", false
}

func (g *Group[T]) join(key string, work Work[T]) *job[T] {
	g.mu.Lock()
	defer g.mu.Unlock()
	if j := g.jobs[key]; j != nil || g.ctx.Err() != nil {
		return j
	}
	j := &job[T]{done: make(chan struct{}), stepped: make(chan struct{})}
	g.jobs[key] = j
	g.work.Go(func() {
		j.result, j.err = work(g.ctx, func(step string) {
			g.mu.Lock()
			defer g.mu.Unlock()
			close(j.stepped)
			j.step, j.stepped = step, make(chan struct{})
		})
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.jobs, key)
		close(j.done)
	})
	return j
}
