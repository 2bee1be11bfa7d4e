package session

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/sys/lock"
)

// An expired session is kept for a while, with its disks and layers but no sandbox. It stays in the stored record of its name,
// and a later session of that name carries it along in Earlier. So expiring, reusing a name and recovering are one write each, under one lock.

// Every sweep reads all the records, so their number and size need a bound that the disk budget does not give.
const maxKept, maxKeptOfAName = 500, 5

func (r *Record) isKept() bool { return !r.KeptUntil.IsZero() }

// namesakes returns the sessions in a stored record, which may be nil. The record's own is the last.
func (r *Record) namesakes() []Record {
	if r == nil {
		return nil
	}
	own := *r
	own.Earlier = nil
	return append(slices.Clone(r.Earlier), own)
}

// keptUntil returns when the files of a session that has expired are due to go.
func (m *Manager) keptUntil(r *Record) time.Time {
	switch {
	case r.isKept():
		return r.KeptUntil
	case r.KeepSeconds != nil:
		return r.ExpiresAt.Add(time.Duration(*r.KeepSeconds) * time.Second)
	}
	return r.ExpiresAt.Add(m.Keep)
}

// recoverable returns the expired sessions in a stored record, also one that no sweep has met yet.
func (m *Manager) recoverable(ctx context.Context, record *Record, caller api.Caller) (found []*Session) {
	for _, one := range record.namesakes() {
		if s := m.session(&one, caller); !s.Destroying && s.over(ctx) && time.Now().Before(m.keptUntil(&s.Record)) {
			s.KeptUntil = m.keptUntil(&s.Record)
			found = append(found, s)
		}
	}
	slices.SortFunc(found, byExpiry)
	return found
}

func byExpiry(a, b *Session) int { return a.ExpiresAt.Compare(b.ExpiresAt) }

// lastExpired returns the session that Recover would bring back, or nil.
func (m *Manager) lastExpired(ctx context.Context, ref Ref, record *Record) *Session {
	for _, s := range slices.Backward(m.recoverable(ctx, record, ref.caller)) {
		if ref.means(&s.Record) {
			return s
		}
	}
	return nil
}

// ListExpired returns the expired sessions that a caller may see, in the order of their expiry.
func (m *Manager) ListExpired(ctx context.Context, caller api.Caller) (sessions []*Session, _ error) {
	records, err := m.Store.all(ctx)
	for _, record := range records {
		if (Ref{caller: caller}).means(record) {
			sessions = append(sessions, m.recoverable(ctx, record, caller)...)
		}
	}
	slices.SortFunc(sessions, byExpiry)
	return sessions, err
}

// notFound explains that a stored record has no live session for ref.
func (m *Manager) notFound(ctx context.Context, ref Ref, record *Record) error {
	if s := m.lastExpired(ctx, ref, record); s != nil && m.Keep > 0 {
		return fault.New(fault.NotFound, "the session %q expired at %s; until %s, the action recover of sandbox_session "+
			"(or `ctrbox sessions recover`) brings back its files and packages; or create it again, empty",
			ref.Text, api.Timestamp(s.ExpiresAt), api.Timestamp(s.KeptUntil))
	}
	return fault.New(fault.NotFound, "there is no session %q: it was never created, was destroyed, or has expired; create it, or list the sessions", ref.Text)
}

// retire frees the name of a session that is over. It needs the record lock.
func (m *Manager) retire(ctx context.Context, s *Session) error {
	if s.Destroying {
		return m.remove(ctx, s)
	}
	details := audit.Details{"name": s.Name, "reason": "expired"}
	if until := m.keptUntil(&s.Record); time.Now().Before(until) && m.Dir.CheckSpace(0) == nil {
		s.KeptUntil, details["keptUntil"] = until, api.Timestamp(until)
		if err := m.rewrite(ctx, s.key(), s.namesakes()); err != nil {
			return err
		}
	}
	m.Events.Record(s.Subject().Event(audit.SessionDestroy, details))
	if s.isKept() {
		return m.shelve(s)
	}
	return m.remove(ctx, s)
}

