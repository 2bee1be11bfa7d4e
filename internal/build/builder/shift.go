package builder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/containerd/containerd/v2/core/mount"
	"golang.org/x/sys/unix"

	"ctrbox/oci"
)

// overlay names the folders of an overlay mount. lower is a list, joined by colons.
type overlay struct{ lower, upper, work string }

func parseOverlay(m mount.Mount) overlay {
	var o overlay
	for _, option := range m.Options {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "lowerdir":
			o.lower = value
		case "upperdir":
			o.upper = value
		case "workdir":
			o.work = value
		}
	}
	return o
}

func (o overlay) mount(target string, more ...string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	// With these three off, the upper folder holds whole files and means the same on any mount.
	options := []string{"index=off", "metacopy=off", "redirect_dir=off", "lowerdir=" + o.lower, "upperdir=" + o.upper, "workdir=" + o.work}
	m := mount.Mount{Type: "overlay", Source: "overlay", Options: append(options, more...)}
	return m.Mount(target)
}

// mountShifted mounts the overlay so that its files belong to the ids from firstID on. From Linux 5.19,
// an id-mapped mount does that. An older kernel needs a copy of the lower files, which is made in spare.
func (o overlay) mountShifted(target, spare string, firstID uint32) error {
	if err := os.Chown(o.upper, int(firstID), int(firstID)); err != nil {
		return err
	}
	idMap := fmt.Sprintf("0:%d:%d", firstID, oci.IDCount)
	// "volatile" makes every fsync in the container free.
	mapErr := o.mount(target, "volatile", "uidmap="+idMap, "gidmap="+idMap)
	if mapErr == nil {
		return nil
	}
	// A volatile mount marks its work folder against reuse.
	if err := os.RemoveAll(filepath.Join(o.work, "work")); err != nil {
		return err
	}
	if err := o.mountCopy(target, spare, firstID); err != nil {
		return errors.Join(mapErr, err)
	}
	return nil
}

func (o overlay) mountCopy(target, spare string, firstID uint32) error {
	copied := overlay{lower: o.lower, upper: filepath.Join(spare, "upper"), work: filepath.Join(spare, "work")}
	if err := errors.Join(os.MkdirAll(copied.upper, 0o755), os.MkdirAll(copied.work, 0o700)); err != nil {
		return err
	}
	if err := copied.mount(target); err != nil {
		return err
	}
	// Changing a file's owner copies it up.
	err := walk(target, func(path string, info fs.FileInfo) error {
		return changeOwner(path, info, func(id uint32) uint32 { return id%oci.IDCount + firstID })
	})
	if err := errors.Join(err, mount.UnmountAll(target, 0)); err != nil {
		return err
	}
	return overlay{lower: copied.upper, upper: o.upper, work: o.work}.mount(target)
}

// normalise unshifts owners, and cuts times down to seconds. A tar writer would round them, and
// a .pyc file is valid only while its source keeps the second that it had.
func normalise(folder string, firstID uint32) error {
	unshift := func(id uint32) uint32 {
		if id >= firstID && id-firstID < oci.IDCount {
			return id - firstID
		}
		return id
	}
	return walk(folder, func(path string, info fs.FileInfo) error {
		if err := changeOwner(path, info, unshift); err != nil || info.ModTime().Nanosecond() == 0 {
			return err
		}
		second := unix.Timespec{Sec: info.ModTime().Unix()}
		return unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{second, second}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// changeOwner maps a file's user and group. It keeps the set-id bits, which chown clears.
func changeOwner(path string, info fs.FileInfo, mapID func(uint32) uint32) error {
	stat := info.Sys().(*syscall.Stat_t)
	uid, gid := mapID(stat.Uid), mapID(stat.Gid)
	if uid == stat.Uid && gid == stat.Gid {
		return nil
	}
	if err := os.Lchown(path, int(uid), int(gid)); err != nil {
		return err
	}
	if info.Mode().IsRegular() && info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		return os.Chmod(path, info.Mode())
	}
	return nil
}

// walk visits a folder and all in it, in order of name, and follows no symlink.
func walk(folder string, visit func(path string, info fs.FileInfo) error) error {
	return filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		return visit(path, info)
	})
}
