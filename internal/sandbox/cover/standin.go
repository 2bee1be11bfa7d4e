package cover

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/mounts"
)

// No mount point can be made in a read-only folder of the host. Such a folder gets a stand-in:
// a read-only overlay of it and of the missing mount points. The kernel reads it with the rights of the sandbox's user.
const (
	standInDevice = "ctrbox-stand-in"
	// pointsFolder, in layout.Host, holds the mount points.
	pointsFolder = "points"
)

func isStandIn(mount *mountinfo.Info) bool { return mount.Source == standInDevice }

// readOnlyHolder returns the read-only mount in which a cover's target lacks a folder, or nil.
func (in *inside) readOnlyHolder(one Cover) *mountinfo.Info {
	parent, err := openBelow(layout.Workspace, path.Dir(one.Target))
	if err != nil {
		return nil
	}
	defer parent.Close()
	holder := in.mounts[mountID(parent)]
	if holder == nil || in.isOwnDisk(holder.ID) || isCover(holder, nil) || !slices.Contains(strings.Split(holder.Options, ","), "ro") {
		return nil
	}
	target, err := openAt(int(parent.Fd()), path.Base(one.Target))
	if err == nil {
		_ = target.Close()
	}
	if err == nil || errors.Is(err, unix.EACCES) {
		return nil
	}
	return holder
}

func (in *inside) lacksPoint(one Cover) bool { return in.readOnlyHolder(one) != nil }

// standIn makes every stand-in anew. One would hide the covers below it, so those come off first.
func (in *inside) standIn(covers []Cover) error {
	if err := errors.Join(in.takeOff(isCover), in.takeOff(func(*mountinfo.Info, *os.File) bool { return true })); err != nil {
		return err
	}
	points := map[*mountinfo.Info][]string{}
	for _, one := range covers {
		if holder := in.readOnlyHolder(one); holder != nil {
			points[holder] = append(points[holder], strings.TrimPrefix(one.Target, relative(holder)+"/"))
		}
	}
	var first error
	for holder, names := range points {
		if err := in.mountStandIn(holder, names); err != nil && first == nil {
			first = fault.New(fault.InstallFailed, "%.200q is mounted read-only, and this host cannot add %.200q to it (%v); "+
				"make that folder on the host, or create a session whose mount is writable", holder.Mountpoint, names[0], err)
		}
	}
	return errors.Join(first, in.readMounts())
}

func (in *inside) mountStandIn(holder *mountinfo.Info, names []string) error {
	folder := path.Join(pointsFolder, state.RandomID(6))
	for _, name := range names {
		if err := in.host.MkdirAll(path.Join(folder, name), 0o755); err != nil {
			return err
		}
	}
	top, err := openBelow(layout.Workspace, relative(holder))
	if err != nil {
		return err
	}
	defer top.Close()
	if mountID(top) != holder.ID {
		return unix.ESTALE
	}
	if err := top.Chdir(); err != nil {
		return err
	}
	err = mounts.Overlay(standInDevice, top, map[string]string{"lowerdir": path.Join(layout.Host, folder) + ":."})
	if err != nil {
		_ = in.host.RemoveAll(folder)
	}
	return err
}

// refreshStandIns lets the sandbox see the files that the user has added or replaced. An overlay remembers each name until it is remounted.
func (in *inside) refreshStandIns() {
	for _, mount := range in.mounts {
		if isStandIn(mount) {
			in.atTop(mount, func(*os.File) bool {
				return unix.Mount("", ".", "", unix.MS_REMOUNT|unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "") == nil
			})
		}
	}
}

// Prepare makes the folder that stand-ins need. The sandbox sees it read-only.
func Prepare(site Site) error {
	folder := path.Join(site.Host, pointsFolder)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	return os.Chown(folder, site.UID, site.GID)
}
