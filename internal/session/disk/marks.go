package disk

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"ctrbox/internal/state"
)

func (s *Store) mark(id string) string { return filepath.Join(s.images, id+markSuffix) }

// Mark allows a disk's deletion if no record names it.
func (s *Store) Mark(id string) error { return os.WriteFile(s.mark(id), nil, 0o600) }

// Marked reports whether a disk has a mark.
func (s *Store) Marked(id string) bool { return unix.Access(s.mark(id), 0) == nil }

// Unmark returns once the mark is gone for good, also after a power cut.
func (s *Store) Unmark(id string) error {
	if err := os.Remove(s.mark(id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return state.Sync(s.images)
}

// Precious reports whether a disk may hold somebody's files. One that cannot be read does.
// Only if its maker is dead is it mounted for this. Otherwise its maker may be at work on it, and the answer is no.
func (s *Store) Precious(ctx context.Context, id string, makerIsDead bool) bool {
	disposable := func() bool { return s.Marked(id) || errors.Is(unix.Access(s.image(id), 0), fs.ErrNotExist) }
	if mounted, _ := mountinfo.Mounted(s.mountPoint(id)); disposable() || !mounted && !makerIsDead {
		return false
	} else if !mounted {
		_, _ = s.Mount(ctx, id)
	}
	// It is asked again, since a removal may have unmounted the disk during the search.
	return slices.ContainsFunc(folders, func(name string) bool { return holdsFiles(filepath.Join(s.mountPoint(id), name)) }) && !disposable()
}

// holdsFiles passes over folders, which a new session's mounts leave in its workspace.
func holdsFiles(folder string) bool {
	return filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			return fs.ErrExist
		}
		return err
	}) != nil
}

// labelFile lies on a disk, beside the folders that the sandbox sees.
const labelFile = "session.json"

// Label returns what SetLabel has stored, if the disk is mounted.
func (s *Store) Label(id string) []byte {
	content, _ := os.ReadFile(filepath.Join(s.mountPoint(id), labelFile))
	return content
}

// SetLabel stores a few bytes on a mounted disk. If there is no room for them, the old label is gone all the same.
func (s *Store) SetLabel(id string, content []byte) {
	path := filepath.Join(s.mountPoint(id), labelFile)
	_ = os.Remove(path)
	_ = os.WriteFile(path, content, 0o600)
}
