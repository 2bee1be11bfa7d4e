package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/retry"
)

const (
	releaseTimeout = 10 * time.Second
	// probeFile lies beside the folders that a sandbox sees.
	probeFile = "probe"
)

// Failed reports a mounted disk that takes no more writes, as after the state disk under it was full.
func (s *Store) Failed(id string) bool {
	// Opening a file for writing asks the filesystem, and dirties nothing.
	fd, err := unix.Open(filepath.Join(s.mountPoint(id), probeFile), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(fd)
	}
	return errors.Is(err, unix.EROFS) || errors.Is(err, unix.EIO)
}

// Mount returns the folder at which a disk is mounted, and mounts it where it is not. One that has
// Failed is mounted afresh, which replays its journal; no sandbox may have it then.
func (s *Store) Mount(ctx context.Context, id string) (string, error) {
	point := s.mountPoint(id)
	if s.Failed(id) {
		if err := s.Unmount(id); err != nil {
			return "", err
		}
	}
	if mounted, _ := mountinfo.Mounted(point); mounted {
		return point, nil
	}
	return point, s.explain(s.mountImage(ctx, id), "mount")
}

// ErrDamaged is the cause of a fault about an image that is missing, or whose filesystem the kernel refuses.
var ErrDamaged = errors.New("the disk image is damaged")

// damaged returns other errors as they are.
func (s *Store) damaged(id string, err error) error {
	switch cause := errors.Join(ErrDamaged, err); {
	case errors.Is(err, fs.ErrNotExist):
		return fault.Wrap(cause, fault.Unavailable, "the disk image %s is missing; put it back from a backup", s.image(id))
	case s.dir.CheckSpace(0) == nil && slices.Contains([]error{unix.EINVAL, unix.EUCLEAN, unix.EBADMSG, unix.EIO}, err):
		return fault.Wrap(cause, fault.Unavailable, "the disk image %s is damaged; the operator may be able to repair it with e2fsck", s.image(id))
	}
	return err
}

func (s *Store) mountImage(ctx context.Context, id string) error {
	point := s.mountPoint(id)
	if err := os.MkdirAll(point, 0o700); err != nil {
		return err
	}
	image, err := os.OpenFile(s.image(id), os.O_RDWR, 0)
	if err != nil {
		return s.damaged(id, err)
	}
	defer image.Close()
	if err := awaitRelease(ctx, image); err != nil {
		return err
	}
	device, err := attachLoop(image)
	if err != nil {
		return fault.Wrap(err, fault.Unavailable, "a session's disk needs a loop device, and none could be set up; see `ctrbox doctor`")
	}
	defer device.Close()
	// With discard, deleting a file gives its space back to the host. With noatime, reading needs no room there.
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOATIME
	return s.damaged(id, unix.Mount(device.Name(), point, "ext4", flags, "discard,noinit_itable,errors=remount-ro"))
}

// awaitRelease locks the image. A loop device holds that lock as long as it exists, so a mount that
// lingers in a dying sandbox cannot be joined by a second one, which would corrupt the disk.
func awaitRelease(ctx context.Context, image *os.File) error {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	for {
		err := unix.Flock(int(image.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		if !retry.Sleep(ctx, 10*time.Millisecond) {
			return fmt.Errorf("%s is still mounted elsewhere: %w", image.Name(), ctx.Err())
		}
	}
}

// attachLoop returns a loop device that frees itself once it is neither open nor mounted.
func attachLoop(image *os.File) (*os.File, error) {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	config := unix.LoopConfig{Fd: uint32(image.Fd()), Size: 4096}
	// Direct IO keeps the disk's pages from being cached twice.
	config.Info.Flags = unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO
	for range 100 {
		var number int
		if number, err = unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE); err != nil {
			break
		}
		var device *os.File
		if device, err = openLoop(number); err == nil {
			if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
				return device, nil
			}
			_ = device.Close()
		}
		// Somebody else took the device first, or it is still on its way out.
		time.Sleep(time.Millisecond)
	}
	return nil, err
}

// openLoop makes the device's file where it is missing. A container's /dev has only the devices that existed when it started.
func openLoop(number int) (*os.File, error) {
	path := fmt.Sprintf("/dev/loop%d", number)
	if unix.Access(path, 0) != nil {
		var major, minor uint32
		numbers, _ := os.ReadFile(fmt.Sprintf("/sys/block/loop%d/dev", number))
		if _, err := fmt.Sscanf(string(numbers), "%d:%d", &major, &minor); err == nil {
			_ = unix.Mknod(path, unix.S_IFBLK|0o600, int(unix.Mkdev(major, minor)))
		}
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}
