package rootfs

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"

	"ctrbox/internal/guest/layout"
)

// pythonHook is a .pth file, which Python runs at start-up. If there is a package layer, it adds that to the import path.
const pythonHook = `import os, sys; os.path.isdir("` + layout.Packages + `/lib") and ` +
	`(sys.path.append("` + layout.Drivers + `/python"), __import__("ctrbox_site").start())` + "\n"

// pythonSites are where Debian, Docker's Python images, Fedora and conda keep their packages.
var pythonSites = []string{
	"usr/lib/python3/dist-packages", "usr/local/lib/python3.*/site-packages", "usr/lib/python3.*/site-packages", "opt/conda/lib/python3.*/site-packages",
}

// addPythonHook serves the processes that a program starts with an environment of its own, which lack PYTHONUSERBASE.
func addPythonHook(root *os.Root) error {
	var errs []error
	for _, pattern := range pythonSites {
		folders, _ := fs.Glob(foldersOnly{root}, pattern) // It fails only for a malformed pattern.
		for _, folder := range folders {
			if info, err := root.Stat(folder); err == nil && info.IsDir() {
				name := path.Join(folder, "ctrbox.pth")
				errs = append(errs, root.RemoveAll(name), root.WriteFile(name, []byte(pythonHook), 0o644), root.Chmod(name, 0o644))
			}
		}
	}
	return errors.Join(errs...)
}

// foldersOnly keeps a search from opening a FIFO or a device of the image.
type foldersOnly struct{ root *os.Root }

func (f foldersOnly) Open(name string) (fs.File, error) {
	return f.root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}
