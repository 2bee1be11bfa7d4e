package testbed

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"ctrbox/ctr"
	"ctrbox/internal/state"
)

// otherContainerd replaces the pinned containerd. It is a folder that holds containerd and its shim,
// which every bed then starts, or the socket of a running one, which all but Private beds use.
var otherContainerd = os.Getenv("CTRBOX_TEST_CONTAINERD")

func otherIsFolder() bool {
	info, err := os.Stat(otherContainerd)
	return err == nil && info.IsDir()
}

// sharedAddress is the CONTAINERD_ADDRESS of the ctrbox that builds the shared images.
func sharedAddress() string {
	if otherIsFolder() {
		return ctr.Private
	}
	return cmp.Or(otherContainerd, ctr.Private)
}

// cacheSuffix gives each containerd a cache of its own, since an old one may not read a new one's database.
func cacheSuffix() string {
	if otherContainerd == "" {
		return ""
	}
	return "-" + state.Digest(3, otherContainerd)
}

// linkOtherContainerd returns a folder with links to the built programs and to the other containerd,
// because ctrbox starts the containerd that lies beside it.
func linkOtherContainerd(built string) (string, error) {
	folder := filepath.Join(built, "with"+cacheSuffix())
	err := AsDeveloper("mkdir", "-p", folder).Run()
	put := func(link func(string, string) error, from, name string) {
		source, partial := filepath.Join(from, name), filepath.Join(folder, state.RandomID(4))
		_, missing := os.Stat(source)
		err = errors.Join(err, missing, link(source, partial), os.Rename(partial, filepath.Join(folder, name)))
		_ = os.Remove(partial) // Renaming one hard link onto another does nothing.
	}
	put(os.Link, built, "ctrbox")
	put(os.Symlink, built, "ctrbox-agent")
	put(os.Symlink, otherContainerd, "containerd")
	put(os.Symlink, otherContainerd, "containerd-shim-runc-v2")
	if err != nil {
		return "", fmt.Errorf("CTRBOX_TEST_CONTAINERD must be the full path of a socket, or of a folder with containerd and its shim: %w", err)
	}
	return folder, nil
}
