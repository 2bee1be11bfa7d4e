package builder

import (
	"archive/tar"
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/containerd/v2/pkg/archive"
	"github.com/containerd/errdefs"

	"ctrbox/ctr"
	"ctrbox/internal/state"
)

// WriteSnapshot writes what a committed snapshot adds to its parent, as an uncompressed OCI layer.
func WriteSnapshot(ctx context.Context, client *ctr.Client, dir *state.Dir, name string, w io.Writer) error {
	ctx, release, err := Lease(ctx, client, dir)
	if err != nil {
		return err
	}
	defer release()
	store, key := client.Containerd().SnapshotService(ctr.Snapshotter), dir.NewName()
	mounts, err := store.View(ctx, key, name, snapshots.WithLabels(dir.Labels(kind)))
	if err != nil {
		return err
	}
	defer store.Remove(context.WithoutCancel(ctx), key) //nolint:errcheck // containerd collects what this misses.
	top, _, _ := strings.Cut(parseOverlay(mounts[0]).lower, ":")
	return writeLayer(cmp.Or(top, mounts[0].Source), w)
}

// KeepSnapshot reports whether a snapshot exists. If so, the context's lease keeps it.
func KeepSnapshot(ctx context.Context, client *ctr.Client, name string) (bool, error) {
	lease, _ := leases.FromContext(ctx)
	err := client.Containerd().LeasesService().AddResource(ctx, leases.Lease{ID: lease}, leases.Resource{ID: name, Type: "snapshots/" + ctr.Snapshotter})
	if err == nil {
		_, err = client.Containerd().SnapshotService(ctr.Snapshotter).Stat(ctx, name)
	}
	if errdefs.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// ReadSnapshot commits what WriteSnapshot has written, under a name that the context's lease keeps.
// finish, if not nil, gets the folder with the files, and returns the snapshot's labels.
func ReadSnapshot(ctx context.Context, client *ctr.Client, dir *state.Dir, name, parent string, layer io.Reader,
	finish func(folder string) (map[string]string, error),
) error {
	if err := dir.CheckSpace(0); err != nil {
		return err
	}
	store, key := client.Containerd().SnapshotService(ctr.Snapshotter), dir.NewName()
	mounts, err := store.Prepare(ctx, key, parent, snapshots.WithLabels(dir.Labels(kind)))
	if err != nil {
		return err
	}
	defer store.Remove(context.WithoutCancel(ctx), key) //nolint:errcheck // It is gone after a commit.
	folder, whiteouts := parseOverlay(mounts[0]).upper, archive.OverlayConvertWhiteout
	if parent == "" {
		// There is nothing to hide, so a name like a whiteout's is a package's own file.
		folder, whiteouts = mounts[0].Source, func(*tar.Header, string) (bool, error) { return true, nil }
	}
	if _, err := archive.Apply(ctx, folder, layer, archive.WithConvertWhiteout(whiteouts)); err != nil {
		return err
	}
	// Only the stream's end shows that the sender has not failed.
	if _, err := io.Copy(io.Discard, layer); err != nil {
		return err
	}
	var labels map[string]string
	if finish != nil {
		labels, err = finish(folder)
	}
	if err := cmp.Or(err, syncFilesystem(folder)); err != nil {
		return err
	}
	return store.Commit(ctx, name, key, snapshots.WithLabels(labels))
}
