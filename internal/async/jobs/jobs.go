// Package jobs runs work that outlives the call that started it, and that later calls can join.
package jobs

import (
	"context"
	"maps"
	"sync"
	"time"

	"ctrbox/internal/api/fault"
)

// keepUnheard is how long a failure is kept when every caller had stopped waiting before it came.
// Without it, a caller who retries would only ever start the failing job again.
const keepUnheard = time.Hour

// Work does a job, and reports each step as it begins.
type Work[T any] func(ctx context.Context, step func(string)) (T, error)

// Group runs at most one job for each key.
type Group[T any] struct {
	// Share and Release are for a result that holds a resource. Share makes each waiter's own copy of the result,
	// and Release frees the original once the last waiter has left. Set both before the first Do, or neither.
	Share   func(context.Context, T) (T, error)
	Release func(T)

	ctx    context.Context //nolint:containedctx // Jobs belong to the group, not to a caller.
	cancel context.CancelFunc
	work   sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]*job[T]
}

// job is guarded by its group's lock.
type job[T any] struct {
	// users counts the waiters, and the work itself while it runs.
	users int
	step  string
	// changed is closed and replaced at each step, and at the end.
	changed chan struct{}
	ended   time.Time
	result  T
	err     error
}

// NewGroup returns a group, which must be closed.
func NewGroup[T any]() *Group[T] {
	g := &Group[T]{jobs: map[string]*job[T]{}}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g
}

// Close cancels the jobs, and waits for them. It can be repeated.
func (g *Group[T]) Close() {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.work.Wait()
}

// Do starts the job for key, or joins it, and waits for its outcome. progress, if not nil, hears of its steps.
// If ctx ends first, Do returns ctx.Err() and the job goes on. A failure that no waiter heard goes to the next caller.
func (g *Group[T]) Do(ctx context.Context, key string, progress func(step string), work Work[T]) (T, error) {
	var none T
	j := g.join(key, work)
	if j == nil {
		return none, closed(g.ctx.Err())
	}
	defer g.leave(j)
	for {
		g.mu.Lock()
		now := *j
		if now.err != nil && g.jobs[key] == j && ctx.Err() == nil {
			delete(g.jobs, key)
		}
		g.mu.Unlock()
		switch {
		case now.ended.IsZero():
		case now.err == nil && g.Share != nil:
			return g.Share(ctx, now.result)
		default:
			return now.result, now.err
		}
		if progress != nil && now.step != "" {
			progress(now.step)
		}
		select {
		case <-now.changed:
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
}

// Step returns the step that the job for key has reached, and whether such a job is running.
func (g *Group[T]) Step(key string) (string, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if j := g.jobs[key]; j != nil && j.ended.IsZero() {
		return j.step, true
	}
	return "", false
}

// join returns nil once the group is closed.
func (g *Group[T]) join(key string, work Work[T]) *job[T] {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return nil
	}
	maps.DeleteFunc(g.jobs, func(_ string, j *job[T]) bool { return !j.ended.IsZero() && time.Since(j.ended) > keepUnheard })
	j := g.jobs[key]
	if j == nil {
		j = &job[T]{users: 1, changed: make(chan struct{})}
		g.jobs[key] = j
		g.work.Go(func() { g.run(key, j, work) })
	}
	j.users++
	return j
}

func (g *Group[T]) run(key string, j *job[T], work Work[T]) {
	defer g.leave(j)
	update := func(change func()) {
		g.mu.Lock()
		defer g.mu.Unlock()
		change()
		close(j.changed)
		j.changed = make(chan struct{})
	}
	result, err := work(g.ctx, func(step string) { update(func() { j.step = step }) })
	if err != nil && g.ctx.Err() != nil {
		err = closed(err)
	}
	update(func() {
		j.result, j.err, j.ended = result, err, time.Now()
		if err == nil {
			delete(g.jobs, key)
		}
	})
}

func (g *Group[T]) leave(j *job[T]) {
	g.mu.Lock()
	j.users--
	unused := j.users == 0 && j.err == nil
	g.mu.Unlock()
	if unused && g.Release != nil {
		g.Release(j.result)
	}
}

func closed(cause error) error {
	return fault.Wrap(cause, fault.Unavailable, "the server is shutting down; repeat the call once it has restarted")
}
