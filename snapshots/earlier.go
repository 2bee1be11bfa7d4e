package snapshots

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"ctrbox/internal/guest/layout"
	"ctrbox/internal/sys/mounts"
	"ctrbox/oci"
)

// A new layer can start from the one that a session has, so that only the new packages are fetched and built.
// The earlier layer's files may be the work of its packages' code. So it serves only a set that has all of its packages.
const (
	// earlierFolder, in the builder's scratch folder, shows that layer while the builder resolves and fetches.
	earlierFolder = "earlier"
	// extendsFile is how the fetch phase asks that the build phase start from that layer's files.
	extendsFile = "extends"
)

// openEarlier holds the request's earlier layer, if that was built from the same inputs.
func (inst *installation) openEarlier(ctx context.Context) error {
	if inst.plan.Earlier == "" || inst.plan.Installer.System {
		return nil
	}
	hold, err := inst.store.Open(ctx, inst.plan.Earlier)
	if err != nil || hold.Inputs != inst.plan.inputs {
		hold.Release()
		return nil //nolint:nilerr // The set is then built whole.
	}
	inst.earlier = hold
	folder := filepath.Join(inst.scratch, earlierFolder)
	if err := os.Mkdir(folder, 0o755); err != nil {
		return err
	}
	return mounts.Bind(hold.Folder, folder, true)
}

// keepEarlierFor lets go of the earlier layer unless a resolved set has all of its packages.
func (inst *installation) keepEarlierFor(set []Package) {
	if inst.earlier != nil && slices.ContainsFunc(inst.earlier.Resolved, func(one Package) bool { return !slices.Contains(set, one) }) {
		inst.dropEarlier()
	}
}

func (inst *installation) dropEarlier() {
	inst.earlier.Release()
	inst.earlier = nil
}

// earlierBinds shows the earlier layer to the phases that run no package's code.
func (inst *installation) earlierBinds(name phase) []oci.Bind {
	if inst.earlier == nil || name != phaseResolve && name != phaseFetch {
		return nil
	}
	return []oci.Bind{{Source: filepath.Join(inst.scratch, earlierFolder), Target: layout.Call + "/" + earlierFolder, ReadOnly: true}}
}

// startFromEarlier puts the earlier layer's files below the new one's, if the installer has asked for that.
func (inst *installation) startFromEarlier() error {
	if _, err := os.Lstat(filepath.Join(inst.callFolder, extendsFile)); err != nil || inst.earlier == nil {
		inst.dropEarlier()
		return nil //nolint:nilerr // It has not.
	}
	upper := inst.layer.Changes()
	work := filepath.Join(filepath.Dir(upper), "work")
	if err := errors.Join(mounts.Detach(inst.packagesFolder()), os.MkdirAll(work, 0o700)); err != nil {
		return err
	}
	return mounts.WritableOverlay("ctrbox-builder", inst.packagesFolder(), upper, work, []string{inst.earlier.Folder}, false)
}

// takeRemovals returns the paths that a build has removed from the earlier layer, and clears overlayfs's marks on folders.
// Those would also hide the files of other ecosystems' layers.
func takeRemovals(upper string) (map[string]bool, error) {
	removed := map[string]bool{}
	return removed, filepath.WalkDir(upper, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Type()&fs.ModeDevice != 0 || entry.IsDir() && unix.Lremovexattr(path, "trusted.overlay.opaque") == nil) {
			removed[path] = true
		}
		return err
	})
}

// linkEarlier completes a layer with hard links to the earlier one's files, so that either can be evicted alone.
func (inst *installation) linkEarlier(folder string, removed map[string]bool) error {
	first := int(inst.store.dir.FirstID)
	return filepath.WalkDir(inst.earlier.Folder, func(source string, entry fs.DirEntry, err error) error {
		target := folder + source[len(inst.earlier.Folder):]
		switch {
		case err != nil:
			return err
		case !entry.IsDir() && removed[target]:
			return nil
		case !entry.IsDir():
			if err := os.Link(source, target); !errors.Is(err, fs.ErrExist) {
				return err
			}
			return nil
		}
		switch info, err := os.Lstat(target); {
		case removed[target] || err == nil && !info.IsDir():
			return fs.SkipDir
		case err == nil:
			return nil
		}
		return errors.Join(os.Mkdir(target, 0o755), os.Chmod(target, 0o755), os.Lchown(target, first+layout.UID, first+layout.GID))
	})
}
