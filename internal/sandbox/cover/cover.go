// Package cover mounts folders of a sandbox's packages over folders of its workspace. That is how node_modules comes to lie beside a package.json.
//
// Neither the list of covers nor the workspace can be trusted, and code may be running. So all work is done inside the sandbox's
// mount namespace, by descriptor, through no symlink, and with the file rights of the sandbox's user. The host never sees these mounts.
package cover

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/sys/mounts"
)

const (
	listFolder   = "covers"
	maxCovers    = 2000
	maxListBytes = 1 << 20
)

// Cover is one mount. Source is relative to the packages folder, and Target to the workspace.
type Cover struct{ Source, Target string }

// Read returns the covers that a layer lists for the project in a folder of the workspace.
func Read(layer, project string) ([]Cover, error) {
	root, err := os.OpenRoot(layer)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	files, _ := fs.ReadDir(root.FS(), listFolder)
	var covers []Cover
	var size int64
	for _, file := range files {
		info, err := file.Info()
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if size += info.Size(); size > maxListBytes {
			return nil, badList("is too long")
		}
		text, err := root.ReadFile(path.Join(listFolder, file.Name()))
		if err != nil {
			return nil, err
		}
		for line := range strings.FieldsFuncSeq(string(text), func(c rune) bool { return c == '\n' }) {
			source, target, _ := strings.Cut(line, "\t")
			if source, target = path.Clean(source), path.Clean(target); !isBelow(source) || !isBelow(target) {
				return nil, badList(fmt.Sprintf("has the line %.200q, which leads out of the layer or the project", line))
			}
			if covers = append(covers, Cover{source, path.Join(project, target)}); len(covers) > maxCovers {
				return nil, badList("is too long")
			}
		}
	}
	slices.SortStableFunc(covers, func(a, b Cover) int { return strings.Compare(a.Target, b.Target) })
	return covers, nil
}

func isBelow(name string) bool { return name != "." && fs.ValidPath(name) }

func badList(flaw string) error {
	return fault.New(fault.InstallFailed, "the layer's list of folders to mount in the project %s; nothing was changed. "+
		"A dependency's install script may have written it, so check the dependencies", flaw)
}

// Apply mounts the covers that are not in place. It passes over those whose source, or whose target's parent, is gone.
// It goes on after a failure, and returns the first.
//
// Code cannot remove a mount point, so "rm -r" only empties a cover. On the session's own disk Apply finishes that removal.
// In a host's folder the empty cover stays, or the next "rm -r" would delete the user's own files.
func Apply(site Site, covers []Cover) error {
	return site.enter(func(in *inside) error {
		in.refreshStandIns()
		if err := in.takeOff(in.emptied); err != nil {
			return err
		}
		var first error
		if slices.ContainsFunc(covers, in.lacksPoint) {
			first = in.standIn(covers)
		}
		for _, one := range covers {
			if err := in.put(one); err != nil && first == nil {
				first = explain(one.Target, err)
			}
		}
		return first
	})
}

// Remove takes every cover off, wherever code has moved it.
func Remove(site Site) error {
	return site.enter(func(in *inside) error { return in.takeOff(isCover) })
}

func explain(target string, err error) error {
	remedy := "check its permissions, and that the disk has room"
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) {
		remedy = "a file or a link is in the way, so remove that"
	}
	return fault.New(fault.InstallFailed, "the project's packages cannot be mounted on %.200q (%v); %s", path.Join(layout.Workspace, target), err, remedy)
}

func (in *inside) put(one Cover) error {
	if in.covered(one.Target) {
		return nil
	}
	source, err := openBelow(layout.Packages, one.Source)
	if err != nil {
		return nil
	}
	defer source.Close()
	parent, err := openBelow(layout.Workspace, path.Dir(one.Target))
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	if in.isOwnDisk(mountID(parent)) && isEmpty(source) {
		return nil
	}
	name := path.Base(one.Target)
	if err := unix.Mkdirat(int(parent.Fd()), name, 0o755); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	target, err := openAt(int(parent.Fd()), name)
	if err != nil {
		return err
	}
	defer target.Close()
	return mounts.BindOpen(source, target)
}

func (in *inside) covered(target string) bool {
	folder, err := openBelow(layout.Workspace, target)
	if err != nil {
		return false
	}
	defer folder.Close()
	found := in.mounts[mountID(folder)]
	return found != nil && isCover(found, nil) && found.Mountpoint == path.Join(layout.Workspace, target)
}
