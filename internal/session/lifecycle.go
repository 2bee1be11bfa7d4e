package session

import (
	"context"
	"errors"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/lock"
)

// Create makes the session that ref names, from a record with its Runtime, Env and TTLSeconds.
// Its disk comes from newDisk.
func (m *Manager) Create(ctx context.Context, ref Ref, record Record, newDisk func(context.Context) (string, error)) (_ *Session, err error) {
	if ref.byID {
		return nil, fault.New(fault.InvalidArgument, "%q has the form of a session's id; choose another name", ref.Text)
	}
	unlock, err := m.lockRecord(ctx, ref.key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := m.vacate(ctx, ref); err != nil {
		return nil, err
	}

	record.ID, record.Owner, record.Name = ref.key+"-"+state.RandomID(4), ref.owner, ref.Text
	if record.Disk, err = newDisk(ctx); err != nil {
		return nil, err
	}
	s := &Session{Record: record}
	defer func() {
		if err != nil {
			m.undoCreate(ctx, s)
		}
	}()
	admitted, err := m.admit(ctx, ref.owner)
	if err != nil {
		return nil, err
	}
	defer admitted()
	if err := m.boot(ctx, s); err != nil {
		return nil, err
	}
	s.CreatedAt = time.Now().UTC()
	s.usedAt(s.CreatedAt)
	if err := errors.Join(m.cache.invalidate(ref.key), m.records.create(ctx, &s.Record)); err != nil {
		return nil, err
	}
	m.cache.put(&s.Record)
	return s, nil
}

// undoCreate keeps the disk for now if the record may have been written although its answer was lost.
func (m *Manager) undoCreate(ctx context.Context, s *Session) {
	if s.Box != nil {
		_ = s.Box.Close()
	}
	if s.CreatedAt.IsZero() || m.records.remove(ctx, s.key()) == nil {
		_ = m.options.Disks.Remove(s.Disk)
		return
	}
	m.removeUnnamed(ctx, s, s.Disk)
}

// vacate fails if the name is taken, and removes a session of that name that is over.
func (m *Manager) vacate(ctx context.Context, ref Ref) error {
	record, err := m.records.get(ctx, ref.key)
	if err != nil || record == nil {
		return err
	}
	if s := m.session(record); m.over(ctx, s) {
		return m.retire(ctx, s)
	}
	return fault.New(fault.AlreadyExists, "the session %q exists already; use it, destroy it first, or choose another name", ref.Text)
}

// admit refuses an owner who is at the limit. Every session has a disk, also one that is being
// created, so while there are few disks nothing has to be counted.
func (m *Manager) admit(ctx context.Context, owner string) (func(), error) {
	if len(m.options.Disks.IDs()) <= m.options.Limit {
		return func() {}, nil
	}
	unlock, err := m.dir.Lock(ctx, m.lockName("admission", owner))
	if err != nil {
		return nil, err
	}
	sessions, err := m.List(ctx, owner)
	if err == nil && len(sessions) >= m.options.Limit {
		err = fault.New(fault.Busy, "you have %d sessions, which is the limit (limits.sessions); destroy one first", len(sessions))
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// boot gives a session a new sandbox with its disk, and does not save that.
func (m *Manager) boot(ctx context.Context, s *Session) error {
	disk, err := m.options.Disks.Mount(ctx, s.Disk)
	if err != nil {
		return err
	}
	// A sandbox can die while it waits in the pool.
	for attempt := 1; ; attempt++ {
		box, err := m.options.Boot(ctx, &s.Record)
		if err != nil {
			return err
		}
		var env []string
		if err = box.AttachDisk(disk); err == nil {
			env, err = m.options.Furnish(ctx, &s.Record, box)
		}
		if err == nil {
			err = box.Keep(ctx, append(env, s.Env...))
		}
		if err == nil {
			s.Box, s.current = box, true
			s.Sandbox = Placement{
				ID: box.ID, Assets: m.options.Sandboxes.AssetsID(), Protocol: wire.Version,
				MemoryBytes: box.Limits.MemoryBytes, CPUs: box.Limits.CPUs, Pids: box.Limits.Pids,
			}
			box.Limits = s.limits()
			return nil
		}
		_ = box.Close()
		if attempt == 3 || ctx.Err() != nil || errors.As(err, new(*fault.Error)) {
			return m.options.Client.Explain(err, "start the session's sandbox")
		}
	}
}

// Restart replaces a session's sandbox, keeps its files, and saves the record with StateLost set.
// Only a function that Change has called may use it.
func (m *Manager) Restart(ctx context.Context, s *Session) error {
	if err := s.Box.Close(); err != nil {
		return err
	}
	if err := m.boot(ctx, s); err != nil {
		return err
	}
	s.StateLost = true
	s.usedAt(time.Now())
	if err := m.Save(ctx, s); err != nil {
		return errors.Join(err, s.Box.Close())
	}
	return nil
}

// Destroy removes a session at once, whatever it is doing.
func (m *Manager) Destroy(ctx context.Context, ref Ref) (*Session, error) {
	return m.Change(ctx, ref, func(s *Session) error { return m.remove(ctx, s) })
}

// retire removes a session that is over.
func (m *Manager) retire(ctx context.Context, s *Session) error {
	if !s.Destroying {
		m.options.Expired(&s.Record)
	}
	return m.remove(ctx, s)
}

func (m *Manager) remove(ctx context.Context, s *Session) (err error) {
	defer func() {
		if err != nil {
			m.unfinished.Add(s.ID, func() error { return m.expire(context.Background(), s.key()) })
		}
	}()
	s.Destroying = true
	// On a full state disk this fails, and removing the session is what makes room.
	marked := m.Save(ctx, s)
	m.cache.forget(s.key())
	if marked != nil && m.dir.CheckSpace(0) == nil {
		return marked
	}
	// A process that waits for a frozen disk cannot be killed.
	m.options.Disks.ThawAbandoned(s.Disk)
	if err := s.Box.Close(); err != nil && marked == nil {
		return err
	}
	for _, kept := range s.states() {
		if err := m.options.Disks.Remove(kept.Disk); err != nil {
			return err
		}
	}
	return m.records.remove(ctx, s.key())
}

// Sweep removes the sessions that are over, and the disks that dead servers left without a record.
// It returns the ids of the sandboxes that sessions hold.
func (m *Manager) Sweep(ctx context.Context) (map[string]bool, error) {
	m.saveUses(ctx)
	// Found dead first and listed second, a server cannot record a disk in between.
	orphans := map[string]bool{}
	for _, disk := range m.options.Disks.IDs() {
		orphans[disk] = !m.dir.Alive(state.ServerOf(disk))
	}
	records, err := m.records.all(ctx)
	if err != nil {
		return nil, err
	}
	var errs []error
	keys, held := map[string]bool{}, map[string]bool{}
	for _, record := range records {
		keys[record.key()], held[record.Sandbox.ID] = true, true
		for _, kept := range record.states() {
			orphans[kept.Disk] = false
		}
		m.options.Disks.ThawAbandoned(record.Disk)
		if m.over(ctx, m.session(record)) {
			if err := m.expire(ctx, record.key()); !errors.Is(err, lock.ErrHeld) {
				errs = append(errs, err)
			}
		}
	}
	m.cache.keepOnly(keys)
	for disk, orphan := range orphans {
		if orphan {
			errs = append(errs, m.options.Disks.Remove(disk))
		}
	}
	return held, errors.Join(errs...)
}

// expire looks again under both locks, and leaves a session that is in use alone, with lock.ErrHeld.
func (m *Manager) expire(ctx context.Context, key string) error {
	for _, kind := range []string{"turn", "record"} {
		unlock, err := m.dir.Try(m.lockName(kind, key))
		if err != nil {
			return err
		}
		defer unlock()
	}
	record, err := m.records.get(ctx, key)
	if err != nil || record == nil {
		return err
	}
	if s := m.session(record); m.over(ctx, s) {
		return m.retire(ctx, s)
	}
	return nil
}
