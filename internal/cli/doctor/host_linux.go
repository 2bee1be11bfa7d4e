package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"ctrbox/ctr"
	"ctrbox/internal/config"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/programs"
)

const (
	answerTimeout = 30 * time.Second
	// Below fullDisk ctrbox stores nothing new. roomyDisk holds every language's image.
	fullDisk, roomyDisk = 256 << 20, 5 << 30
)

// Programs checks the executables that ctrbox starts.
func Programs(ctx context.Context) []Check {
	return []Check{runc(ctx), program("ctrbox-agent", "install ctrbox again, or run `make` in its checkout"),
		program("mkfs.ext4", "run `sudo apt-get install e2fsprogs`")}
}

func program(name, remedy string) Check {
	path, err := programs.Find(name)
	if err != nil {
		return Check{name, Fault, "not installed", remedy}
	}
	return ok(name, "%s", path)
}

func runc(ctx context.Context) Check {
	const remedy = "install runc 1.1 or later: `sudo apt-get install runc`"
	found := program("runc", remedy)
	if found.Status != OK {
		return found
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, found.Detail, "--version").Output()
	// The line begins "crun version" where that stands in for runc.
	line, _, _ := strings.Cut(string(output), "\n")
	_, version, _ := strings.Cut(line, " version ")
	switch {
	case err != nil:
		return Check{found.Name, Fault, fmt.Sprintf("%s does not run (%v)", found.Detail, err), remedy}
	case !atLeast(version, 1, 1):
		return Check{found.Name, Fault, fmt.Sprintf("%s is version %s, which cannot report denied system calls", found.Detail, version), remedy}
	}
	return ok(found.Name, "%s, %s", version, found.Detail)
}

// Disk checks the filesystem that holds the state folder, or will.
func Disk(stateDir string) Check {
	const name, elsewhere = "disk", "choose a folder on ext4 or XFS with state_dir or CTRBOX_STATE_DIR"
	var disk unix.Statfs_t
	folder := stateDir
	err := unix.Statfs(folder, &disk)
	for errors.Is(err, fs.ErrNotExist) && folder != filepath.Dir(folder) {
		folder = filepath.Dir(folder)
		err = unix.Statfs(folder, &disk)
	}
	free := int64(disk.Bavail) * disk.Bsize
	detail := fmt.Sprintf("%s has %s free", stateDir, units.BytesSize(float64(free)))
	const makeRoom = "run `ctrbox cache prune`, remove sessions, make room, or " + elsewhere
	switch {
	case errors.Is(err, fs.ErrPermission):
		return Skip(name, "only root can look at "+stateDir)
	case err != nil:
		return Check{name, Fault, fmt.Sprintf("cannot read %s (%v)", stateDir, err), elsewhere}
	case disk.Flags&unix.ST_RDONLY != 0:
		return Check{name, Fault, stateDir + " is read-only", elsewhere}
	case disk.Type == unix.OVERLAYFS_SUPER_MAGIC, disk.Type == unix.NFS_SUPER_MAGIC, disk.Type == unix.FUSE_SUPER_MAGIC, disk.Type == unix.V9FS_MAGIC:
		return Check{name, Fault, stateDir + " is on an overlay, network or shared filesystem, which cannot hold layers", elsewhere}
	case free < fullDisk:
		return Check{name, Fault, detail, makeRoom}
	case disk.Type == unix.TMPFS_MAGIC:
		return Check{name, Warning, stateDir + " is in memory, so a reboot loses sessions' files", elsewhere}
	case free < roomyDisk:
		return Check{name, Warning, detail + ", which may be too little for images", makeRoom}
	}
	return ok(name, "%s", detail)
}

// Containerd checks the daemon and its snapshotter, and starts the private one where that is the one to use. It needs root.
func Containerd(ctx context.Context, settings *config.Config) []Check {
	unreachable := func(err error) []Check {
		return []Check{Failed("containerd", err), Skip("snapshotter", "containerd does not answer")}
	}
	dir, err := state.Open(settings.StateDir)
	if err != nil {
		return unreachable(err)
	}
	defer dir.Close()
	client, err := ctr.Connect(ctx, ctr.Options{Address: settings.Address, Namespace: settings.Namespace, StateDir: dir.Path, RunDir: dir.Run})
	if err != nil {
		return unreachable(err)
	}
	defer client.Close()
	version, err := client.Version(ctx)
	if err != nil {
		return unreachable(err)
	}
	daemon := ok("containerd", "%s at %s", version, client.Address())
	if !atLeast(version, 1, 6) {
		daemon.Status, daemon.Remedy = Fault, "install containerd 1.6 or later, or set CONTAINERD_ADDRESS=private for ctrbox's own"
	}
	return []Check{daemon, snapshotter(ctx, client)}
}

func snapshotter(ctx context.Context, client *ctr.Client) Check {
	const name = "snapshotter"
	found, err := client.Containerd().IntrospectionService().Plugins(ctx, `type=="io.containerd.snapshotter.v1",id==`+ctr.Snapshotter)
	switch {
	case err != nil:
		return Failed(name, client.Explain(err, "list containerd's plugins"))
	case len(found.Plugins) == 0:
		return Check{name, Fault, "containerd has no " + ctr.Snapshotter,
			"take it out of disabled_plugins in containerd's configuration, or set CONTAINERD_ADDRESS=private"}
	case found.Plugins[0].InitErr != nil:
		return Check{name, Fault, ctr.Snapshotter + " did not start: " + found.Plugins[0].InitErr.Message,
			"run `sudo modprobe overlay`, keep containerd's root on ext4 or XFS, and restart containerd"}
	}
	return ok(name, "%s", ctr.Snapshotter)
}
