package engine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	records "github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/leases"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/mounts"
	"ctrbox/oci"
	"ctrbox/runtimes"
	"ctrbox/snapshots"
)

// Reset removes all that ctrbox made: sessions, images, layers, the audit log, the private containerd
// and the state folder's content. It refuses while another server runs, and closes the engine.
func (e *Engine) Reset(ctx context.Context) error {
	b, err := e.backend(ctx)
	if err != nil {
		return e.answer(ctx, err)
	}
	if !b.dir.Alone() {
		return fault.New(fault.Busy, "another ctrbox is using %s; stop it, or close the editor that started it, then reset again", b.dir.Path)
	}
	e.connecting.Close()
	e.connected.Store(nil)
	if err := errors.Join(b.close(), b.removeObjects(ctx)); err != nil {
		return e.answer(ctx, errors.Join(b.client.Explain(err, "remove everything"), b.client.Close()))
	}
	errs := []error{b.client.StopDaemon(ctx), e.Close()}
	for _, group := range b.cgroup().Children() {
		errs = append(errs, group.Remove())
	}
	errs = append(errs, b.cgroup().Remove(), mounts.RemoveTree(b.dir.Run))
	// By name, since the operator may have chosen a folder that holds other things too.
	for _, name := range state.Names(b.dir.Path) {
		if state.Owns(name) {
			errs = append(errs, mounts.RemoveTree(filepath.Join(b.dir.Path, name)))
		}
	}
	_ = os.Remove(b.dir.Path)
	return errors.Join(errs...)
}

// removeObjects empties the namespace of what this state folder made. A system's containerd goes on without it.
func (b *backend) removeObjects(ctx context.Context) error {
	daemon := b.client.Containerd()
	containers, err := daemon.ContainerService().List(ctx, b.ours())
	errs := []error{err}
	for _, container := range containers {
		errs = append(errs, b.sandboxes.Adopt(container.ID, oci.Limits{}).Close())
	}
	if b.client.IsPrivate() {
		return errors.Join(append(errs, b.checkNoOtherNamespace())...)
	}
	_, err = b.layers.Prune(ctx, snapshots.Keep{Nothing: true})
	errs = append(errs, err, b.layers.Sweep(ctx))
	for _, r := range runtimes.All() {
		errs = append(errs, b.images.Remove(ctx, r))
	}
	stored, err := daemon.ImageService().List(ctx)
	errs = append(errs, err)
	for _, image := range stored {
		if strings.HasPrefix(image.Name, "localhost/ctrbox") {
			errs = append(errs, daemon.ImageService().Delete(ctx, image.Name, records.SynchronousDelete()))
		}
	}
	held, err := daemon.LeasesService().List(ctx, b.ours())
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
	_ = daemon.NamespaceService().Delete(ctx, b.client.Namespace())
	return errors.Join(append(errs, err)...)
}

// checkNoOtherNamespace refuses to take the private daemon away from containers that this reset does not cover.
func (b *backend) checkNoOtherNamespace() error {
	for _, id := range state.Names(filepath.Join(b.dir.Run, "sandboxes")) {
		if !b.dir.Alive(state.ServerOf(id)) {
			return fault.New(fault.Busy, "the state folder holds sessions of another namespace; remove them first, with CTRBOX_NAMESPACE set and `ctrbox sessions remove`")
		}
	}
	return nil
}
