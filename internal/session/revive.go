package session

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/sandbox"
)

// Use calls act with a session whose sandbox is ready, without waiting for its turn. It returns the session unless that could not be opened.
func (m *Manager) Use(ctx context.Context, ref Ref, act func(*Session) error) (*Session, error) {
	s, err := m.open(ctx, ref)
	if err != nil {
		return nil, err
	}
	s, err = m.try(ctx, s, act)
	return s, m.handleLoss(ctx, s, err)
}

// open brings a session into line with this server, and notes the use. Its sandbox may still turn out to be gone.
func (m *Manager) open(ctx context.Context, ref Ref) (*Session, error) {
	s, err := m.find(ctx, ref)
	if err == nil && s.Needs().Host() == nil {
		err = fault.New(fault.InvalidArgument,
			"the language %q of the session %q is no longer known; have the operator define it again (languages), or destroy the session", s.Runtime, s.Name)
	}
	if err == nil {
		s, err = m.settleResize(ctx, s)
	}
	if err == nil && (!s.current || m.needsRemount(s)) {
		s, err = m.revive(ctx, ref)
	}
	if err != nil {
		return nil, err
	}
	if s.Box.Paused() && s.State() == api.Paused {
		return nil, fault.New(fault.Paused, "the session %q is paused; resume it with sandbox_session first", s.Name)
	}
	if s, err = m.reviewMounts(ctx, s); err != nil {
		return nil, err
	}
	s.Uncovered = s.Box.Cover()
	m.Granter.Claim(s.Needs(), s.Box)
	if m.Serving {
		m.standByPorts(s)
	}
	m.touch(s)
	return s, nil
}

// try calls act. If the sandbox had stopped before act did anything, it revives the session and calls act again.
func (m *Manager) try(ctx context.Context, s *Session, act func(*Session) error) (_ *Session, err error) {
	if err = act(s); errors.Is(err, sandbox.ErrUnreachable) {
		if s, err = m.revive(ctx, s.ref()); err != nil {
			return nil, err
		}
		err = act(s)
	}
	m.touch(s)
	return s, err
}

// handleLoss stops a sandbox that can no longer be trusted, and says why the request failed. Any other error passes through.
func (m *Manager) handleLoss(ctx context.Context, s *Session, err error) error {
	if s == nil || !errors.Is(err, sandbox.ErrLost) {
		return err
	}
	if errors.Is(err, os.ErrDeadlineExceeded) && s.Box.Paused() {
		return fault.New(fault.Paused, "the session %q was paused during this call; resume it, and repeat the call", s.Name)
	}
	// This waits for the lock, so that a destroy that is under way has finished.
	_, gone := m.change(ctx, s.ref(), func(*Session) error { return nil })
	_ = s.Box.Close()
	if fault.Is(gone, fault.NotFound) {
		return fault.New(fault.NotFound, "the session %q was destroyed during this call; create it again", s.Name)
	}
	return fault.Wrap(err, fault.Unavailable,
		"the session's sandbox ended during the call, so its outcome is unknown; the files remain, and the next call starts a fresh interpreter")
}

// revive starts a session again if it has stopped.
func (m *Manager) revive(ctx context.Context, ref Ref) (*Session, error) {
	return m.change(ctx, ref, func(s *Session) error {
		if s.State() != api.Stopped && !m.needsRemount(s) {
			return nil
		}
		return m.restart(ctx, s)
	})
}

// needsRemount reports a disk that stopped taking writes when the state disk was full, now that there is room again.
func (m *Manager) needsRemount(s *Session) bool {
	return m.Disks.Failed(s.Disk) && m.Dir.CheckSpace(0) == nil
}

// restart replaces a session's sandbox, keeps its files, and saves the record with StateLost set. It needs the record lock.
func (m *Manager) restart(ctx context.Context, s *Session) error {
	s.MemoryKill = cmp.Or(s.Box.TakeMemoryKill(), s.MemoryKill)
	if err := s.Box.Close(); err != nil {
		return err
	}
	if err := m.boot(ctx, s); err != nil {
		return err
	}
	s.StateLost = true
	s.usedAt(time.Now())
	if err := m.save(ctx, s); err != nil {
		return errors.Join(err, s.Box.Close())
	}
	return nil
}

// setStateLost stores whether the next reply has to say that the interpreter was replaced.
// Its failure is passed over: after a reply that says so, the loss is then only reported twice.
func (m *Manager) setStateLost(ctx context.Context, s *Session, lost bool, cause sandbox.MemoryKill) {
	_, _ = m.change(ctx, s.ref(), func(latest *Session) error {
		latest.StateLost, latest.MemoryKill = lost, cause
		return m.save(ctx, latest)
	})
}

// TakeStateLost reports whether the interpreter was replaced since a reply last said so. The caller's reply must say it.
func (m *Manager) TakeStateLost(ctx context.Context, s *Session) bool {
	if s.StateLost {
		m.setStateLost(ctx, s, false, "")
	}
	return s.StateLost
}
