package session

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/state"
)

// labelFile lies on a disk, outside the folders that the sandbox sees. It holds the session's record as it was at its last boot.
const labelFile = "session.json"

var errDamaged = errors.New("a session's record is damaged")

// never is the expiry of a session that only destroy may remove.
func never() time.Time { return time.Now().UTC().AddDate(100, 0, 0) }

// writeLabel may fail, as on a full disk. The session can then be recovered only under another name.
func (s *Session) writeLabel(mountPoint string) {
	record, path := s.Record, filepath.Join(mountPoint, labelFile)
	record.Format = format
	content, _ := json.Marshal(record)
	_ = os.Remove(path) // A fork must not keep its source's label.
	_ = os.WriteFile(path, content, 0o600)
}

// Recover deals with the disks that no record names. One that may hold somebody's files becomes a session again.
// Any other is removed once its maker is dead.
func (m *Manager) Recover(ctx context.Context) error {
	unnamed, err := m.unnamed(ctx, m.Disks.IDs()...)
	for _, id := range unnamed {
		// A server that holds this lock is dealing with the disk already.
		if unlock, held := m.Dir.Try(m.lockName("disk", id)); held == nil {
			err = errors.Join(err, m.recoverDisk(ctx, id))
			unlock()
		}
	}
	return err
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
	return slices.DeleteFunc(disks, func(id string) bool { return slices.ContainsFunc(records, func(r *Record) bool { return r.names(id) }) }), nil
}

func (r *Record) names(disk string) bool {
	return slices.ContainsFunc(r.states(), func(kept Checkpoint) bool { return kept.Disk == disk })
}

func (m *Manager) recoverDisk(ctx context.Context, id string) error {
	makerIsDead := m.Dir.Orphaned(id)
	precious := state.IsName(id) && m.Disks.Precious(ctx, id, makerIsDead)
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
	var label Record
	if mountPoint, err := m.Disks.Mount(ctx, id); err == nil {
		var usage unix.Statfs_t
		_ = unix.Statfs(mountPoint, &usage)
		label.DiskBytes = int64(usage.Blocks) * usage.Bsize
		content, _ := os.ReadFile(filepath.Join(mountPoint, labelFile))
		_ = json.Unmarshal(content, &label)
	}
	// Its packages are left out, as their layers may have gone with the record.
	record := Record{
		Owner: cmp.Or(label.Owner, api.RootOwner), Runtime: cmp.Or(label.Runtime, "bash"), Env: label.Env,
		TTLSeconds: cmp.Or(label.TTLSeconds, 3600), Disk: id, DiskBytes: label.DiskBytes,
	}
	// A checkpoint's label names the disk that it was copied from.
	if label.Disk == id {
		original := record
		original.Name, original.Access, original.Sandbox.ID = label.Name, label.Access, label.Sandbox.ID
		if err := m.recordAgain(ctx, original); !fault.Is(err, fault.AlreadyExists) {
			return err
		}
	}
	record.Name = "recovered-" + id
	return m.recordAgain(ctx, record)
}

// recordAgain stores a recovered session, in place of any damaged record of its name. Its first use replaces the old sandbox.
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
	if old != nil && !old.damaged {
		return fault.New(fault.AlreadyExists, "the disk %s cannot be recovered as the session %q, which exists; destroy that one", record.Disk, record.Name)
	} else if old != nil {
		store = m.Store.update
	}
	record.ID, record.Sandbox.ID = key+"-"+state.RandomID(4), cmp.Or(record.Sandbox.ID, m.Dir.NewName())
	record.CreatedAt, record.LastUsedAt, record.ExpiresAt = time.Now().UTC(), time.Now().UTC(), never()
	if err := errors.Join(m.cache.invalidate(key), store(ctx, &record)); err != nil {
		return err
	}
	m.Events.Record(record.Subject().Event(audit.SessionCreate, audit.Details{"name": record.Name, "reason": "recovered"}))
	return nil
}

// settleDisks follows a change of a record. Of the given disks it keeps those that the record names, and removes the others.
// It reads the record again, since a write may have worked although its answer was lost. Where it cannot, it tries again later.
func (m *Manager) settleDisks(ctx context.Context, key string, disks ...string) {
	settle := func() error {
		stored, err := m.Store.get(context.WithoutCancel(ctx), key)
		if err != nil {
			return err
		}
		for _, id := range disks {
			switch {
			case id == "":
			case stored != nil && (stored.damaged || stored.names(id)):
				err = errors.Join(err, m.Disks.Unmark(id))
			default:
				err = errors.Join(err, m.Disks.Remove(id))
			}
		}
		return err
	}
	if settle() != nil {
		m.unfinished.Add(strings.Join(disks, " "), settle)
	}
}

// clearMarks settles the disks of a record whose server was killed before it could.
func (m *Manager) clearMarks(ctx context.Context, record *Record) {
	for _, kept := range record.states() {
		if !m.Disks.Marked(kept.Disk) {
			continue
		}
		if unlock, err := m.Dir.Try(m.lockName("record", record.key())); err == nil {
			m.settleDisks(ctx, record.key(), kept.Disk)
			unlock()
		}
	}
}
