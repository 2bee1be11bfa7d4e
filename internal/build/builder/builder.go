// Package builder runs commands as root of a user namespace on a writable copy of a snapshot,
// and commits what they changed.
//
// A build takes a Lease, opens a Root on a parent snapshot, runs commands in it, commits it, makes
// something refer to the result, closes the Root and releases the lease. While commands run, files'
// owners are shifted into the sandboxes' id range. A committed snapshot holds them unshifted, as
// an unpacked image does. ctrbox shifts them itself, so any containerd from 1.6 on will do.
package builder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/errdefs"
	"golang.org/x/sys/unix"

	"ctrbox/ctr"
	"ctrbox/internal/state"
)

const (
	kind           = "build"
	cleanupTimeout = time.Minute
)

// Lease returns a context whose new snapshots and content are kept until release, or until a
// sweep finds that this process has died.
func Lease(ctx context.Context, client *ctr.Client, dir *state.Dir) (_ context.Context, release func(), _ error) {
	service := client.Containerd().LeasesService()
	lease, err := service.Create(ctx, leases.WithID(dir.NewName()), leases.WithLabels(dir.Labels(kind)))
	if err != nil {
		return nil, nil, fmt.Errorf("create a lease: %w", err)
	}
	return leases.WithLease(ctx, lease.ID), func() {
		detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_ = service.Delete(detached, lease) // What this misses, the sweep removes.
	}, nil
}

// Root is a writable root filesystem: an active snapshot, mounted for containers.
// It is not safe for concurrent use.
type Root struct {
	client    *ctr.Client
	dir       *state.Dir
	snapshots snapshots.Snapshotter
	key       string
	scratch   string
	// changes is the snapshot's own folder, and merged the mount of it over its parents.
	changes, merged string
	// mountPoints were made for containers' mounts, and are no part of the result.
	mountPoints []string
	sealed      bool
}

// Open returns a Root on the committed snapshot parent. Its context must come from Lease.
// With no parent the Root is empty and runs no commands: the host fills its Changes.
func Open(ctx context.Context, client *ctr.Client, dir *state.Dir, parent string) (_ *Root, err error) {
	r := &Root{client: client, dir: dir, snapshots: client.Containerd().SnapshotService(ctr.Snapshotter), key: dir.NewName()}
	if err := dir.CheckSpace(0); err != nil {
		return nil, err
	}
	if r.scratch, err = dir.Scratch(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, r.Close())
		}
	}()
	mounts, err := r.snapshots.Prepare(ctx, r.key, parent, snapshots.WithLabels(dir.Labels(kind)))
	if err != nil {
		return nil, fmt.Errorf("prepare a snapshot on %q: %w", parent, err)
	}
	if parent == "" {
		r.changes = mounts[0].Source
		return r, nil
	}
	if err := r.makeFolders(); err != nil {
		return nil, err
	}
	layers := parseOverlay(mounts[0])
	r.changes, r.merged = layers.upper, filepath.Join(r.scratch, "root")
	if err := layers.mountShifted(r.merged, filepath.Join(r.scratch, "copy"), dir.FirstID); err != nil {
		return nil, fmt.Errorf("mount snapshot %q: %w", parent, err)
	}
	return r, nil
}

// Changes is the host folder that holds what differs from the parent, in overlayfs's form.
func (r *Root) Changes() string { return r.changes }

// Seal ends the running of commands, and leaves Changes as an unpacked layer would be: with
// unshifted owners, and times in whole seconds. Commit and WriteLayer call it.
func (r *Root) Seal() error {
	if r.sealed {
		return nil
	}
	if err := errors.Join(r.removeMountPoints(), r.unmount()); err != nil {
		return err
	}
	if err := normalise(r.changes, r.dir.FirstID); err != nil {
		return fmt.Errorf("restore owners: %w", err)
	}
	r.sealed = true
	return nil
}

// Commit turns the Root into the snapshot name, which the context's lease keeps. If that
// snapshot exists, the error satisfies errdefs.IsAlreadyExists.
func (r *Root) Commit(ctx context.Context, name string, labels map[string]string) error {
	if err := r.Seal(); err != nil {
		return err
	}
	// Nothing was synced so far, and containerd's record of the snapshot survives a power cut.
	if err := syncFilesystem(r.changes); err != nil {
		return fmt.Errorf("sync snapshot %s: %w", name, err)
	}
	if err := r.snapshots.Commit(ctx, name, r.key, snapshots.WithLabels(labels)); err != nil {
		return fmt.Errorf("commit snapshot %s: %w", name, err)
	}
	return nil
}

func syncFilesystem(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return unix.Syncfs(int(folder.Fd()))
}

// Close discards whatever was not committed. It can be repeated.
func (r *Root) Close() error {
	if err := r.unmount(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	err := r.snapshots.Remove(ctx, r.key)
	if errdefs.IsNotFound(err) {
		err = nil
	}
	return errors.Join(err, os.RemoveAll(r.scratch))
}

func (r *Root) unmount() error {
	if r.merged == "" {
		return nil
	}
	if err := mount.UnmountAll(r.merged, unix.MNT_DETACH); err != nil {
		return err
	}
	r.merged = ""
	return nil
}
