package disk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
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
	return point, explain(mountImage(ctx, s.image(id), point), "mount")
}

func mountImage(ctx context.Context, path, point string) error {
	if err := os.MkdirAll(point, 0o700); err != nil {
		return err
	}
	image, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer image.Close()
	if err := awaitRelease(ctx, image); err != nil {
		return err
	}
	device, err := attachLoop(image)
	if err != nil {
		return err
	}
	defer device.Close()
	// With discard, deleting a file gives its space back to the host.
	if err := unix.Mount(device.Name(), point, "ext4", unix.MS_NOSUID|unix.MS_NODEV, "discard,noinit_itable,errors=remount-ro"); err != nil {
		return fmt.Errorf("mount %s: %w", path, err)
	}
	return nil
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
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s is still mounted elsewhere: %w", image.Name(), ctx.Err())
		case <-time.After(10 * time.Millisecond):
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
		if device, err = os.OpenFile(fmt.Sprintf("/dev/loop%d", number), os.O_RDWR, 0); err == nil {
			if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
				return device, nil
			}
			_ = device.Close()
		}
		// Somebody else took the device first, or it is still on its way out.
		time.Sleep(time.Millisecond)
	}
	return nil, fmt.Errorf("set up a loop device: %w", err)
}
