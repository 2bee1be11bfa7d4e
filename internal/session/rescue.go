package session

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session/disk"
	"ctrbox/internal/state"
)

var errDamaged = errors.New("a session's record is damaged")

// never is the expiry of a session that only destroy may remove.
func never() time.Time { return time.Now().UTC().AddDate(100, 0, 0) }

// writeLabel stores the session's record on its disk. That may fail, as on a full disk. It can then be rescued only under another name.
func (m *Manager) writeLabel(record Record) {
	record.Format, record.Earlier = format, nil
	content, _ := json.Marshal(record)
	m.Disks.SetLabel(record.Disk, content)
}

// readLabel returns an empty record for a disk that has no label, or is not mounted.
func (m *Manager) readLabel(disk string) (label Record) {
	_ = json.Unmarshal(m.Disks.Label(disk), &label)
	return label
}

// Rescue deals with the disks that no record names. One that may hold somebody's files becomes a session again.
// An expired session's stays expired. Any other is removed once its maker is dead.
func (m *Manager) Rescue(ctx context.Context) error {
	unnamed, err := m.unnamed(ctx, m.Disks.IDs()...)
	var expired []Record
	for _, id := range unnamed {
		if note, found := m.readNote(id); found {
			expired = append(expired, note)
		} else {
			err = errors.Join(err, m.rescueDisk(ctx, id))
		}
	}
	// These come last, as a damaged record is first of all the live session's.
	for _, note := range expired {
		err = errors.Join(err, m.keepAgain(ctx, note))
	}
	return err
}

// readNote returns the record of the expired session that a disk belongs to, unless the disk is being removed.
func (m *Manager) readNote(disk string) (note Record, found bool) {
	return note, json.Unmarshal(m.Disks.Note(disk), &note) == nil && note.complete() && note.isKept() && note.names(disk) && !m.Disks.Marked(disk)
}

// keepAgain gives an expired session its record back. It stays expired, and is kept no longer than it would have been.
func (m *Manager) keepAgain(ctx context.Context, note Record) error {
	unlock, err := m.lockRecord(ctx, note.key())
	if err != nil {
		return err
	}
	defer unlock()
	old, err := m.Store.get(ctx, note.key())
	// The session may have been recovered or deleted since its note was read.
	noted := slices.ContainsFunc(note.ownStates(), func(kept Checkpoint) bool { _, found := m.readNote(kept.Disk); return found })
	if err != nil || !noted || slices.ContainsFunc(old.namesakes(), func(other Record) bool { return other.ID == note.ID }) {
		return err
	}
	note.Packages = sandbox.Packages{}
	for i := range note.Checkpoints {
		note.Checkpoints[i].Packages = sandbox.Packages{}
	}
	switch {
	case old == nil:
		return m.Store.create(ctx, &note)
	case old.damaged:
		return m.rewrite(ctx, note.key(), []Record{note})
	}
	return m.rewrite(ctx, note.key(), append([]Record{note}, old.namesakes()...))
}

// unnamed returns those of the disks that no record names.
func (m *Manager) unnamed(ctx context.Context, disks ...string) ([]string, error) {
	if len(disks) == 0 {
		return nil, nil
	}
	records, err := m.Store.all(ctx)
	if err != nil {
		return nil, err
	}
	named := map[string]bool{}
	for _, record := range records {
		for _, kept := range record.states() {
			named[kept.Disk] = true
		}
	}
	return slices.DeleteFunc(disks, func(id string) bool { return named[id] }), nil
}

func (r *Record) names(disk string) bool {
	return slices.ContainsFunc(r.states(), func(kept Checkpoint) bool { return kept.Disk == disk })
}

