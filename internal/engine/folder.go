package engine

import (
	"context"
	"errors"
	"path/filepath"
	"sync"

	"ctrbox/ctr"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/config"
	"ctrbox/internal/session"
	"ctrbox/internal/state"
)

// stateFolder opens the state folder and its audit log when they are first needed. After a failure it tries again.
type stateFolder struct {
	config *config.Config

	mu  sync.Mutex
	dir *state.Dir
	log *audit.Log
}

func (f *stateFolder) open() (*state.Dir, *audit.Log, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dir == nil {
		dir, err := openState(f.config)
		if err != nil {
			return nil, nil, err
		}
		options := audit.Options{MaxFileBytes: int64(f.config.Audit.FileSize), MaxAge: f.config.Audit.MaxAge.Std()}
		if f.log, err = audit.Open(filepath.Join(dir.Path, "audit"), options); err != nil {
			return nil, nil, errors.Join(err, dir.Close())
		}
		f.dir = dir
	}
	return f.dir, f.log, nil
}

func (f *stateFolder) auditLog() (*audit.Log, error) {
	_, log, err := f.open()
	return log, err
}

func (f *stateFolder) close() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dir != nil {
		err, f.dir = errors.Join(f.log.Close(), f.dir.Close()), nil
	}
	return err
}

// openState rebuilds a lost state.json. If that fails it changes nothing, so a later try can still succeed.
func openState(settings *config.Config) (*state.Dir, error) {
	dir, err := state.Open(settings.StateDir)
	if !errors.Is(err, state.ErrLostIdentity) {
		return dir, err
	}
	path, run, err := state.Folders(settings.StateDir)
	if err != nil {
		return nil, err
	}
	client, err := ctr.Connect(context.Background(), ctr.Options{Address: settings.Address, Namespace: settings.Namespace, StateDir: path, RunDir: run})
	if err == nil {
		err = errors.Join(session.RebuildIdentity(context.Background(), client, path, run), client.Close())
	}
	if err != nil {
		return nil, fault.Wrap(err, fault.Unavailable, "%s/state.json is lost, and cannot be rebuilt yet. Nothing was deleted. %s", path, asFault(err).Message)
	}
	return state.Open(path)
}
