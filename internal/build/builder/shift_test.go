//go:build e2e

package builder

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/containerd/containerd/v2/core/mount"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantFile(t *testing.T, path string, uid, gid uint32, mode fs.FileMode) {
	t.Helper()
	info, err := os.Lstat(path)
	check(t, err)
	if stat := info.Sys().(*syscall.Stat_t); stat.Uid != uid || stat.Gid != gid || info.Mode() != mode {
		t.Errorf("%s is %v %d:%d, want %v %d:%d", path, info.Mode(), stat.Uid, stat.Gid, mode, uid, gid)
	}
}

// The way for old kernels must give what an id-mapped mount gives.
func TestBothWaysOfShifting(t *testing.T) {
	const first, setuid = 0x7000_0000, fs.ModeSetuid | 0o755
	for name, mountShifted := range map[string]func(overlay, string, string, uint32) error{
		"best": overlay.mountShifted, "copy": overlay.mountCopy,
	} {
		t.Run(name, func(t *testing.T) {
			top, err := os.MkdirTemp("/var/tmp", "ctrbox-shift-")
			check(t, err)
			at := func(path string) string { return filepath.Join(top, path) }
			t.Cleanup(func() { check(t, mount.UnmountAll(at("root"), 0), os.RemoveAll(top)) })
			layers := overlay{lower: at("lower"), upper: at("upper"), work: at("work")}
			check(t, os.Mkdir(layers.lower, 0o755), os.Mkdir(layers.upper, 0o755), os.Mkdir(layers.work, 0o700))
			for _, file := range []string{"lower/kept", "lower/changed"} {
				check(t, os.WriteFile(at(file), []byte("a"), 0o600), os.Chown(at(file), 5, 6), os.Chmod(at(file), setuid))
			}
			check(t, os.WriteFile(at("outside"), nil, 0o600), os.Chown(at("outside"), first, first))

			check(t, mountShifted(layers, at("root"), at("spare"), first))
			wantFile(t, at("root/kept"), first+5, first+6, setuid)
			check(t, os.WriteFile(at("root/changed"), []byte("b"), 0o600))
			check(t, os.Symlink(at("outside"), at("root/link")), os.Lchown(at("root/link"), first+1000, first))
			check(t, mount.UnmountAll(at("root"), 0), normalise(layers.upper, first))

			wantFile(t, at("upper/changed"), 5, 6, setuid)
			wantFile(t, at("upper/link"), 1000, 0, fs.ModeSymlink|0o777)
			wantFile(t, at("lower/kept"), 5, 6, setuid)
			wantFile(t, at("outside"), first, first, 0o600)
			if _, err := os.Lstat(at("upper/kept")); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("an untouched file is among the changes: %v", err)
			}
		})
	}
}