func (m *Manager) isShelved(r *Record) bool {
	return !slices.ContainsFunc(r.ownStates(), func(kept Checkpoint) bool { return !m.Disks.Shelved(kept.Disk) })
}

// shelve leaves a kept session nothing but its disks' images. A copy of its record lies beside each, for Rescue. It can be repeated.
func (m *Manager) shelve(s *Session) error {
	if m.isShelved(&s.Record) {
		return nil
	}
	m.Disks.ThawAbandoned(s.Disk)
	if err := s.Box.Close(); err != nil {
		return err
	}
	own := s.Record
	own.Earlier = nil
	note, err := json.Marshal(own)
	for _, kept := range own.ownStates() {
		err = errors.Join(err, m.Disks.Shelve(kept.Disk, note))
	}
	return err
}

// Recover makes an expired session live again, in a new sandbox. A name means the one that expired last.
// It keeps its ttl unless one is given. Recover returns the hosts that the session had, and that are no longer on offer.
func (m *Manager) Recover(ctx context.Context, ref Ref, ttlSeconds int64) (_ *Session, withdrawn []string, _ error) {
	unlock, err := m.lockRecord(ctx, ref.Key)
	if err != nil {
		return nil, nil, err
	}
	defer unlock()
	live, err := m.Get(ctx, ref)
	if err != nil && !fault.Is(err, fault.NotFound) {
		return nil, nil, err
	}
	record, err := m.retired(ctx, ref.Key)
	if err != nil {
		return nil, nil, err
	}
	s := m.lastExpired(ctx, ref, record)
	switch {
	case s == nil && live != nil:
		return nil, nil, fault.New(fault.AlreadyExists, "the session %q has not expired, so there is nothing to recover; use it as it is", ref.Text)
	case s == nil:
		return nil, nil, fault.New(fault.NotFound, "nothing is kept of a session %q: it was never created, was destroyed, "+
			"or its files were deleted after it expired; create it, or list the sessions with expired", ref.Text)
	case !record.isKept():
		return nil, nil, fault.New(fault.AlreadyExists,
			"a newer session has the name %q; destroy it, after a fork if you need its files, and then recover the expired one", s.Name)
	}
	admitted, err := m.admit(ctx, s.Owner)
	if err != nil {
		return nil, nil, err
	}
	defer admitted()
	asked := s.Network()
	s.Earlier = slices.DeleteFunc(record.namesakes(), func(other Record) bool { return other.ID == s.ID })
	s.Access, s.TTLSeconds = m.Granter.StillOffered(s.Access), cmp.Or(ttlSeconds, s.TTLSeconds)
	s.KeptUntil, s.KeepSeconds, s.StateLost, s.MemoryKill, s.Ports = time.Time{}, m.keepSeconds(), false, "", nil
	if err := m.unshelve(ctx, s); err != nil {
		return nil, nil, errors.Join(err, m.tidy(context.WithoutCancel(ctx), ref.Key, nil))
	}
	return s, slices.DeleteFunc(slices.Clone(asked), func(host string) bool { return slices.Contains(s.Network(), host) }), nil
}

func (m *Manager) keepSeconds() *int64 { return new(int64(m.Keep / time.Second)) }

func (m *Manager) unshelve(ctx context.Context, s *Session) error {
	for _, kept := range s.ownStates() {
		if err := m.Disks.Unshelve(kept.Disk); err != nil {
			return err
		}
	}
	if err := m.boot(ctx, s); err != nil {
		return err
	}
	s.usedAt(time.Now())
	if err := m.save(ctx, s); err != nil {
		return errors.Join(err, s.Box.Close())
	}
	return nil
}

