// Package disk keeps sessions' disks: sparse ext4 images, loop-mounted, each with a hard size.
//
// A disk has a "workspace" and a "home" folder, and its id names the server that made it.
//
// That no record names a disk is no reason to delete it, since records can be lost. The reason must come from the disk:
// it holds no file, or it has a mark. A mark is an empty file beside the image. It lies there while the disk is being made,
// while a copy waits to be recorded, and while the disk is being replaced or removed.
package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/mounts"
)

const (
	imageSuffix = ".ext4"
	markSuffix  = ".disposable"
)

// folders are those of a disk that its sandbox sees.
var folders = []string{"workspace", "home"}

// Store makes, mounts and removes disks.
type Store struct {
	dir    *state.Dir
	images string
	sizes  Sizes
	spares spares
}

// Sizes are the Usual size of a new disk, and the Ceiling up to which one may grow.
type Sizes struct{ Usual, Ceiling int64 }

// NewStore returns the store of one containerd namespace.
// Each scope has its own, since a disk is swept by the records of the namespace that the sweeper sees.
func NewStore(dir *state.Dir, scope string, sizes Sizes) *Store {
	return &Store{dir: dir, images: filepath.Join(dir.Path, "disks", scope), sizes: sizes}
}

func (s *Store) image(id string) string { return filepath.Join(s.images, id+imageSuffix) }

func (s *Store) mountPoint(id string) string { return filepath.Join(s.dir.Run, "disks", id) }

// IDs lists every disk, spare ones included, and those of which only the mark is left.
func (s *Store) IDs() (ids []string) {
	for _, name := range state.Names(s.images) {
		if suffix := filepath.Ext(name); suffix == imageSuffix || suffix == markSuffix {
			ids = append(ids, strings.TrimSuffix(name, suffix))
		}
	}
	return slices.Compact(ids)
}

// New returns the id of an empty disk.
func (s *Store) New(ctx context.Context, size int64) (string, error) {
	if err := s.dir.CheckSpace(0); err != nil {
		return "", err
	}
	if size == s.sizes.Usual {
		if id := s.takeSpare(); id != "" {
			return id, nil
		}
	}
	return s.create(ctx, size)
}

func (s *Store) create(ctx context.Context, size int64) (string, error) {
	id := s.dir.NewName()
	err := s.format(ctx, id, size)
	if err == nil {
		err = s.makeFolders(ctx, id)
	}
	if err == nil {
		err = s.Unmark(id)
	}
	if err != nil {
		_ = s.Remove(id)
		return "", s.explain(err, "make")
	}
	return id, nil
}

func (s *Store) format(ctx context.Context, id string, size int64) error {
	if err := os.MkdirAll(s.images, 0o700); err != nil {
		return err
	}
	if err := errors.Join(s.Mark(id), os.WriteFile(s.image(id), nil, 0o600), os.Truncate(s.image(id), s.imageSize(size))); err != nil {
		return err
	}
	// The file is all holes, so the inode tables and the journal need no zeroing, and take no space.
	return run(ctx, "mkfs.ext4", "-q", "-F", "-b", fmt.Sprint(blockSize), "-N", fmt.Sprint(size/BytesPerInode), "-I", "256", "-m", "0", "-J", "size=4",
		"-O", "^resize_inode,sparse_super2", "-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0", s.image(id))
}

func (s *Store) makeFolders(ctx context.Context, id string) error {
	point, err := s.Mount(ctx, id)
	if err != nil {
		return err
	}
	errs := []error{os.WriteFile(filepath.Join(point, probeFile), nil, 0o600)}
	for _, name := range folders {
		folder := filepath.Join(point, name)
		errs = append(errs, os.Mkdir(folder, 0o755), os.Chmod(folder, 0o755),
			os.Chown(folder, int(s.dir.FirstID)+layout.UID, int(s.dir.FirstID)+layout.GID))
	}
	return errors.Join(append(errs, state.Sync(point))...)
}

// Remove unmounts and deletes a disk. It can be repeated.
func (s *Store) Remove(id string) error {
	_ = s.Mark(id) // A full state disk has no room for it, and this removal may be what makes room.
	if err := s.Unmount(id); err != nil {
		return err
	}
	for _, path := range []string{s.image(id), s.note(id), s.mark(id)} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return s.explain(err, "delete")
		}
	}
	// Otherwise a power cut could bring the image back, and with it the session.
	_ = state.Sync(s.images)
	return nil
}

// Unmount keeps a disk's files and frees its loop device, once no sandbox has it. It can be repeated.
func (s *Store) Unmount(id string) error {
	s.ThawAbandoned(id) // A frozen filesystem would outlast its last mount.
	return s.explain(mounts.RemovePoint(s.mountPoint(id)), "unmount")
}

func (s *Store) explain(err error, verb string) error {
	if err == nil || fault.Known(err) || errors.Is(err, context.Canceled) {
		return err
	}
	return cmp.Or(s.dir.CheckSpace(0),
		fault.Wrap(err, fault.Unavailable, "could not %s a session's disk; repeat the call, and if this lasts, see the server's log", verb))
}
