package session

import (
	"context"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

// SetPaused freezes or thaws a session's sandbox, after starting it if it has stopped.
func (m *Manager) SetPaused(ctx context.Context, ref Ref, paused bool) (*Session, error) {
	s, err := m.change(ctx, ref, func(s *Session) error {
		if s.State() == api.Stopped {
			if err := m.restart(ctx, s); err != nil {
				return err
			}
		}
		m.touch(s)
		return s.Box.SetPaused(ctx, paused)
	})
	return s, m.handleLoss(ctx, s, err)
}

// Extend moves a session's expiry.
func (m *Manager) Extend(ctx context.Context, ref Ref, by time.Duration) (*Session, error) {
	return m.change(ctx, ref, func(s *Session) error {
		s.ExpiresAt = s.ExpiresAt.Add(by)
		if longest := m.Limits.TTL.Std(); time.Until(s.ExpiresAt) > longest {
			return fault.New(fault.TooLarge,
				"the session would expire more than %.0f seconds from now, which is the limit (limits.ttl); extend it by less", longest.Seconds())
		}
		return m.save(ctx, s)
	})
}

// Interrupt stops the code that a session runs, and reports whether there was any.
func (m *Manager) Interrupt(ctx context.Context, ref Ref) (s *Session, interrupted bool, err error) {
	s, err = m.Use(ctx, ref, func(s *Session) (err error) {
		interrupted, err = s.Box.Interrupt(ctx, "")
		return err
	})
	return s, interrupted, err
}

// Reset ends a session's processes, and gives it a fresh interpreter.
func (m *Manager) Reset(ctx context.Context, ref Ref) (*Session, error) {
	s, err := m.Use(ctx, ref, func(s *Session) error { return s.Box.Reset(ctx) })
	if err == nil {
		m.TakeStateLost(ctx, s)
	}
	return s, err
}
