package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ctrbox/internal/guest/layout"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/mounts"
	"ctrbox/oci"
)

// place is a part of a sandbox's folder, and where the sandbox sees it.
type place struct {
	name, target string
	mode         uint32
	// owned places belong to the sandbox's user. Only the host's root can change the mode of the others.
	owned, readOnly bool
}

var places = []place{
	{name: "workspace", target: layout.Workspace, mode: 0o755, owned: true},
	{name: "home", target: layout.Home, mode: 0o755, owned: true},
	{name: "call", target: layout.Call, mode: 0o1777},
	{name: "tmp", target: layout.Tmp, mode: 0o1777},
	{name: "shm", target: layout.Shm, mode: 0o1777},
	{name: "packages", target: layout.Packages, mode: 0o755, readOnly: true},
	{name: "host", target: layout.Host, mode: 0o755, readOnly: true},
}

// folder is a sandbox's own tmpfs on the host. It holds all that the sandbox can write, so one size
// limits that and one statfs shows whether it is empty. Its top level, with the agent's socket, is the server's alone.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// hostPath is where the server finds a path that lies directly in layout.Host.
func (f folder) hostPath(target string) string { return f.path("host/" + filepath.Base(target)) }

func (f folder) create(firstID uint32, size int64) error {
	if err := state.MakeFolder(string(f)); err != nil {
		return err
	}
	// runc passes through as the root of the user namespace. The host's other users cannot.
	options := fmt.Sprintf("%s,mode=0710,gid=%d", sizeOptions(size), firstID)
	if err := unix.Mount("ctrbox", string(f), "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount a tmpfs: %w", err)
	}
	errs := []error{unix.Mount("", string(f), "", unix.MS_SHARED, "")}
	for _, p := range places {
		errs = append(errs, unix.Mkdir(f.path(p.name), 0), unix.Chmod(f.path(p.name), p.mode))
		if p.owned {
			errs = append(errs, os.Chown(f.path(p.name), int(firstID)+layout.UID, int(firstID)+layout.GID))
		}
	}
	return errors.Join(errs...)
}

func sizeOptions(size int64) string { return fmt.Sprintf("size=%d,nr_inodes=%d", size, size/4096) }

// resize fails if the folder holds more than that.
func (f folder) resize(size int64) error {
	return os.NewSyscallError("resize a tmpfs", unix.Mount("", string(f), "", unix.MS_REMOUNT|unix.MS_NOSUID|unix.MS_NODEV, sizeOptions(size)))
}

// usedBytes is the least size that holds the folder's files.
func (f folder) usedBytes() int64 {
	var usage unix.Statfs_t
	_ = unix.Statfs(string(f), &usage)
	return max(int64(usage.Blocks-usage.Bfree)*usage.Bsize, int64(usage.Files-usage.Ffree)*4096)
}

func (f folder) binds(assets string) []oci.Bind {
	binds := []oci.Bind{{Source: assets, Target: layout.Bin, ReadOnly: true}}
	for _, p := range places {
		binds = append(binds, oci.Bind{Source: f.path(p.name), Target: p.target, ReadOnly: p.readOnly, Follow: true})
	}
	return append(binds, oci.Bind{Source: f.path("workspace"), Target: layout.WorkspaceAlias, Follow: true})
}

// fingerprint changes with anything that a call can leave in the folder.
type fingerprint struct {
	freeInodes, freeBlocks uint64
	owned                  [2]attributes
}

// attributes are what its owner can change about an empty folder, but for its times.
type attributes struct {
	mode, flags uint32
	xattrBytes  int
}

func attributesOf(path string) (attributes, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return attributes{}, err
	}
	defer unix.Close(fd)
	var info unix.Stat_t
	err = unix.Fstat(fd, &info)
	// These two fail where tmpfs has no such thing. statx would leave out some flags, such as noatime.
	flags, _ := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	xattrBytes, _ := unix.Flistxattr(fd, nil)
	return attributes{info.Mode, flags, xattrBytes}, err
}

func (f folder) fingerprint() (fingerprint, error) {
	var usage unix.Statfs_t
	errs := []error{unix.Statfs(string(f), &usage)}
	taken := fingerprint{freeInodes: usage.Ffree, freeBlocks: usage.Bfree}
	for i, p := range places[:len(taken.owned)] {
		var err error
		taken.owned[i], err = attributesOf(f.path(p.name))
		errs = append(errs, err)
	}
	return taken, errors.Join(errs...)
}

func (f folder) remove() error { return mounts.RemovePoint(string(f)) }

const (
	// fullMargin is the free space under which a filesystem counts as full.
	fullMargin = 256 << 10
	// largestFolio is the most that ext4 reserves at once. It refuses a large write while up to that much is still free.
	largestFolio = 2 << 20
)

// nearlyFull reports whether the filesystem at path has less than margin bytes free, or no inode.
func nearlyFull(path string, margin int64) bool {
	var usage unix.Statfs_t
	return unix.Statfs(path, &usage) == nil && (int64(usage.Bavail)*usage.Bsize < margin || usage.Ffree == 0)
}
