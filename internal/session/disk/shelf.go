package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ctrbox/internal/state"
)

// A shelved disk is an expired session's. It is not mounted, and a note beside its image says whose it is.
func (s *Store) note(id string) string { return filepath.Join(s.images, id+".expired") }

// Shelve unmounts a disk and writes its note. It can be repeated.
func (s *Store) Shelve(id string, note []byte) error {
	if err := s.Unmount(id); err != nil {
		return err
	}
	return s.explain(os.WriteFile(s.note(id), note, 0o600), "keep")
}

// Note returns what Shelve has written, or nil.
func (s *Store) Note(id string) []byte {
	note, _ := os.ReadFile(s.note(id))
	return note
}

// Shelved reports whether a disk is as Shelve leaves it.
func (s *Store) Shelved(id string) bool {
	var note unix.Stat_t
	return unix.Stat(s.note(id), &note) == nil && note.Size > 0 && unix.Access(s.mountPoint(id), 0) != nil
}

// Unshelve returns once the note is gone for good, also after a power cut.
func (s *Store) Unshelve(id string) error {
	if err := os.Remove(s.note(id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s.explain(err, "recover")
	}
	return s.explain(state.Sync(s.images), "recover")
}

// HostBytes returns the space that a disk's image takes on the host.
func (s *Store) HostBytes(id string) int64 {
	var image unix.Stat_t
	_ = unix.Stat(s.image(id), &image)
	return image.Blocks * 512
}
