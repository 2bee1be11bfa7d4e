package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session/disk"
)

// Checkpoint is a session's files and packages as they once were. Its disk is never mounted.
type Checkpoint struct {
	Name      string           `json:"name"`
	CreatedAt time.Time        `json:"createdAt"`
	Disk      string           `json:"disk"`
	Packages  sandbox.Packages `json:"packages,omitzero"`
}

// ownStates returns the checkpoints, and last the present as one more.
func (r *Record) ownStates() []Checkpoint {
	return append(slices.Clip(r.Checkpoints), Checkpoint{Disk: r.Disk, Packages: r.Packages})
}

// states adds those of the expired sessions. They name all that the record keeps alive.
func (r *Record) states() (all []Checkpoint) {
	for _, one := range r.namesakes() {
		all = append(all, one.ownStates()...)
	}
	return all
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

// Checkpoint saves a session's files and packages, in place of any checkpoint of that name.
func (m *Manager) Checkpoint(ctx context.Context, ref Ref, text string) (s *Session, replaced bool, err error) {
	name, err := checkpointName(text)
	if err != nil {
		return nil, false, err
	}
	s, err = m.change(ctx, ref, func(s *Session) error {
		old, missing := s.checkpoint(name)
		if replaced = missing == nil; !replaced && len(s.Checkpoints) >= m.Limits.Checkpoints {
			return fault.New(fault.TooLarge, "a session keeps at most %d checkpoints (limits.checkpoints), and this one has %s; "+
				"use one of those names again to replace it", m.Limits.Checkpoints, s.checkpointNames())
		}
		saved := Checkpoint{Name: name, CreatedAt: time.Now().UTC(), Packages: s.Packages}
		if saved.Disk, err = m.Disks.Copy(ctx, s.Disk); err != nil {
			return s.explainDamage(err)
		}
		others := slices.DeleteFunc(slices.Clone(s.Checkpoints), func(other Checkpoint) bool { return other.Name == name })
		s.Checkpoints = append(others, saved)
		s.usedAt(time.Now())
		return m.switchDisks(ctx, s, saved.Disk, old.Disk, m.save)
	})
	return s, replaced, err
}

// Restore returns a session to a checkpoint, in a new sandbox. One write of the record switches from the old disk to the new.
// The caller's reply must say that the variables are gone.
func (m *Manager) Restore(ctx context.Context, ref Ref, name string) (*Session, error) {
	turn, err := m.TakeTurn(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer turn.End()
	s, err := m.change(ctx, ref, func(s *Session) error {
		saved, err := s.checkpoint(name)
		if err != nil {
			return err
		}
		copied, err := m.copyDisk(ctx, s, saved, s.DiskBytes)
		if err != nil {
			return err
		}
		old := s.Disk
		s.Disk, s.Packages = copied, saved.Packages
		return m.switchDisks(ctx, s, copied, old, m.restart)
	})
	if err == nil {
		m.TakeStateLost(ctx, s)
	}
	return s, err
}

// ForkOptions says how a fork differs from the session that it comes from.
type ForkOptions struct {
	// Checkpoint, if set, is copied in place of the present files and packages.
	Checkpoint string
	// Access is the fork's own. With InheritHosts it gets those of the session's hosts and registries that are still on offer.
	Access       sandbox.Access
	InheritHosts bool
	// TTLSeconds is the session's, unless it is set.
	TTLSeconds int64
	// Resources are the session's, except for those that are set.
	Resources sandbox.Resources
	Terms     *api.Terms
}

// Fork creates the session that to names, with a copy of another's files and packages.
func (m *Manager) Fork(ctx context.Context, from, to Ref, options ForkOptions) (*Session, error) {
	// Each lock is taken once, and in the keys' order, so no fork waits for itself or for one in the other direction.
	for _, key := range slices.Compact(slices.Sorted(slices.Values([]string{from.Key, to.Key}))) {
		unlock, err := m.lockRecord(ctx, key)
		if err != nil {
			return nil, err
		}
		defer unlock()
	}
	if _, err := m.Get(ctx, to); err == nil {
		return nil, fault.New(fault.AlreadyExists, "the session %q exists already; destroy it first, or choose another name for to", to.Text)
	}
	s, err := m.Get(ctx, from)
	if err != nil {
		return nil, err
	}
	source := Checkpoint{Disk: s.Disk, Packages: s.Packages}
	if strings.TrimSpace(options.Checkpoint) != "" {
		if source, err = s.checkpoint(options.Checkpoint); err != nil {
			return nil, err
		}
	}
	record := Record{
		Runtime: s.Runtime, Template: s.Template, Env: s.Env, Packages: source.Packages,
		Resources: options.Resources.Over(s.Resources), DiskBytes: cmp.Or(options.Resources.WorkspaceBytes, s.DiskBytes),
		Access: options.Access, TTLSeconds: cmp.Or(options.TTLSeconds, s.TTLSeconds),
	}
	if err := cmp.Or(s.checkGrows(record.DiskBytes), m.Apply(&record, options.Terms)); err != nil {
		return nil, err
	}
	if options.InheritHosts {
		offered := m.Granter.StillOffered(s.Access)
		record.Hosts, record.Registries = offered.Hosts, offered.Registries
	}
	m.touch(s)
	return m.create(ctx, to, record, func(ctx context.Context) (string, error) { return m.copyDisk(ctx, s, source, record.DiskBytes) })
}

// copyDisk returns a mounted copy of a checkpoint's disk, or of the present one, that fits a size. So damage shows before anything has changed.
func (m *Manager) copyDisk(ctx context.Context, s *Session, source Checkpoint, size int64) (string, error) {
	copied, err := m.Disks.Copy(ctx, source.Disk)
	if err == nil {
		if !m.Disks.Fits(source.Disk, size) {
			err = m.Disks.Enlarge(ctx, copied, size)
		}
		if err == nil {
			_, err = m.Disks.Mount(ctx, copied)
		}
		if err != nil {
			_ = m.Disks.Remove(copied)
		}
	}
	if errors.Is(err, disk.ErrDamaged) {
		what := "present disk"
		if source.Name != "" {
			what = fmt.Sprintf("checkpoint %q", source.Name)
		}
		err = fault.Wrap(err, fault.Unavailable,
			"the %s of the session %q is damaged or missing, so nothing was changed; its checkpoints are: %s", what, s.Name, s.checkpointNames())
	}
	return copied, err
}

// explainDamage adds what the caller can do about a damaged disk. Any other error passes through.
func (s *Session) explainDamage(err error) error {
	known, ok := errors.AsType[*fault.Error](err)
	switch {
	case !ok || !errors.Is(err, disk.ErrDamaged):
		return err
	case len(s.Checkpoints) == 0:
		return fault.Wrap(known.Cause, known.Code, "%s. The session has no checkpoint to restore, but you can destroy it and create it again", known.Message)
	default:
		return fault.Wrap(known.Cause, known.Code, "%s. Or restore one of the session's checkpoints: %s", known.Message, s.checkpointNames())
	}
}