func (m *Manager) rescueDisk(ctx context.Context, id string) error {
	patient, cancel := context.WithTimeout(ctx, sandbox.Grace)
	defer cancel()
	unlock, err := m.Dir.Lock(patient, m.lockName("disk", id))
	if err != nil {
		return fault.Wrap(err, fault.Busy, "another server is still examining the disk %s; repeat this call", id)
	}
	defer unlock()
	makerIsDead := m.Dir.Orphaned(id)
	precious := state.IsName(id) && m.Disks.Precious(ctx, id, makerIsDead)
	// An empty disk is kept too if it is that of a damaged record, whose sandbox may still run.
	if label := m.readLabel(id); !precious && label.Disk == id && !m.Disks.Marked(id) {
		stored, err := m.Store.get(ctx, label.key())
		if err != nil {
			return err
		}
		precious = stored != nil && stored.damaged
	}
	if !precious && !makerIsDead {
		return nil
	}
	// The records are read again, since the disk's maker may have recorded it in the meantime.
	if unnamed, err := m.unnamed(ctx, id); err != nil || len(unnamed) == 0 {
		return err
	}
	if !precious {
		return m.Disks.Remove(id)
	}
	// Any other failure may pass, and the label would then say whose disk it is.
	mountPoint, err := m.Disks.Mount(ctx, id)
	if err != nil && !errors.Is(err, disk.ErrDamaged) {
		return err
	}
	var usage unix.Statfs_t
	_ = unix.Statfs(mountPoint, &usage)
	label := m.readLabel(id)
	// Its packages are left out, as their layers may have gone with the record.
	record := Record{
		Owner: cmp.Or(label.Owner, api.RootOwner), Runtime: cmp.Or(label.Runtime, "bash"), Env: label.Env,
		TTLSeconds: cmp.Or(label.TTLSeconds, 3600), KeepSeconds: label.KeepSeconds, Resources: label.Resources,
		Disk: id, DiskBytes: cmp.Or(label.DiskBytes, int64(usage.Files)*disk.BytesPerInode),
	}
	// A checkpoint's label names the disk that it was copied from.
	if label.Disk == id {
		original := record
		original.Name, original.Access, original.Sandbox.ID = label.Name, label.Access, label.Sandbox.ID
		if err := m.recordAgain(ctx, original); !fault.Is(err, fault.AlreadyExists) {
			return err
		}
	}
	record.Name = "rescued-" + id
	return m.recordAgain(ctx, record)
}

// recordAgain stores a rescued session, in place of any damaged record of its name. Its first use replaces the old sandbox.
func (m *Manager) recordAgain(ctx context.Context, record Record) error {
	key := keyOf(record.Owner, record.Name)
	unlock, err := m.lockRecord(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	old, err := m.Store.get(ctx, key)
	if err != nil {
		return err
	}
	store := m.Store.create
	if old != nil && old.isKept() {
		store, record.Earlier = m.Store.update, old.namesakes()
	} else if old != nil && !old.damaged {
		return fault.New(fault.AlreadyExists, "the disk %s cannot be rescued as the session %q, which exists; destroy that one", record.Disk, record.Name)
	} else if old != nil {
		store = m.Store.update
	}
	record.ID, record.Sandbox.ID = key+"-"+state.RandomID(4), cmp.Or(record.Sandbox.ID, m.Dir.NewName())
	record.CreatedAt, record.LastUsedAt, record.ExpiresAt = time.Now().UTC(), time.Now().UTC(), never()
	if err := errors.Join(m.cache.invalidate(key), store(ctx, &record)); err != nil {
		return err
	}
	m.Events.Record(record.Subject().Event(audit.SessionCreate, audit.Details{"name": record.Name, "reason": "rescued"}))
	return nil
}

// switchDisks calls save, which records the added disk in place of the replaced one, if any. Then it removes whichever is not on record.
func (m *Manager) switchDisks(ctx context.Context, s *Session, added, replaced string, save func(context.Context, *Session) error) error {
	if replaced != "" {
		_ = m.Disks.Mark(replaced)
	}
	err := save(ctx, s)
	m.settleDisks(ctx, s.ID, added, replaced, err == nil)
	return err
}

// settleDisks reads the record again unless it is known to be saved, since a write may have worked although its answer was lost.
// Where it cannot, it tries again later. If the record has gone, the replaced disk stays: it is the one that the caller last knew.
func (m *Manager) settleDisks(ctx context.Context, session, added, replaced string, saved bool) {
	settle := func() (err error) {
		keep, drop := added, replaced
		if !saved {
			stored, err := m.Store.read(context.WithoutCancel(ctx), (&Record{ID: session}).key())
			if err != nil {
				return err
			}
			if stored == nil || !stored.names(added) {
				keep, drop = replaced, added
			}
		}
		if keep != "" {
			err = m.Disks.Unmark(keep)
		}
		if drop != "" {
			err = errors.Join(err, m.Disks.Remove(drop))
		}
		return err
	}
	if settle() != nil {
		m.unfinished.Add(added, settle)
	}
}

// clearMarks unmarks the disks that a record names, where a server was killed before it could.
func (m *Manager) clearMarks(ctx context.Context, record *Record) {
	for _, kept := range record.states() {
		if !m.Disks.Marked(kept.Disk) {
			continue
		}
		if unlock, err := m.Dir.Try(m.lockName("record", record.key())); err == nil {
			if stored, _ := m.Store.get(ctx, record.key()); stored != nil && stored.names(kept.Disk) {
				_ = m.Disks.Unmark(kept.Disk)
			}
			unlock()
		}
	}
}
