package disk

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/session/disk/freeze"
	"ctrbox/internal/state"
)

const freezeTimeout = 30 * time.Second

// Copy returns the id of a new disk, marked and not mounted, that holds what a disk held at one instant.
// Writes to the disk wait meanwhile. The cost follows the space in use, not the disk's size.
func (s *Store) Copy(ctx context.Context, from string) (string, error) {
	id := s.dir.NewName()
	if err := s.copy(ctx, from, id); err != nil {
		_ = s.Remove(id)
		return "", s.explain(err, "copy")
	}
	return id, nil
}

func (s *Store) copy(ctx context.Context, from, to string) error {
	source, err := os.Open(s.image(from))
	if err != nil {
		return s.damaged(from, err)
	}
	defer source.Close()
	if err := s.Mark(to); err != nil {
		return err
	}
	target, err := os.OpenFile(s.image(to), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer target.Close()
	thaw, err := s.holdStill(ctx, from)
	if err != nil {
		return err
	}
	err = s.copyImage(ctx, source, target)
	thaw()
	if err != nil {
		return err
	}
	return errors.Join(target.Sync(), state.Sync(s.images))
}

func (s *Store) holdStill(ctx context.Context, id string) (func(), error) {
	if mounted, _ := mountinfo.Mounted(s.mountPoint(id)); !mounted {
		return func() {}, nil
	}
	patient, cancel := context.WithTimeout(ctx, freezeTimeout)
	defer cancel()
	thaw, err := freeze.Hold(patient, s.mountPoint(id))
	if patient.Err() != nil && err != nil && ctx.Err() == nil {
		return nil, fault.New(fault.Busy,
			"a process in the session does not finish a write to the workspace; end it, or reset the session, then repeat this call")
	}
	return thaw, err
}

// ThawAbandoned lets writes to a disk go on, if a copy of it was killed in a way that left it frozen.
func (s *Store) ThawAbandoned(id string) { freeze.ThawAbandoned(s.mountPoint(id)) }

func (s *Store) copyImage(ctx context.Context, source, target *os.File) error {
	var info unix.Stat_t
	if err := unix.Fstat(int(source.Fd()), &info); err != nil {
		return err
	}
	if err := s.dir.CheckSpace(info.Blocks * 512); err != nil {
		return err
	}
	if unix.IoctlFileClone(int(target.Fd()), int(source.Fd())) == nil {
		return nil
	}
	if err := target.Truncate(info.Size); err != nil {
		return err
	}
	return copyExtents(ctx, source, target)
}
