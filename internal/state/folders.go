package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// MakeFolder makes a folder and its parents so that anybody can traverse them, whatever the umask.
func MakeFolder(path string) error {
	err := os.Mkdir(path, 0o711)
	if errors.Is(err, fs.ErrNotExist) {
		if err = MakeFolder(filepath.Dir(path)); err == nil {
			err = os.Mkdir(path, 0o711)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return os.Chmod(path, 0o711)
}

// Names lists a folder. One that cannot be read has no names.
func Names(folder string) []string {
	entries, _ := os.ReadDir(folder)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

// WriteFile replaces a file in one step, and returns once it is on disk.
func WriteFile(path string, content []byte) error {
	scratch, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(scratch.Name())
	_, err = scratch.Write(content)
	if err := errors.Join(err, scratch.Sync(), scratch.Close()); err != nil {
		return err
	}
	if err := os.Rename(scratch.Name(), path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Sync puts a file, or a folder's entries, on disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Folders makes a state folder and its run folder, and returns their real paths.
func Folders(path string) (state, run string, err error) {
	if state, err = traversableFolder(path); err == nil {
		run, err = traversableFolder(runFolder(state))
	}
	return state, run, err
}

// traversableFolder makes a folder that anybody can pass through, and returns its real path.
func traversableFolder(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if err := MakeFolder(path); err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.IsDir() {
		return "", errors.New("it is not a folder")
	}
	if info.Mode()&0o011 != 0o011 {
		if err := os.Chmod(path, info.Mode()|0o011); err != nil {
			return "", err
		}
	}
	return filepath.EvalSymlinks(path)
}

// runFolder is the state folder's own "run" wherever sockets and user namespaces can reach it.
func runFolder(state string) string {
	run := filepath.Join(state, "run")
	reachable := len(run) <= maxRunPath
	for parent := state; reachable && parent != "/"; parent = filepath.Dir(parent) {
		info, err := os.Stat(parent)
		reachable = err == nil && info.Mode()&0o001 != 0
	}
	if reachable {
		return run
	}
	return filepath.Join(fallbackRun, Digest(6, state))
}
