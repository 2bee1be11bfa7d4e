//go:build e2e

package projects

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestARepeatedInstallNeedsNoBuilder(t *testing.T) {
	bed, registry := pythonBed(t)
	server, files := bed.Serve(), pythonApp(`dependencies = ["top"]`)
	pythonSession(server, "first", with(files, testbed.Files{"secret.txt": "private words"}))
	if server.InstallProject("first", "repo").Cached {
		t.Error("the first install was cached")
	}
	if details := testbed.LatestEvent(bed, "PACKAGE_INSTALL").Details; details["project"] != "repo" {
		t.Errorf("the event has %v", details)
	}
	wantOutput(t, server.Shell("first", `python3 -c 'import json; print(*json.load(open("/ctrbox/packages/.ctrbox-manifests"))["files"])'`),
		".ctrbox.json pyproject.toml")

	// Any builder would ask the registry. Neither the folder's name nor its other files count.
	registry.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		t.Errorf("the registry was asked for %s", request.URL)
		return false
	})
	server.Create("second", "python")
	testbed.WriteFiles(server, "second", ".", files)
	for _, spec := range []string{".", "-e ."} {
		if !server.Install("second", spec).Cached {
			t.Errorf("%q was not cached", spec)
		}
	}
	testbed.WantShown(t, server.Eval("second", "import app; app.__file__"), "'/workspace/src/app.py'")
	bed.Must("sessions", "create", "third", "-l", "python")
	testbed.WriteFiles(server, "third", "work", files)
	testbed.Contains(t, bed.Must("sessions", "install", "third", "--project", "work"), "top", "1.0")
	wantOutput(t, server.Shell("third", "app"), "c 2.0")
}

func TestAProjectLastsWithItsSession(t *testing.T) {
	bed, _ := pythonBed(t)
	server := bed.Serve()
	pythonSession(server, "s", pythonApp(`dependencies = ["c==1.0"]`))
	server.InstallProject("s", "repo")
	server.Act("checkpoint", "s", testbed.Args{"checkpoint": "early"})

	// Another project takes the first one's place.
	testbed.WriteFiles(server, "s", "other", testbed.Files{"requirements.txt": "a\n"})
	wantResolved(t, server.InstallProject("s", "other"), "a 2.0")
	server.Shell("s", "if command -v app || python3 -c 'import app'; then exit 1; fi")

	server.Act("restore", "s", testbed.Args{"checkpoint": "early"})
	if fork := server.Act("fork", "s", testbed.Args{"to": "fork"}); !slices.Equal(fork.Packages, []string{"project:repo"}) {
		t.Errorf("the fork has %v", fork.Packages)
	}
	server.Stop()
	server = bed.Serve()
	for _, session := range []string{"s", "fork"} {
		wantOutput(t, server.Shell(session, "cd repo; uv run app"), "c 1.0")
		wantOutput(t, server.Eval(session, "import app; app.main()").Stdout, "c 1.0")
	}
}

func TestTheProjectsOwnBuildRunsInItsSession(t *testing.T) {
	bed, _ := pythonBed(t)
	server := bed.Serve()
	pythonSession(server, "s", with(pythonApp(`dependencies = ["c"]`), testbed.Files{"hook.py": "raise SystemExit('no compiler today')"}))
	server.Eval("s", "mine=kept; cd /tmp", testbed.Args{"language": "bash"})
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "repo"), "install_failed", "dependencies are installed", "no compiler today")
	testbed.WantShown(t, server.Eval("s", "import c; c.__version__"), "'2.0'")
	testbed.Contains(t, strings.Join(server.Install("s", "a").Notes, "\n"), "no compiler today")

	// This outlasts the agent's first answer.
	testbed.WriteText(server, "s", "repo/hook.py", "import time; time.sleep(1); open('/tmp/ran', 'a').write('once')")
	server.InstallProject("s", "repo")
	wantOutput(t, server.Eval("s", "import app; app.main()").Stdout, "c 2.0")
	wantOutput(t, server.Shell("s", `echo "$mine" "$(cat ran)"`), "kept once")
}

func TestAReadOnlyMountWithItsOwnVenv(t *testing.T) {
	folder := t.TempDir()
	files := with(pythonApp(`dependencies = ["c"]`), testbed.Files{".venv/pyvenv.cfg": "home = /opt/homebrew/bin\n", ".venv/bin/python": "not for Linux"})
	for name, content := range files {
		testbed.WriteHostFile(t, filepath.Join(folder, name), content)
	}
	if output, err := exec.CommandContext(t.Context(), "chown", "-R", "4321:4321", folder).CombinedOutput(); err != nil {
		t.Fatal(err, string(output))
	}
	bed, _ := pythonBed(t)
	server := bed.WithConfig(fmt.Sprintf("[[mounts]]\npath = %q\nwritable = true\n", folder)).Serve()
	for _, writable := range []bool{false, true} {
		session := fmt.Sprint("writable-", writable)
		server.Create(session, "python", testbed.Args{"mounts": []testbed.Args{{"source": folder, "target": "mine", "writable": writable}}})
		server.InstallProject(session, "mine")
		wantOutput(t, server.Shell(session, "cd mine; export PYTHONDONTWRITEBYTECODE=1; uv run app; uv run python -c 'import app'"), "c 2.0")
	}
	_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, _ error) error {
		if content, _ := os.ReadFile(filepath.Join(folder, name)); !entry.IsDir() && (files[name] == "" || string(content) != files[name]) {
			t.Errorf("%s was written", name)
		}
		return nil
	})
}

func TestWhatIsNoProjectIsRefused(t *testing.T) {
	bed, _ := pythonBed(t)
	server := bed.Serve()
	server.Create("s", "python")
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "."), "not_found", "no manifest", "pyproject.toml")
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "../etc"), "invalid_argument", "not a path in the workspace")
	server.Refused("sandbox_install", testbed.Args{"session": "s", "project": ".", "manager": "apt"}, "invalid_argument", "apt cannot install a project")
	server.Refused("sandbox_execute", testbed.Args{"language": "python", "code": "1", "packages": []string{"."}}, "invalid_argument", "create a session")
	server.Shell("s", `mkdir link large many broken; ln -s /etc/passwd link/requirements.txt; truncate -s 33M large/requirements.txt
		echo '[project' >broken/pyproject.toml; cd many; for i in {1..2001}; do echo "-r $i" >>requirements.txt; : >$i; done`)
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "link"), "blocked", "leads out of the workspace")
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "large"), "too_large", "32 MiB")
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "many"), "too_large", "2000 files")
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "broken"), "invalid_argument", "pyproject.toml is not valid")
}
