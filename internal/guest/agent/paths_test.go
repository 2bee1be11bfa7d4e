package agent

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ctrbox/internal/api/fault"
)

// linkedWorkspace returns a workspace with every sort of symlink, beside a folder that it must not reach.
func linkedWorkspace(t testing.TB) string {
	top, err := filepath.EvalSymlinks(t.TempDir())
	workspace := filepath.Join(top, "workspace")
	errs := []error{err, os.MkdirAll(workspace+"/dir/deep", 0o755), os.Mkdir(workspace+"-other", 0o755), os.WriteFile(workspace+"/file", nil, 0o644)}
	for link, target := range map[string]string{
		"to-file": "file", "to-deep": "dir/deep", "dir/up": "..", "absolute": workspace + "/dir", "around": "../workspace/dir",
		"dangling": "missing", "loop": "loop", "out": "../workspace-other", "root": "/", "dir/deep/out": "../../..",
	} {
		errs = append(errs, os.Symlink(target, filepath.Join(workspace, link)))
	}
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	return workspace
}

// resolutions says where paths lead, with $ for the workspace's own. "" means out of it.
var resolutions = map[string]string{
	"file": "file", "./file": "file", "$/file": "file", "$": ".", ".": ".", "dir//deep/": "dir/deep", "v1..2.txt": "v1..2.txt", "a%20b": "a%20b",
	"new/folder/x": "new/folder/x", "to-file": "file", "to-deep/../x": "dir/x", "dir/up/file": "file", "absolute/x": "dir/x", "around/x": "dir/x",
	"dangling": "missing", "../workspace/file": "file",
	"..": "", "/": "", "/etc/passwd": "", "$-other": "", "dir/../../x": "", "out": "", "out/x": "", "root/etc": "", "to-deep/out": "", "dir/up/..": "",
}

func TestPathsResolveInsideTheWorkspaceOrAreBlocked(t *testing.T) {
	workspace := linkedWorkspace(t)
	for name, want := range resolutions {
		_, got, err := resolve([]string{workspace, workspace}, strings.Replace(name, "$", workspace, 1), true)
		if got != want || fault.Is(err, fault.Blocked) != (want == "") {
			t.Errorf("%q leads to %q (%v), not to %q", name, got, err, want)
		}
	}
}

// FuzzResolve holds resolve against the kernel's own walk.
func FuzzResolve(f *testing.F) {
	workspace := linkedWorkspace(f)
	for name := range resolutions {
		f.Add(name, true)
		f.Add(name, false)
	}
	f.Add("loop/x", true)
	f.Add("a\x00b", true)
	f.Fuzz(func(t *testing.T, name string, followLast bool) {
		name = strings.Replace(name, "$", workspace, 1)
		_, got, err := resolve([]string{workspace, workspace}, name, followLast)
		if err != nil {
			return
		}
		if !filepath.IsLocal(got) || filepath.Clean(got) != got {
			t.Fatalf("%q leads to %q", name, got)
		}
		found := filepath.Join(workspace, got)
		if parent, err := filepath.EvalSymlinks(filepath.Dir(found)); err == nil && parent != filepath.Dir(found) {
			t.Errorf("%q leads to %q, through a symlink", name, got)
		}
		stat, full := os.Lstat, strings.TrimRight(name, "/")
		if followLast {
			stat = os.Stat
		}
		if !filepath.IsAbs(name) {
			full = workspace + "/" + full
		}
		if want, err := stat(full); err == nil {
			if info, err := os.Lstat(found); err != nil || !os.SameFile(info, want) {
				t.Errorf("%q leads to %q, and the kernel goes elsewhere", name, got)
			}
		}
	})
}
