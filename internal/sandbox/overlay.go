package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"ctrbox/internal/guest/layout"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/mounts"
)

// Layer is a set of packages on the host.
type Layer struct {
	Key, Folder string
	// Project is the workspace's folder whose dependencies it holds, or "".
	Project string
}

// writes is a folder, out of the sandbox's reach, with what the sandbox has written over its layers.
// It holds the overlay's "upper" and "work", and in "layers" the keys of the layers that were below.
type writes string

func (w writes) path(name string) string { return filepath.Join(string(w), name) }

func (w writes) keys() []string {
	text, _ := os.ReadFile(w.path("layers"))
	return strings.Fields(string(text))
}

// prepare makes the folders. Where the layers have changed, stale writes must not hide the new files. So it keeps only
// the top folders that belong to layers which have stayed, and moves them: a process may still have the old overlay open.
func (w writes) prepare(layers []Layer, uid, gid int) error {
	before, keys := w.keys(), make([]string, len(layers))
	for i, layer := range layers {
		keys[i] = layer.Key
	}
	if slices.Equal(before, keys) {
		return nil
	}
	old := writes(string(w) + ".old")
	if err := old.remove(); err != nil {
		old += writes(state.RandomID(4))
	}
	if err := os.Rename(string(w), string(old)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	kept := slices.DeleteFunc(state.Names(old.path("upper")), func(name string) bool {
		holders := slices.DeleteFunc(slices.Clone(layers), func(layer Layer) bool {
			_, err := os.Lstat(filepath.Join(layer.Folder, name))
			return err != nil
		})
		return len(holders) == 0 || slices.ContainsFunc(holders, func(layer Layer) bool { return !slices.Contains(before, layer.Key) })
	})
	upper := w.path("upper")
	err := errors.Join(os.MkdirAll(upper, 0o700), os.Mkdir(w.path("work"), 0o700), os.Chmod(upper, 0o755), os.Chown(upper, uid, gid))
	for _, name := range kept {
		err = errors.Join(err, os.Rename(filepath.Join(old.path("upper"), name), filepath.Join(upper, name)))
	}
	_ = old.remove() // What stays costs only this sandbox's own space.
	if err != nil {
		return err
	}
	return os.WriteFile(w.path("layers"), []byte(strings.Join(keys, "\n")), 0o600)
}

// mayCover reports whether anything may have been written over a layer.
func (w writes) mayCover(key string) bool {
	return slices.Contains(w.keys(), key) && len(state.Names(w.path("upper"))) > 0
}

// forget makes the next prepare take a layer for a new one. It writes in place, which needs no room on a full disk.
func (w writes) forget(key string) error {
	file, err := os.OpenFile(w.path("layers"), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(strings.ReplaceAll(strings.Join(w.keys(), "\n"), key, strings.Repeat("-", len(key))))
	return errors.Join(err, file.Close())
}

// remove refuses folders that are nested deeper than a path can name, since each level would take one of the server's descriptors.
func (w writes) remove() error {
	err := filepath.WalkDir(string(w), func(_ string, _ fs.DirEntry, err error) error {
		if errors.Is(err, syscall.ENAMETOOLONG) {
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	return os.RemoveAll(string(w))
}

// mount puts the overlay on target.
func (w writes) mount(layers []Layer, target string) error {
	var lower []string
	for _, layer := range layers {
		lower = append(lower, layer.Folder)
	}
	return mounts.WritableOverlay(layout.PackagesDevice, target, w.path("upper"), w.path("work"), lower, true)
}
