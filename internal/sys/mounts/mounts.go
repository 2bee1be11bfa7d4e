// Package mounts makes and removes the mounts below the state folder, and those in sandboxes.
package mounts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Bind mounts source on target, with neither set-uid files nor devices.
// The flags are set before the mount is attached: a remount would not reach the copies that
// propagate into running sandboxes, and those would arrive writable.
func Bind(source, target string, readOnly bool) error {
	return bind(unix.AT_FDCWD, source, unix.AT_FDCWD, target, readOnly)
}

// BindOpen is a writable Bind of open folders.
func BindOpen(source, target *os.File) error {
	return bind(int(source.Fd()), "", int(target.Fd()), "", false)
}

func bind(sourceAt int, source string, targetAt int, target string, readOnly bool) error {
	tree, err := unix.OpenTree(sourceAt, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return fmt.Errorf("clone the mount of %s: %w", source, err)
	}
	return attach(tree, targetAt, target, readOnly)
}

// Overlay mounts an overlay on an open folder, with the flags of Bind. It is read-only unless the options have an "upperdir".
// device is its source in the table of mounts.
func Overlay(device string, target *os.File, options map[string]string) error {
	config, err := unix.Fsopen("overlay", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("open overlayfs", err)
	}
	defer unix.Close(config)
	err = unix.FsconfigSetString(config, "source", device)
	for name, value := range options {
		err = cmp.Or(err, unix.FsconfigSetString(config, name, value))
	}
	if err == nil {
		err = unix.FsconfigCreate(config)
	}
	if err != nil {
		return os.NewSyscallError("make an overlay", err)
	}
	tree, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("mount an overlay", err)
	}
	return attach(tree, int(target.Fd()), "", options["upperdir"] == "")
}

// WritableOverlay is an Overlay of folders by their paths. It names them by descriptor, so that the paths need no quoting, and containers do not learn them.
// With renames, a lower folder can be renamed, and upper then makes sense only on top of the same ones.
func WritableOverlay(device, target, upper, work string, lower []string, renames bool) error {
	paths := append([]string{target, upper, work}, lower...)
	opened := make([]*os.File, len(paths))
	for i, path := range paths {
		folder, err := os.Open(path)
		if err != nil {
			return err
		}
		defer folder.Close()
		opened[i], paths[i] = folder, fmt.Sprintf("/proc/self/fd/%d", folder.Fd())
	}
	// Without an index, a copy of upper can be mounted too.
	options := map[string]string{
		"upperdir": paths[1], "workdir": paths[2], "lowerdir": strings.Join(paths[3:], ":"), "index": "off", "metacopy": "off", "redirect_dir": "off",
	}
	if renames {
		options["redirect_dir"] = "on"
	}
	return Overlay(device, opened[0], options)
}

// attach gives a detached mount its flags and its place, and closes it.
func attach(tree, targetAt int, target string, readOnly bool) error {
	defer unix.Close(tree)
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if readOnly {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &attr); err != nil {
		return fmt.Errorf("set the flags for %s, which needs Linux 5.12: %w", target, err)
	}
	if err := unix.MoveMount(tree, "", targetAt, target, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH); err != nil {
		return fmt.Errorf("mount on %s: %w", target, err)
	}
	return nil
}

// Detach removes every mount on path, with those below them. A path that is no mount point is no error.
func Detach(path string) error {
	for {
		err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("unmount %s: %w", path, err)
		}
	}
}

// RemovePoint detaches a mount point and removes the empty folder under it. It never deletes a file.
func RemovePoint(path string) error {
	if err := Detach(path); err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// RemoveTree deletes a folder after detaching all that is mounted in it, so that nothing is deleted through a mount.
func RemoveTree(path string) error {
	path, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	below, err := mountinfo.GetMounts(mountinfo.PrefixFilter(path))
	if err != nil {
		return err
	}
	// Detach the outermost first. That takes the inner mounts along, and walks no path that a sandbox could write.
	slices.SortFunc(below, func(a, b *mountinfo.Info) int { return len(a.Mountpoint) - len(b.Mountpoint) })
	for _, mount := range below {
		if err := Detach(mount.Mountpoint); err != nil {
			return err
		}
	}
	return os.RemoveAll(path)
}
