package images

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	copying "github.com/containerd/continuity/fs"

	"ctrbox/internal/build/mirrors"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/state"
)

// aptConfig keeps apt's lists and downloads out of the layer, and apt quick and quiet.
const aptConfig = `
Dir::State::Lists "` + layout.Call + `/apt/lists";
Dir::Cache "` + layout.Call + `/apt/cache";
Acquire::Languages "none";
Acquire::Retries "3";
APT::Get::Assume-Yes "true";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
APT::Update::Error-Mode "any";
DPkg::Options { "--force-unsafe-io"; };
DPkg::Use-Pty "false";
quiet "1";
`

// listsLifetime is how long steps share one "apt-get update".
const listsLifetime = 15 * time.Minute

const aptListsLock = "apt lists"

func aptProxy(settings mirrors.Settings) string {
	if settings.AptProxy == "" {
		return ""
	}
	return fmt.Sprintf("Acquire::http::Proxy %q;\n", settings.AptProxy)
}

// loadAptLists gives apt its package lists: a copy of those that a recent step fetched, or new ones.
func (r *stepRoot) loadAptLists(ctx context.Context) error {
	store := r.build.Store
	unlock, err := store.dir.Lock(ctx, aptListsLock)
	if err != nil {
		return err
	}
	defer unlock()
	if err := store.removeOldAptLists(); err != nil {
		return err
	}
	own := filepath.Join(r.CallFolder(), "apt")
	shared := filepath.Join(store.aptListsFolder(), hash(r.build.plan.stages[0].key, r.build.settings.AptSources()))
	if _, err := os.Stat(shared); err == nil {
		return copying.CopyDir(own, shared)
	}
	if err := r.shell(ctx, nil, `mkdir -p "$1/lists/partial" "$1/cache/archives/partial"; apt-get update`, inCall("apt")); err != nil {
		return err
	}
	unfinished := shared + ".new"
	if err := errors.Join(os.RemoveAll(unfinished), os.MkdirAll(store.aptListsFolder(), 0o700)); err != nil {
		return err
	}
	if err := copying.CopyDir(unfinished, own); err != nil {
		return err
	}
	return os.Rename(unfinished, shared)
}

func (s *Store) aptListsFolder() string { return filepath.Join(s.dir.Path, "apt-lists") }

// removeOldAptLists needs aptListsLock.
func (s *Store) removeOldAptLists() error {
	for _, name := range state.Names(s.aptListsFolder()) {
		folder := filepath.Join(s.aptListsFolder(), name)
		info, err := os.Stat(folder)
		if err == nil && time.Since(info.ModTime()) > listsLifetime {
			err = os.RemoveAll(folder)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
