package images

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	copying "github.com/containerd/continuity/fs"

	"ctrbox/internal/build/mirrors"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/state"
	"ctrbox/runtimes"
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

// backportsScript adds the backports of the archive that apt uses, for one command.
// Without strict pinning, apt takes a dependency from there only where the release's own is too old.
// Only a step that needs them does so, which lets the other images build from a mirror without them.
const backportsScript = `
eval "$(apt-config shell sources Dir::Etc::SourceList/f)"
archive=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Codename: ` + mirrors.Suite + `' | head -n 1)
list=` + layout.Call + `/backports.list
[ ! -e "$sources" ] || cat "$sources" >$list
printf '\ndeb %s ` + backportsSuite + ` main\n' "$archive" >>$list
apt-get -o Dir::Etc::SourceList=$list update
apt-get -o Dir::Etc::SourceList=$list install --solver 3.0 --no-strict-pinning -- "$@"
`

const backportsSuite = mirrors.Suite + "-backports"

// installDebs installs a step's Debian packages.
func (r *stepRoot) installDebs(ctx context.Context, step runtimes.Step) error {
	packages, script := slices.Clone(step.Apt), `apt-get install -- "$@"; `
	for _, name := range step.Backports {
		packages, script = append(packages, name+"/"+backportsSuite), backportsScript
	}
	if len(packages) == 0 {
		return nil
	}
	// An update keeps the base layer, so its first step brings the base's packages up to date.
	if !r.build.since.IsZero() && r.build.done == 1 {
		script = "apt-get upgrade --with-new-pkgs; " + script
	}
	if err := r.loadAptLists(ctx); err != nil {
		return err
	}
	return r.shell(ctx, nil, script+tidyScript, packages...)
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
