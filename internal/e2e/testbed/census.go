package testbed

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/errdefs"
	"github.com/moby/sys/mountinfo"

	"ctrbox/ctr"
	"ctrbox/internal/state"
)

// Census lists the resources that a bed holds in containerd and on the host, by kind. Tests use it to find leaks.
// Images, layers and the audit log are meant to stay, so they are left out. A kind with no resources has no key.
//
// The kinds: records (of sessions), containers, tasks, shims, snapshots (active ones), leases,
// mounts, loops, sockets, cgroups, disks and folders.
type Census map[string][]string

func (c Census) add(kind string, names ...string) {
	if len(names) > 0 {
		c[kind] = slices.Sorted(slices.Values(append(c[kind], names...)))
	}
}

// Counts returns how many there are of each kind.
func (c Census) Counts() map[string]int {
	counts := map[string]int{}
	for kind, names := range c {
		counts[kind] = len(names)
	}
	return counts
}

// Without returns what c has and other lacks.
func (c Census) Without(other Census) Census {
	rest := Census{}
	for kind, names := range c {
		rest.add(kind, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(other[kind], name) })...)
	}
	return rest
}

// Containerd returns a client of the bed's containerd, which must be running. The caller closes it.
func (b *Bed) Containerd() (*ctr.Client, error) {
	return ctr.Connect(context.Background(), ctr.Options{Address: b.Address, Namespace: Namespace})
}

// Census counts what the bed holds now. Its containerd must be running.
func (b *Bed) Census() Census {
	b.T.Helper()
	census, err := b.census()
	if err != nil {
		b.T.Fatalf("no census: %v", err)
	}
	return census
}

// Settles waits until the bed's census equals want, and fails the test if it never does. A nil want means no resources.
// The resources of a killed server are removed only when another server runs.
func (b *Bed) Settles(want Census) {
	b.T.Helper()
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		now, err := b.census()
		if err == nil && maps.EqualFunc(now, want, slices.Equal) {
			return
		}
		if time.Since(began) > Patience/2 {
			b.T.Fatalf("the bed did not settle (%v)\nleft over: %v\nmissing: %v", err, now.Without(want), want.Without(now))
		}
	}
}

func (b *Bed) census() (Census, error) {
	c := Census{}
	err := errors.Join(b.countObjects(c), b.countMounts(c))
	b.countFiles(c)
	c.add("cgroups", slices.Collect(maps.Keys(b.Cgroup().Children()))...)
	for id := range b.Shims() {
		if b.owns(c, id) {
			c.add("shims", id)
		}
	}
	return c, err
}

// owns reports whether a task or a shim belongs to the bed. These have no labels, so on the shared containerd it goes by their ids.
func (b *Bed) owns(c Census, id string) bool {
	return b.private || slices.Contains(c["containers"], id) || slices.Contains(c["cgroups"], id)
}

func (b *Bed) countObjects(c Census) error {
	client, err := b.Containerd()
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, daemon := context.Background(), client.Containerd()
	ours := fmt.Sprintf("labels.%q==%q", state.LabelState, b.ID())

	containers, err := daemon.ContainerService().List(ctx, ours)
	errs := []error{err}
	for _, container := range containers {
		if container.Labels[state.LabelKind] == "session" {
			c.add("records", container.ID)
		} else {
			c.add("containers", container.ID)
		}
	}
	running, err := daemon.TaskService().List(ctx, &tasks.ListTasksRequest{})
	errs = append(errs, err)
	for _, task := range running.GetTasks() {
		if b.owns(c, task.GetID()) {
			c.add("tasks", task.GetID())
		}
	}
	leases, err := daemon.LeasesService().List(ctx, ours)
	errs = append(errs, err)
	for _, lease := range leases {
		// A lease that names no server is permanent, such as that of a layer.
		if lease.Labels[state.LabelServer] != "" {
			c.add("leases", lease.ID)
		}
	}
	err = daemon.SnapshotService(ctr.Snapshotter).Walk(ctx, func(_ context.Context, info snapshots.Info) error {
		if info.Kind == snapshots.KindActive && (b.private || info.Labels[state.LabelState] == b.ID()) {
			c.add("snapshots", info.Name)
		}
		return nil
	})
	if !errdefs.IsNotFound(err) {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (b *Bed) countMounts(c Census) error {
	found, err := mountinfo.GetMounts(mountinfo.PrefixFilter(b.StateDir))
	for _, mount := range found {
		if name, below := strings.CutPrefix(mount.Mountpoint, b.StateDir+"/"); below {
			c.add("mounts", name)
		}
	}
	loops, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, loop := range loops {
		backing, _ := os.ReadFile(loop)
		if name, below := strings.CutPrefix(strings.TrimSpace(string(backing)), b.StateDir+"/"); below {
			c.add("loops", name)
		}
	}
	return err
}

func (b *Bed) countFiles(c Census) {
	for kind, patterns := range map[string][]string{
		"disks":   {"disks/*/*"},
		"folders": {"run/sandboxes/*", "run/scratch/*", "run/disks/*", "run/containerd/io.containerd.runtime.v2.task/*/*"},
		"sockets": {"run/sandboxes/*/*", "run/sandboxes/*/host/*", "run/scratch/*/*", "run/scratch/*/*/*"},
	} {
		for _, pattern := range patterns {
			names, _ := fs.Glob(os.DirFS(b.StateDir), pattern)
			for _, name := range names {
				if info, err := os.Lstat(filepath.Join(b.StateDir, name)); err == nil && (kind != "sockets" || info.Mode().Type() == fs.ModeSocket) {
					c.add(kind, name)
				}
			}
		}
	}
}
