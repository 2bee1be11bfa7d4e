package session

import (
	"context"
	"errors"
	"reflect"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/audit"
	"ctrbox/internal/sandbox"
)

// Turn is the sole right, among all servers, to run code in a session or to change its packages.
type Turn struct {
	// End gives the turn up.
	End func()

	m   *Manager
	ref Ref
}

// TakeTurn waits until no other server runs code in the session.
func (m *Manager) TakeTurn(ctx context.Context, ref Ref) (*Turn, error) {
	// Nobody can hold up, or wait on, a session that is not theirs.
	if _, err := m.find(ctx, ref); err != nil {
		return nil, err
	}
	turn, next := m.lockName("turn", ref.Key), m.lockName("next", ref.Key)
	if !m.Dir.Held(next) {
		if end, err := m.Dir.Try(turn); err == nil {
			return &Turn{end, m, ref}, nil
		}
	}
	// The other server may be stopped, or run code for an hour.
	waiting, cancel := ref.caller.Patient(ctx, 0)
	defer cancel()
	// Whoever holds next gets the next turn. Without it, a server with calls in line would never let another in.
	end, err := m.Dir.Lock(waiting, next)
	if err == nil {
		defer end()
		end, err = m.Dir.Lock(waiting, turn)
	}
	if err != nil && api.OutOfPatience(waiting) {
		err = fault.New(fault.Busy, "another client's code still runs in the session %q; repeat this call, or interrupt the session", ref.Text)
	}
	return &Turn{end, m, ref}, err
}

// Open returns the session, ready for Run. After a switch of packages that did not finish, it attaches the layer on record again.
func (t *Turn) Open(ctx context.Context) (*Session, error) {
	s, err := t.m.open(ctx, t.ref)
	if err != nil || !s.Box.PackagesInDoubt() {
		return s, err
	}
	return t.m.change(ctx, s.ref(), func(s *Session) error {
		return s.Box.SwitchPackages(func() error { return errors.Join(s.Box.DetachPackages(), t.attach(ctx, s)) })
	})
}

func (t *Turn) attach(ctx context.Context, s *Session) (err error) {
	s.Packages, err = t.m.Provider.AttachPackages(ctx, s.Box, s.Needs())
	s.Uncovered = s.Box.Cover()
	return err
}

// Use is Manager.Use for the turn's session, which has the layer on record attached.
func (t *Turn) Use(ctx context.Context, act func(*Session) error) (*Session, error) {
	if _, err := t.Open(ctx); err != nil {
		return nil, err
	}
	return t.m.Use(ctx, t.ref, act)
}

// BeginInstall returns the session if it runs no code. It cannot expire until done is called.
func (t *Turn) BeginInstall(ctx context.Context) (_ *Session, done func(), _ error) {
	s, err := t.m.Use(ctx, t.ref, func(s *Session) error {
		idle, err := s.Box.Activity(ctx)
		if err == nil && idle == 0 {
			err = fault.New(fault.Busy, "the session %q is still running code; wait for it or interrupt it, then repeat this call", s.Name)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	installing, done := context.WithCancel(ctx)
	go func(s Session) {
		for retry.Sleep(installing, s.ttl()/4) {
			t.m.touch(&s)
		}
	}(*s)
	return s, done, nil
}

// SwitchPackages gives a session a set of packages, whose new layer the caller holds.
// If that fails, its next code runs with the set on record.
func (t *Turn) SwitchPackages(ctx context.Context, s *Session, set sandbox.Packages) (*Session, error) {
	return t.m.change(ctx, s.ref(), func(s *Session) error {
		old := s.Packages
		s.Packages = set
		if set.Multi != old.Multi {
			return t.move(ctx, s)
		}
		if set.Base != old.Base || s.State() == api.Stopped {
			return t.m.restart(ctx, s)
		}
		if reflect.DeepEqual(set.Language, old.Language) && reflect.DeepEqual(set.Others, old.Others) && !s.Box.PackagesInDoubt() {
			return t.m.save(ctx, s)
		}
		return s.Box.SwitchPackages(func() error {
			if err := t.attach(ctx, s); err != nil {
				return err
			}
			return t.m.save(ctx, s)
		})
	})
}

// move restarts a session on the image with every language, and records that, since its limits and its seccomp profile widen.
func (t *Turn) move(ctx context.Context, s *Session) error {
	if err := t.m.restart(ctx, s); err != nil {
		return err
	}
	t.m.Events.Record(s.Subject().Event(audit.SessionMove, audit.Details{
		"name": s.Name, "image": s.Needs().Host().Name, "memoryBytes": s.Sandbox.MemoryBytes, "pids": s.Sandbox.Pids,
	}))
	return nil
}
