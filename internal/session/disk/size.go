package disk

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/sys/programs"
)

// A mounted ext4 can be enlarged only with CAP_SYS_RESOURCE, which root lacks on some hosts. So a new disk's filesystem is larger than
// the disk's size, and the kernel holds the surplus blocks back from everybody. Such a disk grows by holding back fewer.
// The surplus takes no space on the host. It brings no inodes, since those cannot be held back.
const (
	// maxGrowth bounds the filesystem, as a multiple of the disk's first size.
	maxGrowth = 20
	blockSize = 4096
	// BytesPerInode relates the number of inodes to the size that a disk is made with.
	BytesPerInode = 8192
)

// imageSize is how large the filesystem of a new disk is.
func (s *Store) imageSize(size int64) int64 {
	if unix.Access("/sys/fs", unix.W_OK) != nil {
		return size
	}
	return max(size, min(size*maxGrowth, s.sizes.Ceiling))
}

// Hold limits a mounted disk to a size that it Fits. That lasts until the disk is unmounted, so it must precede every sandbox's use.
func (s *Store) Hold(id string, size int64) error {
	var image unix.Stat_t
	if err := unix.Stat(s.image(id), &image); err != nil {
		return s.damaged(id, err)
	}
	device, err := s.device(id)
	if err == nil {
		// The second term is what ext4 itself would reserve on a filesystem of that size.
		reserved := max(image.Size-size, 0)/blockSize + min(size/blockSize/50, 4096)
		err = os.WriteFile(filepath.Join("/sys/fs/ext4", device, "reserved_clusters"), strconv.AppendInt(nil, reserved, 10), 0)
	}
	if err != nil && image.Size > size {
		return fault.Wrap(err, fault.Unavailable, "this host cannot hold the session's disk to its size, so no code is run; mount /sys writable")
	}
	return nil
}

// device names the loop device of a mounted disk. It never names that of the host's filesystem under the mount point.
func (s *Store) device(id string) (string, error) {
	var mounted, under unix.Stat_t
	if err := errors.Join(unix.Stat(s.mountPoint(id), &mounted), unix.Stat(filepath.Dir(s.mountPoint(id)), &under)); err != nil {
		return "", err
	}
	if mounted.Dev == under.Dev {
		return "", errors.New("the disk is not mounted")
	}
	link, err := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(mounted.Dev), unix.Minor(mounted.Dev)))
	return filepath.Base(link), err
}

// Fits reports whether Hold is enough to give a disk this size. It is not if the filesystem is smaller, or is running out of inodes.
func (s *Store) Fits(id string, size int64) bool {
	var image unix.Stat_t
	var usage unix.Statfs_t
	if unix.Stat(s.image(id), &image) != nil {
		return true // Mounting it will say what is wrong.
	}
	fewInodes := unix.Statfs(s.mountPoint(id), &usage) == nil && usage.Ffree < usage.Files/10 && int64(usage.Files)*BytesPerInode < size
	return image.Size >= size && !fewInodes
}

// Enlarge makes a disk's filesystem fit a size, with inodes in proportion. An interruption ruins it, so it must be a Copy that is not mounted.
func (s *Store) Enlarge(ctx context.Context, id string, size int64) error {
	return s.explain(s.enlarge(ctx, id, size), "enlarge")
}

func (s *Store) enlarge(ctx context.Context, id string, size int64) error {
	image, err := os.OpenFile(s.image(id), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer image.Close()
	// e2fsck exits with 1 when it has corrected something, as it does for files that were deleted while open.
	var exit *exec.ExitError
	if err := run(ctx, "e2fsck", "-f", "-p", image.Name()); errors.As(err, &exit) && exit.ExitCode() != 1 && ctx.Err() == nil {
		return s.damaged(id, unix.EUCLEAN)
	} else if err != nil && exit == nil {
		return err
	}
	// New block groups get as many inodes as the old ones. The superblock, at byte 1024, has these counts.
	var super [44]byte
	if _, err := image.ReadAt(super[:], 1024); err != nil {
		return err
	}
	count := func(offset int) int64 { return int64(binary.LittleEndian.Uint32(super[offset:])) }
	bytes, groupBytes, groupInodes := count(4)*blockSize, count(32)*blockSize, count(40)
	surplus := max(1, (groupBytes/BytesPerInode+groupInodes/2)/groupInodes)
	if err := image.Truncate(max(bytes, size*surplus)); err != nil {
		return err
	}
	return errors.Join(run(ctx, "resize2fs", image.Name()), image.Sync())
}

// run runs one of e2fsprogs' programs.
func run(ctx context.Context, name string, args ...string) error {
	program, err := programs.Find(name)
	if err != nil {
		return fault.Wrap(err, fault.Unavailable, "sessions need %s; install it (apt-get install e2fsprogs)", name)
	}
	if output, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, output)
	}
	return nil
}
