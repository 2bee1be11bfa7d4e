package disk

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sync/errgroup"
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

const (
	// pieceBytes is one huge page, which reaches the host's disk as one request. That halves the time of a copy.
	pieceBytes = 2 << 20
	// Several pieces at once keep the host's disk reading and writing at the same time.
	copiers = 4
)

type piece struct{ offset, length int64 }

// copyExtents copies all but the holes.
func copyExtents(ctx context.Context, source, target *os.File) error {
	// Loop devices go past the host's cache, so it has none of these pages, and no use for them.
	setDirect(true, source, target)
	group, ctx := errgroup.WithContext(ctx)
	pieces := make(chan piece)
	for range copiers {
		group.Go(func() error { return copyPieces(source, target, pieces) })
	}
	group.Go(func() error {
		defer close(pieces)
		return listPieces(ctx, source, pieces)
	})
	return group.Wait()
}

func listPieces(ctx context.Context, source *os.File, pieces chan<- piece) error {
	for end := int64(0); ; {
		start, err := source.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		}
		if err == nil {
			end, err = source.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil {
			return err
		}
		for offset := start; offset < end; offset += pieceBytes {
			select {
			case pieces <- piece{offset, min(pieceBytes, end-offset)}:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

func copyPieces(source, target *os.File, pieces <-chan piece) error {
	buffer, err := unix.Mmap(-1, 0, pieceBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Munmap(buffer) }()
	_ = unix.Madvise(buffer, unix.MADV_HUGEPAGE)
	for p := range pieces {
		err := copyAt(source, target, buffer[:p.length], p.offset)
		if errors.Is(err, unix.EINVAL) {
			// This filesystem wants another alignment.
			setDirect(false, source, target)
			err = copyAt(source, target, buffer[:p.length], p.offset)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func copyAt(source io.ReaderAt, target io.WriterAt, buffer []byte, offset int64) error {
	if _, err := source.ReadAt(buffer, offset); err != nil {
		return err
	}
	_, err := target.WriteAt(buffer, offset)
	return err
}

// setDirect does nothing on a filesystem that has no direct IO.
func setDirect(direct bool, files ...*os.File) {
	flags := 0
	if direct {
		flags = unix.O_DIRECT
	}
	for _, file := range files {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETFL, flags)
	}
}
