package agent

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
)

const maxSymlinks = 40

// userFolders are those in which a caller's paths may lie. A relative path starts in the first, and "~" is the second.
var userFolders = []string{layout.Workspace, layout.Home, layout.Tmp, layout.WorkspaceAlias}

// resolve follows name's dots and symlinks, and returns the one of folders that it leads to, and its path in there.
// The last part need not exist, and with followLast false it is not followed.
// The caller still works through os.Root, which holds if user code swaps a link in the meantime.
func resolve(folders []string, name string, followLast bool) (folder, relative string, _ error) {
	current, parts := folders[0], strings.Split(strings.TrimRight(name, "/"), "/")
	if path.IsAbs(name) {
		current = "/"
	} else if parts[0] == "~" || parts[0] == "$HOME" {
		current, parts = folders[1], parts[1:]
	}
	for links := 0; len(parts) > 0; {
		next := path.Join(current, parts[0])
		parts = parts[1:]
		if !slices.ContainsFunc(folders, func(folder string) bool { return within(next, folder) || within(folder, next) }) {
			return "", "", leavesWorkspace(name)
		}
		target, err := os.Readlink(next)
		if err != nil || len(parts) == 0 && !followLast {
			current = next
			continue
		}
		if links++; links > maxSymlinks {
			return "", "", syscall.ELOOP
		}
		if path.IsAbs(target) {
			current = "/"
		}
		parts = append(strings.Split(target, "/"), parts...)
	}
	for _, folder := range folders {
		if within(current, folder) {
			return folder, path.Join(".", current[len(folder):]), nil
		}
	}
	return "", "", leavesWorkspace(name)
}

func within(name, folder string) bool {
	return name == folder || folder == "/" || strings.HasPrefix(name, folder+"/")
}

func leavesWorkspace(name string) error {
	return fault.New(fault.Blocked, "the path %q leads out of the workspace; use one inside /workspace, /tmp or HOME", name)
}

// explainFileError says why an operation on the named path failed, and what to do.
func explainFileError(name string, err error) error {
	switch {
	case err == nil || fault.Known(err):
		return err
	case errors.Is(err, fs.ErrNotExist):
		return fault.New(fault.NotFound, "there is no %q in the workspace; list its folder to see what is there", name)
	case errors.Is(err, syscall.ENOSPC) && within(name, layout.Tmp):
		return fault.New(fault.TooLarge, "/tmp is full, so %q was not written; delete files there, or use the workspace, which is larger", name)
	case errors.Is(err, syscall.ENOSPC):
		return fault.New(fault.TooLarge, "the workspace is full, so %q was not written; delete files that are no longer needed", name)
	case errors.Is(err, syscall.ENOTEMPTY):
		return fault.New(fault.InvalidArgument, "the folder %q is not empty; set recursive to delete it with its content", name)
	case errors.Is(err, syscall.EISDIR):
		return fault.New(fault.InvalidArgument, "%q is a folder; list it, or name a file in it", name)
	case errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.EEXIST):
		return fault.New(fault.InvalidArgument, "the path %q has a file where a folder is needed; choose another path, or delete that file", name)
	case errors.Is(err, syscall.ELOOP):
		return fault.New(fault.InvalidArgument, "the symlinks in %q form a loop; delete one of them", name)
	case errors.Is(err, syscall.EROFS):
		return fault.New(fault.Blocked, "%q lies in a folder that is mounted read-only; write somewhere else in the workspace", name)
	case errors.Is(err, fs.ErrPermission):
		return fault.New(fault.InvalidArgument, "the permissions of %q or its folder forbid this; change them with chmod", name)
	}
	var errno syscall.Errno
	if errors.As(err, &errno) {
		err = errno
	}
	return fault.New(fault.InvalidArgument, "cannot use %q (%v); choose another path", name, err)
}
