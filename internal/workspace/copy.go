package workspace

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"ctrbox/internal/fault"
	"ctrbox/internal/freeze"
	"ctrbox/internal/state"
)

const (
	freezeTimeout = 30 * time.Second
	// Several pieces at once keep the host's disk reading and writing at the same time.
	pieceBytes = 4 << 20
	copiers    = 4
)

// Copy returns the id of a new disk, not mounted, that holds what a disk held at one instant.
// Writes to the disk wait meanwhile. The cost follows the space in use, not the disk's size.
func (s *Store) Copy(ctx context.Context, from string) (string, error) {
	id := s.dir.NewName()
	if err := s.copy(ctx, from, id); err != nil {
		_ = s.Remove(id)
		return "", explain(err, "copy")
	}
	return id, nil
}

func (s *Store) copy(ctx context.Context, from, to string) error {
	source, err := os.Open(s.image(from))
	if err != nil {
		return err
	}
	defer source.Close()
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
		return nil, fault.New(fault.Busy, "a process in the session does not finish a write to the workspace; end it, or reset the session, then repeat this call")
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
	return copyExtents(ctx, int(source.Fd()), int(target.Fd()))
}

// copyExtents copies all but the holes.
func copyExtents(ctx context.Context, source, target int) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(copiers)
	for end := int64(0); failed.Err() == nil; {
		start, err := unix.Seek(source, end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		}
		if err == nil {
			end, err = unix.Seek(source, start, unix.SEEK_HOLE)
		}
		if err != nil {
			return errors.Join(err, group.Wait())
		}
		for offset := start; offset < end && failed.Err() == nil; offset += pieceBytes {
			length := min(pieceBytes, end-offset)
			group.Go(func() error { return copyPiece(source, target, offset, length) })
		}
	}
	return errors.Join(group.Wait(), ctx.Err())
}

func copyPiece(source, target int, offset, length int64) error {
	for from, to := offset, offset; from < offset+length; {
		copied, err := unix.CopyFileRange(source, &from, target, &to, int(offset+length-from), 0)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		if copied == 0 {
			return io.ErrUnexpectedEOF
		}
	}
	// Loop devices read past the host's cache, so these pages are of no use there. For the target, this also starts the writing.
	_ = unix.Fadvise(source, offset, length, unix.FADV_DONTNEED)
	_ = unix.Fadvise(target, offset, length, unix.FADV_DONTNEED)
	return nil
}
