package snapshots

import (
	"context"
	"time"

	"ctrbox/internal/api/fault"
)

// unheardFor is how long a failure waits for the caller who gave up before it came.
const unheardFor = 2 * time.Minute

// job is the work on one request, which all callers in this process share.
type job struct {
	// Store.mu guards these.
	waiters int
	step    string
	// changed is closed and replaced at each step, and at the end.
	changed chan struct{}
	ended   time.Time
	// hold keeps the result until the last waiter has its own.
	hold *Hold
	err  error
}

// await starts or joins the job for a plan.
func (s *Store) await(ctx context.Context, p plan, progress func(string)) (*Hold, error) {
	j, err := s.join(p)
	if err != nil {
		return nil, err
	}
	defer s.leave(p, j)
	for {
		s.mu.Lock()
		now := *j
		s.mu.Unlock()
		if now.err != nil {
			return nil, now.err
		}
		if now.hold != nil {
			hold, err := s.Open(ctx, now.hold.Key)
			if err == nil {
				hold.Cached = now.hold.Cached
			}
			return hold, err
		}
		if progress != nil && now.step != "" {
			progress(now.step)
		}
		select {
		case <-now.changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Store) join(p plan) (*job, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return nil, errClosing
	}
	for pointer, old := range s.jobs {
		if !old.ended.IsZero() && time.Since(old.ended) > unheardFor {
			delete(s.jobs, pointer)
		}
	}
	j := s.jobs[p.pointer]
	if j == nil {
		j = &job{changed: make(chan struct{})}
		s.jobs[p.pointer] = j
		s.working.Go(func() { s.work(p, j) })
	}
	j.waiters++
	return j, nil
}

var errClosing = fault.New(fault.Unavailable, "the server stopped during the install; repeat the call")

func (s *Store) leave(p plan, j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j.waiters--; j.waiters == 0 {
		j.hold.Release()
	}
	if !j.ended.IsZero() && s.jobs[p.pointer] == j {
		delete(s.jobs, p.pointer)
	}
}

func (s *Store) work(p plan, j *job) {
	update := func(change func()) {
		s.mu.Lock()
		defer s.mu.Unlock()
		change()
		close(j.changed)
		j.changed = make(chan struct{})
	}
	hold, err := s.provide(s.life, p, func(step string) { update(func() { j.step = step }) })
	if err = s.explain(s.life, err, "install packages"); err != nil && s.life.Err() != nil {
		err = errClosing
	}
	update(func() {
		j.hold, j.err, j.ended = hold, err, time.Now()
		if j.waiters == 0 {
			hold.Release()
		}
		if err == nil {
			delete(s.jobs, p.pointer)
		}
	})
}
