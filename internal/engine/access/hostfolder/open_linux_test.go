//go:build e2e

package hostfolder

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

func TestAUserOpensOnlyWhatTheyCould(t *testing.T) {
	const ada, bob, team, sandbox = 4321, 4400, 4500, 0x7000_03e8
	top := t.TempDir()
	errs := []error{os.Chmod(filepath.Dir(top), 0o755), os.Chmod(top, 0o755)}
	for _, folder := range []struct {
		name string
		mode os.FileMode
	}{{"private", 0o700}, {"private/open", 0o777}, {"public", 0o755}, {"team", 0o770}} {
		path := filepath.Join(top, folder.name)
		errs = append(errs, os.Mkdir(path, 0), os.Chmod(path, folder.mode), os.Chown(path, ada, team))
	}
	errs = append(errs, os.WriteFile(top+"/public/secret", nil, 0o600), os.Chown(top+"/public/secret", ada, team))
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	opener := Opener{Offers: Offers{{Path: top, Writable: true}}, User: &api.User{UID: bob, GID: bob}, Sandbox: api.User{UID: sandbox, GID: sandbox}}
	for name, writable := range map[string]bool{"private": false, "private/open": false, "public": true, "team": false} {
		if _, err := opener.Open(filepath.Join(top, name), writable); !fault.Is(err, fault.Blocked) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	// use opens a file through a mount, as the sandbox would.
	use := func(folder, name string, flags int) error {
		tree, err := opener.Open(filepath.Join(top, folder), flags != unix.O_RDONLY)
		if err != nil {
			t.Fatal(err)
		}
		defer tree.Close()
		return as(&opener.Sandbox, func() error {
			fd, err := unix.Openat(int(tree.Fd()), name, flags, 0o600)
			_ = unix.Close(fd)
			return err
		})
	}
	if err := use("public", "secret", unix.O_RDONLY); !errors.Is(err, unix.EACCES) {
		t.Errorf("reading another's private file in an open folder gave %v", err)
	}
	opener.User.Groups = []uint32{team}
	var made unix.Stat_t
	if err := errors.Join(use("team", "new", unix.O_CREAT), unix.Stat(top+"/team/new", &made)); err != nil || made.Uid != bob || made.Gid != team {
		t.Errorf("a member's file belongs to %d:%d: %v", made.Uid, made.Gid, err)
	}
}

func TestASwapLeadsNowhereElse(t *testing.T) {
	offer, outside := t.TempDir(), t.TempDir()
	var wanted unix.Stat_t
	if err := errors.Join(os.Mkdir(offer+"/a", 0o700), os.Symlink(outside, offer+"/b"), unix.Stat(offer+"/a", &wanted)); err != nil {
		t.Fatal(err)
	}
	opener := Opener{Offers: Offers{{Path: offer}}, Sandbox: api.User{UID: 0x7000_03e8, GID: 0x7000_03e8}}
	swap := func() { _ = unix.Renameat2(unix.AT_FDCWD, offer+"/a", unix.AT_FDCWD, offer+"/b", unix.RENAME_EXCHANGE) }
	var swapping sync.WaitGroup
	defer swapping.Wait()
	for opened := 0; opened < 20; {
		swapping.Go(swap)
		tree, err := opener.Open(offer+"/a", false)
		if fault.Is(err, fault.Blocked) {
			continue
		}
		var got unix.Stat_t
		if err != nil || unix.Fstat(int(tree.Fd()), &got) != nil || got.Ino != wanted.Ino {
			t.Fatalf("the mount is of inode %d, not %d: %v", got.Ino, wanted.Ino, err)
		}
		_ = tree.Close()
		opened++
	}
}
