package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/sandbox"
)

// A session goes to another replica with all that its record holds: its checkpoints, and the expired sessions of its name.
// For a while both replicas have a copy. Each is marked InTransit, and nothing can use, change or expire it until Settle decides its fate.

var errInTransit = fault.New(fault.Unavailable, "the session is moving to another replica, with its files; repeat the call")

func (m *Manager) holding(ctx context.Context, record *Record) *api.Holding {
	if record == nil || record.Destroying && len(record.Earlier) == 0 {
		return nil
	}
	return &api.Holding{Key: record.key(), Owner: record.Owner, Live: !m.session(record, api.Caller{}).over(ctx), InTransit: record.InTransit}
}

// Holding returns what is stored under a key, or nil.
func (m *Manager) Holding(ctx context.Context, key string) (*api.Holding, error) {
	record, err := m.Store.read(ctx, key)
	return m.holding(ctx, record), err
}

// Holdings returns what is stored under every key.
func (m *Manager) Holdings(ctx context.Context) (all []api.Holding, _ error) {
	records, err := m.Store.all(ctx)
	for _, record := range records {
		if held := m.holding(ctx, record); held != nil {
			all = append(all, *held)
		}
	}
	return all, err
}

// Depart marks a key's record, stops its sandbox and unmounts its disks. It returns nil if there is no record.
func (m *Manager) Depart(ctx context.Context, key string) (*Record, error) {
	unlock, err := m.lockRecord(ctx, key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	record, err := m.retired(ctx, key)
	if err != nil || record == nil {
		return nil, err
	} else if record.damaged {
		return nil, fault.New(fault.Unavailable, "its record is damaged; list the sessions, which rebuilds it where that is possible, or destroy it")
	}
	s := m.session(record, api.Caller{})
	s.InTransit = true
	s.catchUp(ctx)
	if err := m.save(ctx, s); err != nil {
		return nil, err
	}
	m.cache.forget(key)
	m.deadlines.forget(s.ID)
	m.publishers.withdraw(s)
	m.Disks.ThawAbandoned(s.Disk)
	if err := s.Box.Close(); err != nil {
		return nil, err
	}
	return &s.Record, m.Disks.Unmount(s.Disk)
}

// PackageSets returns the packages of the session, of its checkpoints and of its expired namesakes.
func (r *Record) PackageSets() (sets []sandbox.Packages) {
	for _, kept := range r.states() {
		sets = append(sets, kept.Packages)
	}
	return sets
}

// Arrive stores a marked copy of the record that another replica's Depart has returned.
// bring makes a disk and a set of packages this host's own, and leaves the disk marked.
func (m *Manager) Arrive(ctx context.Context, record Record, bring func(*Checkpoint) error) (err error) {
	if record.Format > format || !record.complete() {
		return fault.New(fault.Unavailable, "the session was written by a newer ctrbox; upgrade every replica, and drain again")
	}
	var disks []string
	defer func() {
		for _, id := range disks {
			m.settleDisks(ctx, record.ID, id, "", err == nil)
		}
	}()
	all := record.namesakes()
	for i := range all {
		one, states := &all[i], slices.Clone(all[i].ownStates())
		for j := range states {
			if err := bring(&states[j]); err != nil {
				return err
			}
			disks = append(disks, states[j].Disk)
		}
		last := len(states) - 1
		one.Checkpoints, one.Disk, one.Packages = states[:last], states[last].Disk, states[last].Packages
		// No sandbox has this id, so the first use starts one.
		one.Sandbox.ID, one.Sandbox.Assets, one.Sandbox.Resizing, one.Ports, one.InTransit = m.Dir.NewName(), "", false, nil, false
	}
	record = all[len(all)-1]
	record.Earlier, record.InTransit = all[:len(all)-1], true
	unlock, err := m.lockRecord(ctx, record.key())
	if err != nil {
		return err
	}
	defer unlock()
	// This finishes the removal of a namesake that was destroyed here.
	if _, err := m.retired(ctx, record.key()); err != nil {
		return err
	}
	return errors.Join(m.cache.invalidate(record.key()), m.Store.create(ctx, &record))
}

// Settle ends a transit, and can be repeated. If the copy is deleted, replica names the one that has the session.
func (m *Manager) Settle(ctx context.Context, key string, fate api.Fate, replica string) error {
	unlock, err := m.lockRecord(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	record, err := m.Store.read(ctx, key)
	if err != nil || record == nil || !record.InTransit {
		return err
	}
	if fate == api.Expire && !record.isKept() {
		record.ExpiresAt = time.Now().UTC()
		record.KeptUntil = m.keptUntil(record)
	}
	if fate != api.Delete {
		record.InTransit = false
		defer m.watchDeadline(record)
		return m.save(ctx, &Session{Record: *record})
	}
	// The record goes last, so whoever finds it after a crash comes here again.
	for _, one := range record.namesakes() {
		if err := m.deleteKept(m.session(&one, api.Caller{})); err != nil {
			return err
		}
	}
	m.cache.forget(key)
	m.Events.Record(record.Subject().Event(audit.SessionTransfer, audit.Details{"name": record.Name, "replica": replica}))
	return m.Store.remove(ctx, key)
}
