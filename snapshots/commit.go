package snapshots

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/errdefs"

	"ctrbox/ctr"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/mounts"
	"ctrbox/runtimes"
)

const (
	// keyFile is the file in which a layer holds its own key.
	keyFile = ".ctrbox-layer"

	kindLayer   = "layer"
	labelKey    = "ctrbox.layer.key"
	labelFolder = "ctrbox.layer.folder"
	labelFormat = "ctrbox.layer.format"
	labelGCRoot = "containerd.io/gc.root"
)

func (s *Store) snapshotter() snapshots.Snapshotter {
	return s.client.Containerd().SnapshotService(ctr.Snapshotter)
}

// snapshotName includes the state folder's id, because other state folders know nothing of this one's holds and records.
func (s *Store) snapshotName(key string) string { return "ctrbox-layer-" + s.dir.ID + "-" + key }

func hasKeyFile(layer Layer) bool {
	text, err := os.ReadFile(filepath.Join(layer.Folder, keyFile))
	return err == nil && string(text) == layer.Key
}

// commit turns the builder's files into the layer's snapshot.
func (s *Store) commit(ctx context.Context, inst *installation, layer *Layer) (err error) {
	layer.Folder = inst.layer.Changes()
	var removed map[string]bool
	if inst.earlier != nil {
		if err = mounts.Detach(inst.packagesFolder()); err == nil {
			removed, err = takeRemovals(layer.Folder)
		}
	}
	if err := cmp.Or(err, inst.layer.Seal()); err != nil {
		return err
	}
	own := map[string][]byte{keyFile: []byte(layer.Key)}
	if inst.plan.Manifests != nil {
		own[manifestsFile], _ = json.Marshal(inst.plan.Manifests) // Bytes and text always encode.
	}
	for name, content := range own {
		path := filepath.Join(layer.Folder, name)
		// The builder may have left a symlink of that name.
		if err := os.RemoveAll(path); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
	}
	if err := restrictFiles(layer.Folder, inst.plan.Installer.System); err != nil {
		return fault.Wrap(err, fault.InstallFailed, "the packages made files that cannot be stored, such as folders nested too deeply; use other packages")
	}
	if err := s.giveToSandboxes(*layer); err != nil {
		return err
	}
	if inst.earlier != nil {
		if err := inst.linkEarlier(layer.Folder, removed); err != nil {
			return err
		}
	}
	return inst.layer.Commit(ctx, layer.Snapshot, s.labels(*layer))
}

func (s *Store) labels(layer Layer) map[string]string {
	return map[string]string{
		state.LabelState: s.dir.ID, state.LabelKind: kindLayer, labelGCRoot: time.Now().UTC().Format(time.RFC3339),
		labelKey: layer.Key, labelFolder: layer.Folder, labelFormat: strconv.Itoa(format),
	}
}

// restrictFiles removes the set-id bits from a layer's files, because on the host their owners are real users. It also
// removes pipes and sockets: they stay writable on a read-only mount, and would connect the sandboxes that share the layer.
// A language's layer is made readable by all, and loses its whiteouts, which would hide another layer's files.
func restrictFiles(folder string, system bool) error {
	return filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		mode := info.Mode()
		switch {
		case mode&(fs.ModeNamedPipe|fs.ModeSocket) != 0:
			return os.Remove(path)
		case system && mode.IsRegular() && mode&(fs.ModeSetuid|fs.ModeSetgid) != 0:
			return os.Chmod(path, mode.Perm())
		case system:
			return nil
		case mode&fs.ModeSymlink != 0:
			return nil
		case mode&fs.ModeDevice != 0:
			return os.Remove(path)
		case mode.IsDir() || mode&0o111 != 0:
			return os.Chmod(path, 0o755)
		}
		return os.Chmod(path, 0o644)
	})
}

// giveToSandboxes makes the sandboxes' user the owner of a language's layer, unless it is already. An overlay lets only the owner change a file,
// and then changes a copy. No sandbox sees the layer itself. Earlier versions of ctrbox gave their layers to root.
func (s *Store) giveToSandboxes(layer Layer) error {
	uid, gid := int(s.dir.FirstID)+layout.UID, int(s.dir.FirstID)+layout.GID
	last := filepath.Join(layer.Folder, keyFile)
	var info syscall.Stat_t
	if err := syscall.Stat(last, &info); err != nil || int(info.Uid) == uid || layer.Manager == runtimes.SystemInstaller().Name {
		return err
	}
	err := filepath.WalkDir(layer.Folder, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == last {
			return err
		}
		return os.Lchown(path, uid, gid)
	})
	if err != nil {
		return err
	}
	return os.Lchown(last, uid, gid)
}

// reuseSnapshot takes back a snapshot that has no record. Either its server died before writing the
// record, or it was evicted while containers still used it.
func (s *Store) reuseSnapshot(ctx context.Context, layer *Layer) (bool, error) {
	info, err := s.setGCRoot(ctx, layer.Snapshot, time.Now().UTC().Format(time.RFC3339))
	if errdefs.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if layer.Folder = info.Labels[labelFolder]; hasKeyFile(*layer) {
		return true, nil
	}
	return false, s.discard(ctx, layer.Snapshot)
}

func (s *Store) setGCRoot(ctx context.Context, snapshot, value string) (snapshots.Info, error) {
	info := snapshots.Info{Name: snapshot, Labels: map[string]string{labelGCRoot: value}}
	return s.snapshotter().Update(ctx, info, "labels."+labelGCRoot)
}

// discard removes a snapshot. While other snapshots are built on it, it is left to containerd's garbage collector.
func (s *Store) discard(ctx context.Context, snapshot string) error {
	err := s.snapshotter().Remove(ctx, snapshot)
	if errdefs.IsFailedPrecondition(err) {
		_, err = s.setGCRoot(ctx, snapshot, "")
	}
	if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("remove snapshot %s: %w", snapshot, err)
	}
	return nil
}

// diskUsage counts the blocks below folders, which may change meanwhile.
func diskUsage(folders ...string) (bytes int64) {
	linked := map[uint64]bool{}
	for _, folder := range folders {
		_ = filepath.Walk(folder, func(_ string, info fs.FileInfo, err error) error {
			if err != nil {
				return nil
			}
			stat := info.Sys().(*syscall.Stat_t)
			if !linked[stat.Ino] {
				bytes += stat.Blocks * 512
			}
			if stat.Nlink > 1 && !info.IsDir() {
				linked[stat.Ino] = true
			}
			return nil
		})
	}
	return bytes
}
