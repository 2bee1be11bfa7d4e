package session

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"ctrbox/internal/api/fault"
)

// Checkpoint is a session's files and packages as they once were. Its disk is never mounted.
type Checkpoint struct {
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"createdAt"`
	Disk      string    `json:"disk"`
	Packages  Packages  `json:"packages,omitzero"`
}

// states returns the checkpoints, and last the present as one more. They name all that the record keeps alive.
func (r *Record) states() []Checkpoint {
	return append(slices.Clip(r.Checkpoints), Checkpoint{Disk: r.Disk, Packages: r.Packages})
}

func checkpointName(text string) (string, error) {
	name := norm.NFC.String(strings.TrimSpace(text))
	if name == "" || utf8.RuneCountInString(name) > maxNameLength || strings.ContainsFunc(name, unfitForName) {
		return "", fault.New(fault.InvalidArgument,
			`checkpoint must be a name of 1 to %d characters, with no slash or control character; give one, such as "before-edit"`, maxNameLength)
	}
	return name, nil
}

func (r *Record) checkpointNames() string {
	if len(r.Checkpoints) == 0 {
		return "none"
	}
	names := make([]string, len(r.Checkpoints))
	for i, saved := range r.Checkpoints {
		names[i] = strconv.Quote(saved.Name)
	}
	return strings.Join(names, ", ")
}

func (r *Record) checkpoint(text string) (Checkpoint, error) {
	name, err := checkpointName(text)
	if err != nil {
		return Checkpoint{}, err
	}
	for _, saved := range r.Checkpoints {
		if saved.Name == name {
			return saved, nil
		}
	}
	return Checkpoint{}, fault.New(fault.NotFound, "the session %q has no checkpoint %q; it has %s", r.Name, name, r.checkpointNames())
}

// Checkpoint saves a session's files and packages, in place of any checkpoint of that name. It may then have at most limit.
func (m *Manager) Checkpoint(ctx context.Context, ref Ref, text string, limit int) (s *Session, replaced bool, err error) {
	name, err := checkpointName(text)
	if err != nil {
		return nil, false, err
	}
	s, err = m.Change(ctx, ref, func(s *Session) error {
		old, missing := s.checkpoint(name)
		if replaced = missing == nil; !replaced && len(s.Checkpoints) >= limit {
			return fault.New(fault.TooLarge, "a session keeps at most %d checkpoints (limits.checkpoints), and this one has %s; use one of those names again to replace it",
				limit, s.checkpointNames())
		}
		saved := Checkpoint{Name: name, CreatedAt: time.Now().UTC(), Packages: s.Packages}
		if saved.Disk, err = m.options.Disks.Copy(ctx, s.Disk); err != nil {
			return err
		}
		defer m.removeUnnamed(ctx, s, saved.Disk, old.Disk)
		others := slices.DeleteFunc(slices.Clone(s.Checkpoints), func(other Checkpoint) bool { return other.Name == name })
		s.Checkpoints = append(others, saved)
		s.usedAt(time.Now())
		return m.Save(ctx, s)
	})
	return s, replaced, err
}

// Restore returns a session to a checkpoint, in a new sandbox. The one write of the record is what
// switches from the old disk to the new. The caller needs the session's turn.
func (m *Manager) Restore(ctx context.Context, ref Ref, name string) (*Session, error) {
	return m.Change(ctx, ref, func(s *Session) error {
		saved, err := s.checkpoint(name)
		if err != nil {
			return err
		}
		disk, err := m.options.Disks.Copy(ctx, saved.Disk)
		if err != nil {
			return err
		}
		defer m.removeUnnamed(ctx, s, s.Disk, disk)
		s.Disk, s.Packages = disk, saved.Packages
		return m.Restart(ctx, s)
	})
}

// Fork creates the session that to names, from a session's files and packages: those of the named
// checkpoint, or with "" the present ones. adjust may change or refuse the new record.
func (m *Manager) Fork(ctx context.Context, from, to Ref, checkpoint string, adjust func(*Record) error) (fork *Session, err error) {
	// Before any lock: two sessions that are forked to each other's names would wait for each other.
	if _, err := m.Get(ctx, to); err == nil {
		return nil, fault.New(fault.AlreadyExists, "the session %q exists already; destroy it first, or choose another name for to", to.Text)
	}
	_, err = m.Change(ctx, from, func(s *Session) error {
		source := Checkpoint{Disk: s.Disk, Packages: s.Packages}
		if strings.TrimSpace(checkpoint) != "" {
			if source, err = s.checkpoint(checkpoint); err != nil {
				return err
			}
		}
		record := Record{Runtime: s.Runtime, Env: s.Env, TTLSeconds: s.TTLSeconds, DiskBytes: s.DiskBytes, Packages: source.Packages, Reach: Reach{Hosts: s.Hosts}}
		if err := adjust(&record); err != nil {
			return err
		}
		m.Touch(s)
		fork, err = m.Create(ctx, to, record, func(ctx context.Context) (string, error) { return m.options.Disks.Copy(ctx, source.Disk) })
		return err
	})
	return fork, err
}

// removeUnnamed removes those of the disks that a session's stored record does not name. It reads the
// record again, as a write may have worked although its answer was lost, and tries again later where it cannot.
func (m *Manager) removeUnnamed(ctx context.Context, s *Session, disks ...string) {
	key := s.key()
	remove := func() error {
		stored, err := m.records.get(context.WithoutCancel(ctx), key)
		if err != nil {
			return err
		}
		for _, disk := range disks {
			if disk != "" && (stored == nil || !slices.ContainsFunc(stored.states(), func(named Checkpoint) bool { return named.Disk == disk })) {
				_ = m.options.Disks.Remove(disk)
			}
		}
		return nil
	}
	if remove() != nil {
		m.unfinished.Add(strings.Join(disks, " "), remove)
	}
}
