// Package rootfs makes an image's snapshot fit to be a sandbox's read-only root.
//
// runc cannot create mount points in a read-only root, and an operator's image knows nothing of the
// sandbox's user. So a thin scaffold layer goes on top of each image, and all its sandboxes mount one view of that.
package rootfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/errdefs"

	"ctrbox/ctr"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/mounts"
)

// scaffoldVersion is part of the scaffold's key. It changes whenever the scaffold does.
const scaffoldVersion = "3"

// Root is a read-only root filesystem that any number of containers can mount.
type Root struct {
	// View is the snapshot that a container must hold.
	View   string
	Mounts []mount.Mount

	client *ctr.Client
	lease  leases.Lease
}

// Open returns the root for a committed snapshot. It and its parents last at least until Close.
func Open(ctx context.Context, client *ctr.Client, dir *state.Dir, snapshot string) (*Root, error) {
	lease, err := client.Containerd().LeasesService().Create(ctx, leases.WithID(dir.NewName()), leases.WithLabels(dir.Labels("root")))
	if err != nil {
		return nil, client.Explain(err, "prepare the sandbox's root")
	}
	root := &Root{View: "ctrbox-view-" + scaffoldVersion + "-" + snapshot, client: client, lease: lease}
	if err := root.view(leases.WithLease(ctx, lease.ID), dir, snapshot); err != nil {
		return nil, client.Explain(errors.Join(err, root.Close(ctx)), "prepare the sandbox's root")
	}
	return root, nil
}

// Close lets containerd collect the root once no container holds it.
func (r *Root) Close(ctx context.Context) error {
	return r.client.Containerd().LeasesService().Delete(context.WithoutCancel(ctx), r.lease)
}

func (r *Root) view(ctx context.Context, dir *state.Dir, parent string) error {
	store := r.client.Containerd().SnapshotService(ctr.Snapshotter)
	scaffold := "ctrbox-scaffold-" + scaffoldVersion + "-" + parent
	for _, key := range []string{parent, scaffold, r.View} {
		held := leases.Resource{ID: key, Type: "snapshots/" + ctr.Snapshotter}
		if err := r.client.Containerd().LeasesService().AddResource(ctx, r.lease, held); err != nil {
			return err
		}
	}
	unlock, err := dir.Lock(ctx, r.View)
	if err != nil {
		return err
	}
	defer unlock()
	if r.Mounts, err = store.Mounts(ctx, r.View); !errdefs.IsNotFound(err) {
		return err
	}
	if _, err = store.Stat(ctx, scaffold); errdefs.IsNotFound(err) {
		err = commitScaffold(ctx, store, dir, scaffold, parent)
	}
	if err != nil {
		return err
	}
	// The lock does not cover a server of another state folder.
	if r.Mounts, err = store.View(ctx, r.View, scaffold); errdefs.IsAlreadyExists(err) {
		r.Mounts, err = store.Mounts(ctx, r.View)
	}
	return err
}

func commitScaffold(ctx context.Context, store snapshots.Snapshotter, dir *state.Dir, name, parent string) error {
	key := dir.NewName()
	layer, err := store.Prepare(ctx, key, parent, snapshots.WithLabels(dir.Labels("scaffold")))
	if err != nil {
		return err
	}
	point, err := dir.Scratch()
	if err != nil {
		return err
	}
	if err = mount.All(layer, point); err == nil {
		err = writeScaffold(point)
	}
	if err := errors.Join(err, mounts.RemovePoint(point)); err != nil {
		return errors.Join(err, store.Remove(ctx, key))
	}
	if err := store.Commit(ctx, name, key); !errdefs.IsAlreadyExists(err) {
		return err
	}
	return store.Remove(ctx, key)
}

// writeScaffold works through os.Root, since the image's symlinks are not to be trusted.
func writeScaffold(point string) error {
	root, err := os.OpenRoot(point)
	if err != nil {
		return err
	}
	defer root.Close()
	errs := []error{root.Chmod(".", 0o755), addPythonHook(root)}
	for _, folder := range []string{
		"/etc", "/proc", "/sys", "/dev", path.Dir(layout.Home), path.Dir(layout.Bin),
		layout.Workspace, layout.WorkspaceAlias, layout.Home, layout.Tmp, layout.Call, layout.Bin, layout.Packages, layout.Host,
	} {
		if err := root.Mkdir(folder[1:], 0o755); !errors.Is(err, fs.ErrExist) {
			errs = append(errs, err, root.Chmod(folder[1:], 0o755))
		}
	}
	for name, content := range map[string]string{
		"etc/passwd": withoutID(root, "etc/passwd", layout.UID) +
			fmt.Sprintf("%s:x:%d:%d::%s:/bin/bash\n", layout.User, layout.UID, layout.GID, layout.Home),
		"etc/group":       withoutID(root, "etc/group", layout.GID) + fmt.Sprintf("%s:x:%d:\n", layout.User, layout.GID),
		"etc/hosts":       "127.0.0.1 localhost " + layout.Hostname + "\n::1 localhost\n",
		"etc/hostname":    layout.Hostname + "\n",
		"etc/resolv.conf": "",
	} {
		errs = append(errs, root.RemoveAll(name), root.WriteFile(name, []byte(content), 0o644), root.Chmod(name, 0o644))
	}
	// Node and Bun look in /node_modules last, from any folder, for both import and require.
	if err := root.Symlink(layout.Packages+"/node_modules", "node_modules"); !errors.Is(err, fs.ErrExist) {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// withoutID returns a passwd or group file without the entries that the sandbox's user replaces.
func withoutID(root *os.Root, name string, id int) string {
	if info, err := root.Stat(name); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := root.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, 1<<20))
	var kept strings.Builder
	for line := range strings.SplitSeq(string(content), "\n") {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[0] != layout.User && fields[2] != strconv.Itoa(id) {
			kept.WriteString(line + "\n")
		}
	}
	return kept.String()
}

// Gone reports that containerd no longer has the root, as after a reset.
func (r *Root) Gone(ctx context.Context) bool {
	_, err := r.client.Containerd().SnapshotService(ctr.Snapshotter).Stat(ctx, r.View)
	return errdefs.IsNotFound(err)
}
