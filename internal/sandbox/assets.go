package sandbox

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/programs"
	"ctrbox/runtimes"
)

// assetsLink, in a sandbox's folder, leads to the assets that it uses.
const assetsLink = "assets"

// Assets returns the host folder that sandboxes see as layout.Bin: the agent and the drivers.
// It is named by its content, so an upgrade changes nothing under a running session. It lasts as long
// as dir is open, or a sandbox uses it.
func Assets(dir *state.Dir) (string, error) {
	files, err := assetFiles()
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	for _, file := range files {
		fmt.Fprintf(hash, "%q %d\n", file.Path, len(file.Content))
		hash.Write(file.Content)
	}
	folder := filepath.Join(dir.Run, "assets", hex.EncodeToString(hash.Sum(nil)[:8]))
	if err := dir.Hold(folder); err != nil {
		return "", err
	}
	if _, err := os.Stat(folder); err == nil {
		return folder, nil
	}
	if err := installAssets(dir, folder, files); err != nil {
		return "", fault.Wrap(err, fault.Unavailable, "cannot write the agent to %s; make room there", dir.Run)
	}
	return folder, nil
}

// sweepAssets removes the assets of other builds that neither a server nor a sandbox uses.
func (f *Factory) sweepAssets() error {
	var errs []error
	parent := filepath.Dir(f.assets)
	for _, name := range state.Names(parent) {
		folder := filepath.Join(parent, name)
		if unlock, err := f.dir.Try(folder); err == nil {
			errs = append(errs, f.removeUnusedAssets(folder))
			unlock()
		}
	}
	return errors.Join(errs...)
}

func (f *Factory) removeUnusedAssets(folder string) error {
	ids, err := os.ReadDir(f.folders())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, id := range ids {
		if used, _ := os.Readlink(filepath.Join(f.folders(), id.Name(), assetsLink)); used == folder {
			return nil
		}
	}
	// It loses its name in one step, since a folder of that name is trusted to be whole.
	scratch, err := f.dir.Scratch()
	if err != nil {
		return err
	}
	if err = os.Rename(folder, filepath.Join(scratch, assetsLink)); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return errors.Join(err, os.RemoveAll(scratch))
}

func assetFiles() ([]File, error) {
	name := path.Base(layout.Agent)
	binary, err := programs.Find(name)
	var agent []byte
	if err == nil {
		agent, err = os.ReadFile(binary)
	}
	if err != nil {
		return nil, fault.Wrap(err, fault.Unavailable, "%s is missing; run `make`, and keep it beside ctrbox", name)
	}
	files := []File{{Path: name, Content: agent}}
	err = fs.WalkDir(runtimes.Drivers(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(runtimes.Drivers(), name)
		files = append(files, File{Path: path.Join(path.Base(layout.Drivers), name), Content: content})
		return err
	})
	return files, err
}

func installAssets(dir *state.Dir, folder string, files []File) error {
	scratch, err := dir.Scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	errs := []error{state.MakeFolder(filepath.Dir(folder))}
	for _, file := range files {
		target := filepath.Join(scratch, file.Path)
		// Synced, since a folder of this name is trusted to be whole, after a power cut too.
		errs = append(errs, os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, file.Content, 0o600), state.Sync(target))
	}
	errs = append(errs, filepath.WalkDir(scratch, func(name string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chmod(name, 0o755))
	}))
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if err := os.Rename(scratch, folder); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil // Another server was first.
}
