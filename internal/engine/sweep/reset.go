package sweep

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	records "github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/leases"

	"ctrbox/ctr"
	"ctrbox/images"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/sandbox/cgroup"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/mounts"
	"ctrbox/oci"
	"ctrbox/runtimes"
	"ctrbox/snapshots"
)

// RemoveFolders deletes a closed state folder's cgroups, mounts and files.
func RemoveFolders(dir *state.Dir) error {
	var errs []error
	all := cgroup.Group(dir.CgroupParent)
	for _, group := range all.Children() {
		errs = append(errs, group.Remove())
	}
	errs = append(errs, all.Remove(), mounts.RemoveTree(dir.Run))
	// By name, since the operator may have chosen a folder that holds other things too.
	for _, name := range state.Names(dir.Path) {
		if state.Owns(name) {
			errs = append(errs, mounts.RemoveTree(filepath.Join(dir.Path, name)))
		}
	}
	_ = os.Remove(dir.Path)
	return errors.Join(errs...)
}

// RemoveObjects empties the namespace of what this state folder made. A system's containerd goes on without it.
func (s *Sweeper) RemoveObjects(ctx context.Context, client *ctr.Client, built *images.Store, layers *snapshots.Store) error {
	daemon := client.Containerd()
	containers, err := daemon.ContainerService().List(ctx, s.ours())
	errs := []error{err}
	for _, container := range containers {
		errs = append(errs, s.Sandboxes.Adopt(container.ID, oci.Limits{}).Close())
	}
	if client.IsPrivate() {
		return errors.Join(append(errs, s.checkNoOtherNamespace())...)
	}
	_, err = layers.Prune(ctx, snapshots.Keep{Nothing: true})
	errs = append(errs, err, layers.Sweep(ctx))
	for _, r := range runtimes.All() {
		errs = append(errs, built.Remove(ctx, r))
	}
	stored, err := daemon.ImageService().List(ctx)
	errs = append(errs, err)
	for _, image := range stored {
		if strings.HasPrefix(image.Name, "localhost/ctrbox") {
			errs = append(errs, daemon.ImageService().Delete(ctx, image.Name, records.SynchronousDelete()))
		}
	}
	held, err := daemon.LeasesService().List(ctx, s.ours())
	errs = append(errs, err)
	for _, lease := range held {
		errs = append(errs, daemon.LeasesService().Delete(ctx, lease, leases.SynchronousDelete))
	}
	// Deleting a lease in this way is the one call that waits for a garbage collection.
	last, err := daemon.LeasesService().Create(ctx, leases.WithRandomID(), leases.WithExpiration(time.Minute))
	if err == nil {
		err = daemon.LeasesService().Delete(ctx, last, leases.SynchronousDelete)
	}
	// containerd refuses this while the namespace holds anything of another's.
	_ = daemon.NamespaceService().Delete(ctx, client.Namespace())
	return errors.Join(append(errs, err)...)
}

// checkNoOtherNamespace refuses to take the private daemon away from containers that this reset does not cover.
func (s *Sweeper) checkNoOtherNamespace() error {
	for _, id := range state.Names(filepath.Join(s.Dir.Run, "sandboxes")) {
		if !s.Dir.Alive(state.ServerOf(id)) {
			return fault.New(fault.Busy,
				"the state folder holds sessions of another namespace; remove them first, with CTRBOX_NAMESPACE set and `ctrbox sessions remove`")
		}
	}
	return nil
}
