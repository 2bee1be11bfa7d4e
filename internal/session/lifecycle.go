package session

import (
	"cmp"
	"context"
	"errors"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/lock"
)

// Create makes the session that ref names, with an empty disk. The record gives its runtime, variables, packages, access and sizes.
func (m *Manager) Create(ctx context.Context, ref Ref, record Record) (*Session, error) {
	unlock, err := m.lockRecord(ctx, ref.Key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return m.create(ctx, ref, record, func(ctx context.Context) (string, error) { return m.Disks.New(ctx, record.DiskBytes) })
}

// create needs the record lock.
func (m *Manager) create(ctx context.Context, ref Ref, record Record, newDisk func(context.Context) (string, error)) (_ *Session, err error) {
	if ref.id != "" {
		return nil, fault.New(fault.InvalidArgument, "%q has the form of a session's id; choose another name", ref.Text)
	}
	old, err := m.retired(ctx, ref.Key)
	if err != nil {
		return nil, err
	}
	store := m.Store.create
	if old != nil && !old.isKept() {
		return nil, fault.New(fault.AlreadyExists, "the session %q exists already; use it, destroy it first, or choose another name", ref.Text)
	} else if old != nil {
		store = m.Store.update
	}

	record.Earlier, record.KeepSeconds = old.namesakes(), cmp.Or(record.KeepSeconds, m.keepSeconds())
	record.ID, record.Owner, record.Name = ref.Key+"-"+state.RandomID(4), ref.caller.Owner, ref.Text
	if record.Disk, err = newDisk(ctx); err != nil {
		return nil, err
	}
	s := &Session{Record: record, caller: ref.caller}
	defer func() {
		if err != nil {
			m.undoCreate(ctx, s)
		}
	}()
	admitted, err := m.admit(ctx, ref.caller.Owner)
	if err != nil {
		return nil, err
	}
	defer admitted()
	if err := m.boot(ctx, s); err != nil {
		return nil, err
	}
	s.CreatedAt = time.Now().UTC()
	s.usedAt(s.CreatedAt)
	if err := errors.Join(m.cache.invalidate(ref.Key), store(ctx, &s.Record)); err != nil {
		return nil, err
	}
	m.cache.put(&s.Record)
	m.watchDeadline(&s.Record)
	if m.Disks.Marked(s.Disk) {
		m.settleDisks(ctx, s.ID, s.Disk, "", true)
	}
	return s, nil
}

// undoCreate keeps the disk for now if the record may have been written although its answer was lost.
func (m *Manager) undoCreate(ctx context.Context, s *Session) {
	if s.Box != nil {
		_ = s.Box.Close()
	}
	if s.CreatedAt.IsZero() || m.rewrite(ctx, s.key(), s.Earlier) == nil {
		_ = m.Disks.Remove(s.Disk)
		return
	}
	m.settleDisks(ctx, s.ID, s.Disk, "", false)
}

// retired retires a key's session if that is over, and returns the record that is left, if any. It needs the record lock.
func (m *Manager) retired(ctx context.Context, key string) (*Record, error) {
	record, err := m.Store.get(ctx, key)
	if err != nil || record == nil || record.isKept() {
		return record, err
	}
	s := m.session(record, api.Caller{})
	if !s.over(ctx) {
		return record, nil
	}
	if err := m.retire(ctx, s); err != nil {
		return nil, err
	}
	return m.Store.get(ctx, key)
}

// admit refuses an owner who is at the limit. Every session has a disk, also one that is being
// created, so while there are few disks nothing has to be counted.
func (m *Manager) admit(ctx context.Context, owner string) (func(), error) {
	if len(m.Disks.IDs()) <= m.Limits.Sessions {
		return func() {}, nil
	}
	unlock, err := m.Dir.Lock(ctx, m.lockName("admission", owner))
	if err != nil {
		return nil, err
	}
	sessions, err := m.list(ctx, api.Caller{Owner: owner})
	if err == nil && len(sessions) >= m.Limits.Sessions {
		err = fault.New(fault.Busy, "you have %d sessions, which is the limit (limits.sessions); destroy one first", len(sessions))
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// Destroy removes a session at once, whatever it is doing. Where ref names no live one, it removes the expired ones.
func (m *Manager) Destroy(ctx context.Context, ref Ref) (*Session, error) {
	destroy := func() (*Session, error) {
		return m.change(ctx, ref, func(s *Session) error { return m.destroy(ctx, s) })
	}
	s, err := destroy()
	if fault.Is(err, fault.NotFound) {
		return m.destroyExpired(ctx, ref)
	} else if !errors.Is(err, errDamaged) {
		return s, err
	}
	// If the record can be rebuilt, the session's disk goes with it.
	if err := m.Rescue(ctx); err != nil {
		return nil, err
	}
	if s, err = destroy(); !errors.Is(err, errDamaged) {
		return s, err
	}
	unlock, err := m.lockRecord(ctx, ref.Key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if _, err := m.Get(ctx, ref); !errors.Is(err, errDamaged) {
		return nil, cmp.Or(err, fault.New(fault.Busy, "the session's record has just been rebuilt; repeat this call"))
	}
	return &Session{Record: Record{Name: ref.Text, Owner: ref.caller.Owner, Destroying: true}}, m.Store.remove(ctx, ref.Key)
}

// destroy returns once the session is marked for good, its processes have ended and its disks are deleted.
// Taking its container apart takes far longer, and goes on in the background. Whoever finds the mark finishes that.
func (m *Manager) destroy(ctx context.Context, s *Session) error {
	s.Destroying = true
	if !m.Serving || s.Box.Paused() || m.Dir.CheckSpace(0) != nil || m.save(ctx, s) != nil {
		return m.remove(ctx, s)
	}
	m.cache.forget(s.key())
	m.publishers.withdraw(s)
	m.Disks.ThawAbandoned(s.Disk)
	if s.Box.Halt() != nil || m.removeDisks(s) != nil {
		return m.remove(ctx, s)
	}
	m.removing.Go(func() {
		ctx := context.WithoutCancel(ctx)
		unlock, err := m.lockRecord(ctx, s.key())
		if err == nil {
			defer unlock()
			_, err = m.retired(ctx, s.key())
		}
		if err != nil {
			m.retryRemoval(s)
		}
	})
	return nil
}

func (m *Manager) retryRemoval(s *Session) {
	m.unfinished.Add(s.ID, func() error { return m.expire(context.Background(), s.key()) })
}

func (m *Manager) remove(ctx context.Context, s *Session) (err error) {
	m.deadlines.forget(s.ID)
	defer func() {
		if err != nil {
			m.retryRemoval(s)
		}
	}()
	s.Destroying = true
	// On a full state disk this fails, and removing the session is what makes room.
	marked := m.save(ctx, s)
	m.cache.forget(s.key())
	if marked != nil && m.Dir.CheckSpace(0) == nil {
		return marked
	}
	m.publishers.withdraw(s)
	// A process that waits for a frozen disk cannot be killed.
	m.Disks.ThawAbandoned(s.Disk)
	if err := s.Box.Close(); err != nil && marked == nil {
		return err
	}
	if err := m.removeDisks(s); err != nil {
		return err
	}
	return m.rewrite(ctx, s.key(), s.Earlier)
}

func (m *Manager) removeDisks(s *Session) error {
	for _, kept := range s.ownStates() {
		if err := m.Disks.Remove(kept.Disk); err != nil {
			return err
		}
	}
	return nil
}

// Sweep retires the sessions that are over, and deals with the disks that have no record.
// It returns the ids of the sandboxes that sessions hold.
func (m *Manager) Sweep(ctx context.Context) (map[string]bool, error) {
	m.saveUses(ctx)
	errs := []error{m.Rescue(ctx)}
	records, err := m.Store.all(ctx)
	if err != nil {
		return nil, err
	}
	keys, held := map[string]bool{}, map[string]bool{}
	for _, record := range records {
		keys[record.key()], held[record.Sandbox.ID] = true, true
		if record.damaged || record.InTransit {
			continue
		}
		m.clearMarks(ctx, record)
		if record.isKept() {
			continue
		}
		m.Disks.ThawAbandoned(record.Disk)
		if s := m.session(record, api.Caller{}); s.over(ctx) {
			if err := m.expire(ctx, record.key()); !errors.Is(err, lock.ErrHeld) {
				errs = append(errs, err)
			}
		} else if m.Serving {
			m.watchDeadline(record)
			errs = append(errs, m.Granter.StandBy(s.Needs(), s.Box))
			m.standByPorts(s)
			_, _ = m.settleResize(ctx, s) // The session's next use meets any failure again.
		}
	}
	m.cache.keepOnly(keys)
	return held, errors.Join(append(errs, m.sweepKept(ctx))...)
}

// expire looks again under both locks, and leaves a session that is in use alone, with lock.ErrHeld.
func (m *Manager) expire(ctx context.Context, key string) error {
	for _, kind := range []string{"turn", "record"} {
		unlock, err := m.Dir.Try(m.lockName(kind, key))
		if err != nil {
			return err
		}
		defer unlock()
	}
	_, err := m.retired(ctx, key)
	return err
}
