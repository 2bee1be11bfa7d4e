package hostfolder

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/containerd/v2/core/mount"
	"golang.org/x/sys/unix"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/state"
)

const nobody = 65534

// kernelFilesystems show the host's processes and controls, not files.
var kernelFilesystems = []int64{
	unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC, unix.DEVPTS_SUPER_MAGIC, unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC,
}

// Opener opens folders for one caller.
type Opener struct {
	Offers Offers
	// User, if set, bounds what is opened, and is whom the sandbox stands for. Else that is each folder's owner.
	User *api.User
	// Sandbox is the sandbox's user, in the host's ids.
	Sandbox api.User
	// Private lists the real paths that no mount may hold or lie in, whatever the offers.
	Private []string
}

// Open returns a mount of a clean source that is attached nowhere. Mounts below the source are not part of it.
func (o Opener) Open(source string, writable bool) (*os.File, error) {
	covering, err := o.Offers.Covering(source, writable)
	if err != nil {
		return nil, err
	}
	var folder *os.File
	err = as(o.User, func() (err error) {
		for _, offer := range covering {
			if folder, err = resolve(offer.Path, source); err == nil {
				return access(folder, writable)
			}
		}
		return err
	})
	defer folder.Close()
	if err != nil {
		return nil, explainResolve(err, source)
	}
	if err := o.checkOrdinary(folder); err != nil {
		return nil, err
	}
	tree, err := clone(folder, writable)
	if err != nil {
		return nil, fault.Wrap(err, fault.Unavailable,
			"the kernel cannot bind %q; choose a folder on another filesystem, or copy the files in with `ctrbox cp`", source)
	}
	if err := o.lend(tree, writable); err != nil {
		return nil, errors.Join(err, tree.Close())
	}
	return tree, nil
}

func (o Opener) checkOrdinary(folder *os.File) error {
	var filesystem unix.Statfs_t
	realPath, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(int(folder.Fd())))
	if err := errors.Join(err, unix.Fstatfs(int(folder.Fd()), &filesystem)); err != nil {
		return err
	}
	overlaps := func(private string) bool { return within(realPath, private) || within(private, realPath) }
	if slices.ContainsFunc(o.Private, overlaps) || slices.Contains(kernelFilesystems, filesystem.Type) {
		return fault.New(fault.Blocked,
			"%q holds the kernel's, containerd's or ctrbox's own files, which no sandbox may see; mount a folder of ordinary files", folder.Name())
	}
	return nil
}

// clone sets the flags before the mount is attached, as a remount would not reach a running sandbox.
func clone(folder *os.File, writable bool) (*os.File, error) {
	fd, err := unix.OpenTree(int(folder.Fd()), "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return nil, err
	}
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if !writable {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &attr); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), folder.Name()), nil
}

// lend maps the mount's ids where the filesystem can, and fails unless the sandbox can then use it.
func (o Opener) lend(tree *os.File, writable bool) error {
	var info unix.Stat_t
	if err := unix.Fstat(int(tree.Fd()), &info); err != nil {
		return err
	}
	uid, gid := o.standsFor(info, writable)
	namespace, err := mount.GetUsernsFD(idMap(uid, o.Sandbox.UID), idMap(gid, o.Sandbox.GID))
	if err != nil {
		return fmt.Errorf("make a user namespace: %w", err)
	}
	defer namespace.Close()
	unmapped := unix.MountSetattr(int(tree.Fd()), "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(namespace.Fd())})

	switch err := as(&o.Sandbox, func() error { return access(tree, writable) }); {
	case err == nil || fault.Is(err, fault.Unavailable):
		return err
	case unmapped != nil:
		mode := map[bool]string{false: "o+rX", true: "o+rwX"}[writable]
		return fault.Wrap(unmapped, fault.Unavailable, "the filesystem of %q has no id-mapped mounts, and the sandbox's own user may not use the folder; "+
			"open it to others (chmod -R %s), move it to ext4, XFS or Btrfs, or copy the files in with `ctrbox cp`", tree.Name(), mode)
	case info.Uid == 0 && o.User == nil && writable:
		return fault.New(fault.Blocked,
			"%q belongs to root, and a sandbox never writes as root; give the folder to an ordinary user (chown), or mount it without writable", tree.Name())
	default:
		return fault.New(fault.Blocked,
			"the permissions of %q shut out the user and group that the sandbox stands for (%d:%d); change them with chmod", tree.Name(), uid, gid)
	}
}

// standsFor chooses the host's user and group whose files in a folder are the sandbox's.
func (o Opener) standsFor(folder unix.Stat_t, writable bool) (uid, gid uint32) {
	uid, gid = folder.Uid, folder.Gid
	if o.User != nil {
		if uid = o.User.UID; !slices.Contains(o.User.Groups, gid) {
			gid = o.User.GID
		}
	}
	if writable && uid == 0 {
		return nobody, nobody
	}
	if writable && gid == 0 {
		gid = primaryGroup(uid)
	}
	return uid, gid
}

func primaryGroup(uid uint32) uint32 {
	if known, err := user.LookupId(strconv.FormatUint(uint64(uid), 10)); err == nil {
		if gid, _ := strconv.ParseUint(known.Gid, 10, 32); gid != 0 {
			return uint32(gid)
		}
	}
	return nobody
}

// idMap shows the id onDisk as seen, and the others as they are. The kernel lets nobody change a file
// with an id that has no mapping, not even its owner where that is only the group's.
func idMap(onDisk, seen uint32) string {
	ranges, next := []string{fmt.Sprintf("%d:%d:1", onDisk, seen)}, int64(0)
	for _, gap := range []int64{int64(min(onDisk, seen)), int64(max(onDisk, seen)), math.MaxUint32} {
		if gap > next {
			ranges = append(ranges, fmt.Sprintf("%d:%[1]d:%d", next, gap-next))
		}
		next = gap + 1
	}
	return strings.Join(ranges, ",")
}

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
