package session

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"ctrbox/ctr"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/session/disk"
	"ctrbox/internal/state"
)

// DiskScope names the folder of the disks whose records a client sees. Each containerd and namespace has its own.
func DiskScope(client *ctr.Client) string {
	daemon := client.Address()
	if client.IsPrivate() {
		daemon = ctr.Private
	}
	return client.Namespace() + "-" + state.Digest(4, daemon)
}

// RebuildIdentity writes a state folder's lost state.json again. The folder's id is in the labels of its containers,
// and the range of user ids shows in the owner of any disk's workspace.
func RebuildIdentity(ctx context.Context, client *ctr.Client, path, run string) error {
	disks := disk.NewStore(&state.Dir{Path: path, Run: run}, DiskScope(client), disk.Sizes{})
	found, err := client.Containerd().ContainerService().List(ctx, fmt.Sprintf("labels.%q", state.LabelState))
	if err != nil {
		return client.Explain(err, "list containers")
	}
	id, diskIDs, sandboxes := "", disks.IDs(), state.Names(filepath.Join(run, "sandboxes"))
	for _, container := range found {
		record, err := decode(container)
		if err == nil && slices.ContainsFunc(diskIDs, record.names) || id == "" && slices.Contains(sandboxes, container.ID) {
			id = container.Labels[state.LabelState]
		}
	}
	// A new id would cut off the sessions that another containerd or namespace keeps for this folder.
	if all, _ := fs.Glob(os.DirFS(path), "disks/*/*.ext4"); id == "" && len(all) > len(diskIDs) {
		return fault.New(fault.Unavailable, "%s/disks has disks of another containerd or namespace; "+
			"run `ctrbox sessions` once with that one's settings, or move their folder elsewhere", path)
	}
	var firstID uint32
	for _, diskID := range diskIDs {
		var workspace unix.Stat_t
		if firstID != 0 || disks.Marked(diskID) {
			continue
		}
		if mountPoint, err := disks.Mount(ctx, diskID); err == nil && unix.Stat(filepath.Join(mountPoint, "workspace"), &workspace) == nil {
			firstID = workspace.Uid - layout.UID
		}
	}
	return state.RestoreIdentity(path, run, id, firstID)
}
