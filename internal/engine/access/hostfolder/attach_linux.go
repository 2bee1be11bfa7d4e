package hostfolder

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/state"
)

// Attach puts what Open returned on a target, which Target has checked, in the host's view of a workspace.
// The sandbox may have written there, and may be running, so each step is by descriptor and follows no symlink.
func (o Opener) Attach(tree *os.File, workspace, target string) error {
	current, err := unix.Open(workspace, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	for name := range strings.SplitSeq(target, "/") {
		next, err := o.enter(current, name)
		_ = unix.Close(current)
		if err != nil {
			return fault.New(fault.InvalidArgument, "cannot make the folder %.200q in the workspace (%v); choose another target, or make room", target, err)
		}
		current = next
	}
	defer unix.Close(current)
	return unix.MoveMount(int(tree.Fd()), "", current, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// enter opens a folder in parent, and makes it where need be. A file or symlink of that name is moved aside.
func (o Opener) enter(parent int, name string) (int, error) {
	how := unix.OpenHow{Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV}
	fd, err := unix.Openat2(parent, name, &how)
	switch {
	case errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR):
		if err := unix.Renameat2(parent, name, parent, name+".moved-"+state.RandomID(3), unix.RENAME_NOREPLACE); err != nil {
			return -1, err
		}
	case !errors.Is(err, unix.ENOENT):
		return fd, err
	}
	if err := unix.Mkdirat(parent, name, 0o755); err != nil {
		return -1, err
	}
	if fd, err = unix.Openat2(parent, name, &how); err != nil {
		return -1, err
	}
	if err := unix.Fchown(fd, int(o.Sandbox.UID), int(o.Sandbox.GID)); err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}
