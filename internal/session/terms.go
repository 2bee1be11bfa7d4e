package session

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
)

// maxLabelBytes keeps a record small, since it is read and written whole.
const maxLabelBytes = 256 << 10

// Apply changes a record by terms, which may be nil.
func (m *Manager) Apply(r *Record, terms *api.Terms) error {
	if terms == nil {
		return nil
	}
	for name, value := range terms.Expected {
		if r.Labels[name] != value {
			return fault.New(fault.AlreadyExists, "another call has just changed the session; repeat this one")
		}
	}
	labels, size := map[string]string{}, 0
	maps.Copy(labels, r.Labels)
	maps.Copy(labels, terms.Labels)
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	for name, value := range labels {
		size += len(name) + len(value)
	}
	if size > maxLabelBytes {
		return fault.New(fault.TooLarge, "the metadata and the variables have more than %d KiB together; put large values in files", maxLabelBytes>>10)
	}
	if longest := m.Limits.TTL.Std(); time.Until(terms.ExpiresAt) > longest {
		return fault.New(fault.TooLarge, "a session can last at most %.0f seconds from now (limits.ttl); ask for less", longest.Seconds())
	}
	if r.Labels = labels; !terms.ExpiresAt.IsZero() {
		r.Fixed, r.ExpiresAt, r.PauseAt, r.KeepSeconds = true, terms.ExpiresAt.UTC(), terms.PauseAt.UTC(), new(int64)
	}
	return nil
}

// SetTerms applies terms to a session.
func (m *Manager) SetTerms(ctx context.Context, ref Ref, terms *api.Terms) (*Session, error) {
	return m.change(ctx, ref, func(s *Session) error {
		if err := m.Apply(&s.Record, terms); err != nil {
			return err
		}
		defer m.watchDeadline(&s.Record)
		return m.save(ctx, s)
	})
}

// deadlines holds a timer for each session with a fixed end, since the sweep may come a minute late.
type deadlines struct {
	// meeting is held while a timer works, and for good once the manager has closed.
	meeting sync.RWMutex
	timers  sync.Map
	closed  bool
}

func (d *deadlines) close() {
	d.meeting.Lock()
	defer d.meeting.Unlock()
	d.closed = true
}

func (d *deadlines) forget(id string) {
	if timer, ok := d.timers.LoadAndDelete(id); ok {
		timer.(*time.Timer).Stop()
	}
}

// watchDeadline has the session paused or removed on time. If that fails, the next sweep calls it again.
func (m *Manager) watchDeadline(r *Record) {
	if !r.Fixed || !m.Serving {
		return
	}
	ref, d := Ref{Text: r.Name, Key: r.key(), id: r.ID, caller: api.Caller{Owner: r.Owner}}, &m.deadlines
	d.forget(r.ID)
	d.timers.Store(r.ID, time.AfterFunc(time.Until(cmp.Or(r.PauseAt, r.ExpiresAt))+time.Millisecond, func() {
		d.meeting.RLock()
		defer d.meeting.RUnlock()
		if !d.closed {
			m.meetDeadline(context.Background(), ref)
		}
	}))
}

func (m *Manager) meetDeadline(ctx context.Context, ref Ref) {
	unlock, err := m.lockRecord(ctx, ref.Key)
	if err != nil {
		return
	}
	defer unlock()
	s, err := m.Get(ctx, ref)
	if err != nil {
		m.deadlines.forget(ref.id)
		_, _ = m.retired(ctx, ref.Key)
	} else if !s.PauseAt.IsZero() && time.Now().After(s.PauseAt) && s.Box.SetPaused(ctx, true) == nil {
		s.PauseAt = time.Time{}
		m.Events.Record(s.Subject().Event(audit.SessionPause, audit.Details{"name": s.Name, "reason": "timeout"}))
		_ = m.save(ctx, s)
	}
}