// destroyExpired deletes the expired sessions that ref names, and returns one of them.
func (m *Manager) destroyExpired(ctx context.Context, ref Ref) (*Session, error) {
	unlock, err := m.lockRecord(ctx, ref.Key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	record, err := m.retired(ctx, ref.Key)
	if err != nil {
		return nil, err
	}
	s := m.lastExpired(ctx, ref, record)
	if s == nil {
		return nil, m.notFound(ctx, ref, nil)
	}
	s.Destroying = true
	return s, m.tidy(ctx, ref.Key, ref.means)
}

// tidy deletes those kept sessions of a name that are unwanted or half deleted, and shelves the others. It needs the record lock.
func (m *Manager) tidy(ctx context.Context, key string, unwanted func(*Record) bool) error {
	record, err := m.Store.get(ctx, key)
	if err != nil {
		return err
	}
	all := record.namesakes()
	for i := range all {
		if one := &all[i]; one.isKept() && unwanted != nil && unwanted(one) {
			one.Destroying = true
		}
	}
	goes := func(one Record) bool { return one.isKept() && one.Destroying }
	if slices.ContainsFunc(all, goes) {
		// On a full state disk this fails, and the deletion is what makes room.
		if err := m.rewrite(ctx, key, all); err != nil && m.Dir.CheckSpace(0) == nil {
			return err
		}
	}
	var errs []error
	var staying []Record
	for _, one := range all {
		var err error
		if s := m.session(&one, api.Caller{}); goes(one) {
			if err = m.deleteKept(s); err == nil {
				continue
			}
		} else if one.isKept() {
			err = m.shelve(s)
		}
		errs, staying = append(errs, err), append(staying, one)
	}
	if len(staying) < len(all) {
		errs = append(errs, m.rewrite(ctx, key, staying))
	}
	return errors.Join(errs...)
}

func (m *Manager) deleteKept(s *Session) error {
	if !m.isShelved(&s.Record) {
		m.Disks.ThawAbandoned(s.Disk)
		if err := s.Box.Close(); err != nil {
			return err
		}
	}
	return m.removeDisks(s)
}

// sweepKept deletes the kept sessions that are too old or have no room, and finishes what a killed server began with any other.
func (m *Manager) sweepKept(ctx context.Context) error {
	records, err := m.Store.all(ctx)
	var kept []Record
	for _, record := range records {
		kept = append(kept, slices.DeleteFunc(record.namesakes(), func(one Record) bool { return !one.isKept() || record.InTransit })...)
	}
	slices.SortFunc(kept, func(a, b Record) int { return a.ExpiresAt.Compare(b.ExpiresAt) })
	reasons, errs := m.surplus(kept), []error{err}
	for _, one := range kept {
		reason := reasons[one.ID]
		if reason == "" && m.Dir.CheckSpace(0) != nil {
			reason = "room"
		}
		if reason == "" && !one.Destroying && m.isShelved(&one) {
			continue
		}
		unlock, err := m.Dir.Try(m.lockName("record", one.key()))
		if err == nil {
			// It may have been recovered since, and even have expired again.
			err = m.tidy(ctx, one.key(), func(stored *Record) bool {
				unwanted := reason != "" && !stored.Destroying && stored.ID == one.ID && stored.KeptUntil.Equal(one.KeptUntil)
				if unwanted {
					m.Events.Record(stored.Subject().Event(audit.SessionDiscard, audit.Details{"name": stored.Name, "reason": reason}))
				}
				return unwanted
			})
			unlock()
		}
		if !errors.Is(err, lock.ErrHeld) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// surplus takes kept sessions, oldest first, and returns why any has to go, by its id.
func (m *Manager) surplus(kept []Record) map[string]string {
	reasons, ofName := map[string]string{}, map[string]int{}
	budget, count, total := int64(m.Limits.RecoverDisk), 0, int64(0)
	for _, one := range slices.Backward(kept) {
		var size int64
		for _, state := range one.ownStates() {
			size += m.Disks.HostBytes(state.Disk)
		}
		switch {
		case one.Destroying:
		case time.Now().After(one.KeptUntil):
			reasons[one.ID] = "age"
		case size > budget || ofName[one.key()] == maxKeptOfAName: // It could not stay anyway, so it displaces no other.
			reasons[one.ID] = "room"
		default:
			ofName[one.key()]++
			if count, total = count+1, total+size; count > maxKept || total > budget {
				reasons[one.ID] = "room"
			}
		}
	}
	return reasons
}
