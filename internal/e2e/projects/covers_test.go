//go:build e2e

package projects

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

const twoCovers = "deps/top\tnode_modules\ndeps/member\tsub dir/node_modules\n"

// publishCovers publishes a package whose build writes a list of covers, as any install script can.
func publishCovers(registry *testbed.Registry, name, list string) {
	registry.AddPython(testbed.Release{Name: name, Version: "1.0", Script: fmt.Sprintf(`
for name, text in {"covers/x": %q, "deps/top/file": "top", "deps/member/file": "member"}.items():
    os.makedirs(os.path.dirname("/ctrbox/packages/" + name), exist_ok=True)
    open("/ctrbox/packages/" + name, "w").write(text)
os.path.lexists("/ctrbox/packages/link") or os.symlink("/etc", "/ctrbox/packages/link")`, list)})
}

func TestCoversOnTheSessionsDisk(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	publishCovers(registry, "tool", twoCovers)
	server := bed.Serve()
	server.Create("s", "python")
	files := testbed.Files{"requirements.txt": "tool", "sub dir/keep": ""}
	testbed.WriteFiles(server, "s", "p", files)
	server.InstallProject("s", "p")
	const both = `cat p/node_modules/file "p/sub dir/node_modules/file"`
	wantOutput(t, server.Shell("s", both+`; grep -c 'node_modules rw,nosuid,nodev' /proc/self/mountinfo`), "topmember2")
	testbed.WriteText(server, "s", "p/node_modules/file", "mine")

	server.Act("pause", "s")
	server.Act("fork", "s", testbed.Args{"to": "fork"})
	server.Act("resume", "s")
	wantOutput(t, server.Shell("fork", both), "minemember")
	server = testbed.RebootSessions(t, bed, server)
	wantOutput(t, server.Shell("s", both), "minemember")

	testbed.HasNote(t, server.Eval("s", "rm -rf p/node_modules", testbed.Args{"language": "bash"}), "emptied", "sandbox_install")
	wantOutput(t, server.Shell("s", "ls p"), "requirements.txt\nsub dir")
	server.InstallProject("s", "p")
	wantOutput(t, server.Shell("s", both+"; mv p q; cat q/node_modules/file"), "topmembertop")
	server.InstallProject("s", "q")
	wantOutput(t, server.Shell("s", "grep -c node_modules /proc/self/mountinfo; cat q/node_modules/file; ls"), "2\ntopq")
	server.Do("sandbox_file_ops", testbed.FileOp("s", "delete", "q", "recursive", true), nil)
	wantOutput(t, server.Shell("s", "ls -A"), "")
}

func TestCoversStayInTheProject(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	publishCovers(registry, "climbing", "deps/top\t../outside\n")
	publishCovers(registry, "linking", twoCovers+"link\tlinked\n")
	server := bed.Serve()
	server.Create("s", "python")
	testbed.WriteText(server, "s", "p/requirements.txt", "climbing")
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "p"), "install_failed", "leads out")
	wantOutput(t, server.Shell("s", "ls . /ctrbox/packages"), ".:\np\n\n/ctrbox/packages:")

	server.Shell("s", `echo linking >p/requirements.txt; mkdir a b; ln -s ../a p/node_modules; ln -s /workspace/b "p/sub dir"`)
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "p"), "install_failed", "/workspace/p/node_modules", "link is in the way")
	ran := server.Eval("s", "find a b p/linked 2>/dev/null; rm p/node_modules", testbed.Args{"language": "bash"})
	testbed.HasNote(t, ran, "link is in the way")
	wantOutput(t, ran.Stdout+server.Shell("s", "cat p/node_modules/file"), "a\nb\ntop")
}

func TestCoversInAHostFolder(t *testing.T) {
	offered := t.TempDir()
	bed, registry := testbed.NewWithRegistry(t)
	publishCovers(registry, "tool", twoCovers)
	server := bed.WithConfig(fmt.Sprintf("[[mounts]]\npath = %q\nwritable = true\n", offered)).Serve()
	for name, writable := range map[string]bool{"writable": true, "readonly": false} {
		folder := filepath.Join(offered, name)
		for file, text := range (testbed.Files{"requirements.txt": "tool", "node_modules/own": "", "sub dir/source": "old"}) {
			testbed.WriteHostFile(t, filepath.Join(folder, file), text)
		}
		onHost := func() (names []string) {
			_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					names = append(names, entry.Name())
				}
				return os.Lchown(path, 4321, 4321)
			})
			return names
		}
		onHost()
		server.Create(name, "python", testbed.Args{"mounts": []testbed.Args{{"source": folder, "target": "p", "writable": writable}}})
		server.Eval(name, "cd p", testbed.Args{"language": "bash"})
		server.InstallProject(name, "p")
		wantOutput(t, server.Shell(name, `touch node_modules/new; ls node_modules; cat sub*/node_modules/file sub*/source; ! ls sub*/added`), "file\nnew\nmemberold")
		if ran := server.Eval(name, "touch sub*/source", testbed.Args{"language": "bash"}); (ran.ExitCode == 0) != writable {
			t.Errorf("a write in the %s folder gave %s", name, ran.Text())
		}
		for range 2 {
			server.Eval(name, "rm -rf node_modules", testbed.Args{"language": "bash"})
		}
		server.Refused("sandbox_file_ops", testbed.FileOp(name, "delete", "p/node_modules", "recursive", true),
			map[bool]string{true: "busy", false: "blocked"}[writable])
		server.InstallProject(name, "p")
		wantOutput(t, strings.Join(onHost(), " "), "own requirements.txt source")
		if _, err := os.Stat(folder + "/sub dir/node_modules"); (err == nil) != writable {
			t.Errorf("the mount point in the %s folder: %v", name, err)
		}

		// The user edits files, and installs their own packages anew.
		if err := os.Rename(testbed.WriteHostFile(t, folder+"/saved", "new"), folder+"/sub dir/source"); err != nil {
			t.Fatal(err)
		}
		if err := os.RemoveAll(folder + "/node_modules"); err != nil {
			t.Fatal(err)
		}
		testbed.WriteHostFile(t, folder+"/sub dir/added", "!")
		testbed.WriteHostFile(t, folder+"/node_modules/own", "")
		wantOutput(t, server.Shell(name, `ls node_modules; cat sub*/source sub*/added`), "file\nnew!")
		server.Act("destroy", name)
		wantOutput(t, strings.Join(onHost(), " "), "own requirements.txt added source")
	}
}
