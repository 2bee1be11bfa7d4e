package cover

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"ctrbox/internal/guest/layout"
)

// Site is a running sandbox.
type Site struct {
	// Processes are the host's pids of its processes.
	Processes []int
	// Host is the host's path of what it sees as layout.Host.
	Host string
	// UID and GID are its user's, on the host.
	UID, GID int
}

// ErrGone says that the sandbox has no process left.
var ErrGone = errors.New("the sandbox has ended")

// inside belongs to a thread in a sandbox's mount namespace.
type inside struct {
	Site
	// proc and host are the host's /proc and Site.Host.
	proc, host *os.Root
	// mounts are the sandbox's, by id.
	mounts map[int]*mountinfo.Info
}

// enter calls work on a thread of its own, which sees the sandbox's mounts and has its user's file rights.
func (s Site) enter(work func(*inside) error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		// /proc/self shows the first thread's mounts, so that one must stay. While it is locked, the next try gets another.
		if unix.Gettid() == os.Getpid() {
			defer runtime.UnlockOSThread()
			done <- s.enter(work)
			return
		}
		done <- s.onThread(work) // The thread stays locked, so it ends with this goroutine.
	}()
	return <-done
}

func (s Site) onThread(work func(*inside) error) (err error) {
	in := &inside{Site: s}
	if in.proc, err = os.OpenRoot("/proc"); err != nil {
		return err
	}
	defer in.proc.Close()
	if in.host, err = os.OpenRoot(s.Host); err != nil {
		return errors.Join(ErrGone, err)
	}
	defer in.host.Close()
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := in.join(); err != nil {
		return err
	}
	unix.Umask(0o022)
	if err := errors.Join(unix.Setgroups(nil), unix.Setfsgid(s.GID), unix.Setfsuid(s.UID)); err != nil {
		return err
	}
	if now, _ := unix.SetfsuidRetUid(-1); now != s.UID {
		return errors.New("cannot take on the rights of the sandbox's user")
	}
	if err := in.readMounts(); err != nil {
		return err
	}
	return work(in)
}

// join enters the namespace of one of the processes. Its pid may have been used again, so only the sandbox's own folder shows that it is the right one.
func (in *inside) join() error {
	own, err := in.host.Stat(".")
	if err != nil {
		return err
	}
	proc, err := in.proc.Open(".")
	if err != nil {
		return err
	}
	defer proc.Close()
	cause := ErrGone
	for _, pid := range in.Processes {
		namespace, err := unix.Openat(int(proc.Fd()), fmt.Sprintf("%d/ns/mnt", pid), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			err = unix.Setns(namespace, unix.CLONE_NEWNS)
			_ = unix.Close(namespace)
		}
		if errors.Is(err, os.ErrPermission) {
			cause = os.NewSyscallError("enter the sandbox's mount namespace", err)
		} else if seen, _ := os.Stat(layout.Host); err == nil && os.SameFile(own, seen) {
			return nil
		}
	}
	return cause
}

func (in *inside) readMounts() error {
	table, err := in.proc.Open("thread-self/mountinfo")
	if err != nil {
		return err
	}
	defer table.Close()
	found, err := mountinfo.GetMountsFromReader(table, mountinfo.PrefixFilter(layout.Workspace))
	in.mounts = map[int]*mountinfo.Info{}
	for _, mount := range found {
		in.mounts[mount.ID] = mount
	}
	return err
}

func isCover(mount *mountinfo.Info, _ *os.File) bool { return mount.Source == layout.PackagesDevice }

func (in *inside) isOwnDisk(id int) bool {
	return in.mounts[id] != nil && in.mounts[id].Mountpoint == layout.Workspace
}

// emptied chooses the covers on the session's own disk that have no files left.
func (in *inside) emptied(mount *mountinfo.Info, top *os.File) bool {
	return isCover(mount, top) && in.isOwnDisk(mount.Parent) && isEmpty(top)
}

// takeOff unmounts those of this package's mounts that are chosen, and removes the empty folders that they leave on the session's own disk.
func (in *inside) takeOff(chosen func(mount *mountinfo.Info, top *os.File) bool) error {
	changed := false
	for _, mount := range in.mounts {
		if !isCover(mount, nil) && !isStandIn(mount) {
			continue
		}
		gone := in.atTop(mount, func(top *os.File) bool { return chosen(mount, top) && unix.Unmount(".", unix.MNT_DETACH) == nil })
		if changed = changed || gone; gone && in.isOwnDisk(mount.Parent) {
			if parent, err := openBelow(layout.Workspace, path.Dir(relative(mount))); err == nil {
				_ = unix.Unlinkat(int(parent.Fd()), path.Base(mount.Mountpoint), unix.AT_REMOVEDIR)
				_ = parent.Close()
			}
		}
	}
	if !changed {
		return nil
	}
	return in.readMounts()
}

// atTop calls act in a mount's top folder, with root's rights, since code may have shut its own user out. It passes over a mount that code has just moved.
func (in *inside) atTop(mount *mountinfo.Info, act func(top *os.File) bool) bool {
	_ = unix.Setfsuid(0)
	defer func() { _ = unix.Setfsuid(in.UID) }()
	top, err := openBelow(layout.Workspace, relative(mount))
	if err != nil {
		return false
	}
	defer top.Close()
	return mountID(top) == mount.ID && top.Chdir() == nil && act(top)
}

func relative(mount *mountinfo.Info) string {
	return path.Join(".", strings.TrimPrefix(mount.Mountpoint, layout.Workspace))
}

// openBelow opens a folder below one of the sandbox's own mount points.
func openBelow(top, name string) (*os.File, error) {
	return openAt(unix.AT_FDCWD, path.Join(top, name))
}

func openAt(parent int, name string) (*os.File, error) {
	fd, err := unix.Openat2(parent, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func mountID(folder *os.File) int {
	var info unix.Statx_t
	if unix.Statx(int(folder.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &info) != nil {
		return -1
	}
	return int(info.Mnt_id)
}

func isEmpty(folder *os.File) bool {
	fd, err := unix.Openat(int(folder.Fd()), ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	opened := os.NewFile(uintptr(fd), folder.Name())
	defer opened.Close()
	_, err = opened.Readdirnames(1)
	return errors.Is(err, io.EOF) || errors.Is(err, os.ErrNotExist)
}
