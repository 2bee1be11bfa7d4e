package snapshots

import (
	"context"
	"errors"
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
	"ctrbox/internal/state"
)

const (
	// marker is the file in which a layer holds its own key.
	marker = ".ctrbox-layer"

	kindLayer   = "layer"
	labelKey    = "ctrbox.layer.key"
	labelFolder = "ctrbox.layer.folder"
	labelFormat = "ctrbox.layer.format"
	labelRoot   = "containerd.io/gc.root"
)

func (s *Store) snapshotter() snapshots.Snapshotter {
	return s.client.Containerd().SnapshotService(ctr.Snapshotter)
}

// snapshotName has the state folder's id, because a layer's holds and record are that folder's alone.
func (s *Store) snapshotName(key string) string { return "ctrbox-layer-" + s.dir.ID + "-" + key }

func isMarked(layer Layer) bool {
	text, err := os.ReadFile(filepath.Join(layer.Folder, marker))
	return err == nil && string(text) == layer.Key
}

// commit makes the layer's snapshot of what the builder has left.
func (s *Store) commit(ctx context.Context, shop *shop, layer *Layer) error {
	layer.Folder = shop.layer.Changes()
	if err := shop.layer.Seal(); err != nil {
		return err
	}
	path := filepath.Join(layer.Folder, marker)
	// The builder may have left a symlink of that name.
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	if err := os.WriteFile(path, []byte(layer.Key), 0o644); err != nil {
		return err
	}
	if err := tame(layer.Folder, shop.plan.Installer.System); err != nil {
		return fault.Wrap(err, fault.InstallFailed, "the packages made files that cannot be stored, such as folders nested too deeply; use other packages")
	}
	return shop.layer.Commit(ctx, layer.Snapshot, map[string]string{
		state.LabelState: s.dir.ID, state.LabelKind: kindLayer, labelRoot: time.Now().UTC().Format(time.RFC3339),
		labelKey: layer.Key, labelFolder: layer.Folder, labelFormat: strconv.Itoa(format),
	})
}

// tame takes the set-id bits off a layer's files, which on the host belong to real users.
// A language's layer is given to root, readable by all, with no pipes or sockets: those would
// stay writable on a read-only mount, and join the sandboxes that share it.
func tame(folder string, system bool) error {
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
			return os.Lchown(path, 0, 0)
		case mode.IsDir() || mode&0o111 != 0:
			return errors.Join(os.Lchown(path, 0, 0), os.Chmod(path, 0o755))
		}
		return errors.Join(os.Lchown(path, 0, 0), os.Chmod(path, 0o644))
	})
}

// adopt takes back a snapshot that has no record: one whose server died before writing that, or
// one that was evicted while containers rested on it.
func (s *Store) adopt(ctx context.Context, layer *Layer) (bool, error) {
	info, err := s.setRoot(ctx, layer.Snapshot, time.Now().UTC().Format(time.RFC3339))
	if errdefs.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if layer.Folder = info.Labels[labelFolder]; isMarked(*layer) {
		return true, nil
	}
	return false, s.discard(ctx, layer.Snapshot)
}

func (s *Store) setRoot(ctx context.Context, snapshot, value string) (snapshots.Info, error) {
	info := snapshots.Info{Name: snapshot, Labels: map[string]string{labelRoot: value}}
	return s.snapshotter().Update(ctx, info, "labels."+labelRoot)
}

// discard removes a snapshot or, while others rest on it, leaves it to containerd's collector.
func (s *Store) discard(ctx context.Context, snapshot string) error {
	err := s.snapshotter().Remove(ctx, snapshot)
	if errdefs.IsFailedPrecondition(err) {
		_, err = s.setRoot(ctx, snapshot, "")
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
