//go:build e2e

package projects

import (
	_ "embed"
	"fmt"
	"maps"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

//go:embed testdata/backend.py
var pythonBackend string

const pythonBuildSystem = "[build-system]\nrequires = [\"backend\"]\nbuild-backend = \"backend\"\n"

// pythonBed has a registry with a build back end, with a, b and c at 1.0 and 2.0, and with top, which needs c.
func pythonBed(t *testing.T, settings ...string) (*testbed.Bed, *testbed.Registry) {
	bed, registry := testbed.NewWithRegistry(t, settings...)
	for _, name := range []string{"a", "b", "c"} {
		registry.AddPython(testbed.Release{Name: name, Version: "2.0"})
	}
	registry.AddPython(testbed.Release{Name: "top", Version: "1.0", Needs: []string{"c"}})
	registry.AddPython(testbed.Release{Name: "backend", Version: "1.0", Code: pythonBackend})
	return bed, registry
}

// pythonApp is the package app, whose command prints the version of c. more is added to its [project] table.
func pythonApp(more string) testbed.Files {
	return testbed.Files{
		"pyproject.toml": pythonBuildSystem + "[project]\nname = \"app\"\nversion = \"1.0\"\nrequires-python = \">=3.9\"\n" + more,
		"src/app.py":     "def main():\n    import c\n    print('c', c.__version__)\n",
	}
}

func with(files, more testbed.Files) testbed.Files {
	files = maps.Clone(files)
	maps.Copy(files, more)
	return files
}

// uvLocked is an entry of uv.lock at 1.0, from a registry that no test can reach.
func uvLocked(name, more string) string {
	return fmt.Sprintf("[[package]]\nname = %q\nversion = \"1.0\"\nsource = { registry = \"https://index.invalid/simple\" }\n%s\n"+
		"wheels = [{ url = \"https://files.invalid/%[1]s-1.0-py3-none-any.whl\" }]\n", name, more)
}

// uvWorkspace is app with the member lib, locked at the older versions.
var uvWorkspace = with(pythonApp(`dependencies = ["top", "lib", "windows; sys_platform == 'win32'"]
[dependency-groups]
dev = ["a>=1"]
[tool.uv]
required-version = "==0.1.0"
workspace = { members = ["packages/*"] }
sources = { lib = { workspace = true } }
`), testbed.Files{
	"packages/lib/pyproject.toml": pythonBuildSystem + "[project]\nname = \"lib\"\nversion = \"1.0\"\ndependencies = [\"b\"]\n",
	"packages/lib/src/lib.py":     "import b\n",
	"uv.lock": `version = 1
requires-python = ">=3.9"
[manifest]
members = ["app", "lib"]
[[package]]
name = "app"
version = "1.0"
source = { editable = "." }
dependencies = [{ name = "lib" }, { name = "top" }, { name = "windows", marker = "sys_platform == 'win32'" }]
dev-dependencies = { dev = [{ name = "a" }] }
metadata = { requires-dist = [{ name = "lib", editable = "packages/lib" }, { name = "top" }], requires-dev = { dev = [{ name = "a" }] } }
[[package]]
name = "lib"
version = "1.0"
source = { editable = "packages/lib" }
dependencies = [{ name = "b" }]
` + uvLocked("a", "") + uvLocked("b", "") + uvLocked("c", "") + uvLocked("windows", "") + uvLocked("top", `dependencies = [{ name = "c" }]`),
})

func pythonSession(server *testbed.Server, name string, files testbed.Files) {
	server.T.Helper()
	server.Create(name, "python")
	testbed.WriteFiles(server, name, "repo", files)
}

func TestAUVWorkspaceGetsWhatIsLocked(t *testing.T) {
	bed, _ := pythonBed(t)
	server := bed.Serve()
	pythonSession(server, "s", uvWorkspace)
	server.Eval("s", "kept = 1")
	wantResolved(t, server.InstallProject("s", "repo"), "a 1.0", "b 1.0", "top 1.0")
	testbed.WantShown(t, server.Eval("s", "import app, lib, c; kept, app.__file__, c.__version__"), "(1, '/workspace/repo/src/app.py', '1.0')")
	wantOutput(t, server.Shell("s", `cd repo; app; uv run app; uv run python -c 'import lib, a; a.main()'; env -i /usr/bin/python3 -I -c 'import app'
		find . -name __pycache__ -prune -o -type f -print | wc -l; ls -A`), "c 1.0\nc 1.0\n1.0\n5\npackages\npyproject.toml\nsrc\nuv.lock")

	manifest := uvWorkspace["pyproject.toml"]
	for _, edited := range []string{
		strings.Replace(manifest, "a>=1", "a>=2", 1), strings.Replace(manifest, `"top"`, `"top", "backend"`, 1), strings.Replace(manifest, `"top", `, "", 1),
	} {
		testbed.WriteText(server, "s", "repo/pyproject.toml", edited)
		server.Refused("sandbox_install", testbed.ProjectArgs("s", "repo"), "install_failed", "uv.lock is out of date", "uv lock", "nothing was changed")
	}
	// A plain install keeps the project as it was installed, and cannot move what is locked.
	server.Refused("sandbox_install", testbed.InstallArgs("s", "c==2.0"), "install_failed", "c==1.0")
	wantResolved(t, server.Install("s", "backend"), "a 1.0", "b 1.0", "top 1.0", "backend 1.0")
	wantOutput(t, server.Shell("s", "app; backend"), "c 1.0\n1.0")
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "repo/packages"), "not_found", "no manifest", `"repo" has one`)
}

func TestAPoetryProjectGetsWhatIsLocked(t *testing.T) {
	bed, _ := pythonBed(t)
	server := bed.Serve()
	manifest := pythonBuildSystem + `[tool.poetry]
name = "app"
[tool.poetry.dependencies]
python = "^3.9"
top = "^1.0"
b = { version = "~1.0", optional = true }
old = { version = "*", python = "<3.9" }
[tool.poetry.extras]
fast = ["b"]
[tool.poetry.group.lint.dependencies]
a = ">=1"
`
	lock := "[metadata]\ncontent-hash = \"b6146adf3cacaebebd6ba1bd7901f41908eaa71dd77d40ca3e1480efa410829e\"\n"
	for _, name := range []string{"a", "b", "c", "old", "top"} {
		lock += fmt.Sprintf("[[package]]\nname = %q\nversion = \"1.0\"\n", name)
	}
	pythonSession(server, "s", with(pythonApp(""), testbed.Files{"pyproject.toml": manifest, "poetry.lock": lock}))
	installed := server.InstallProject("s", "repo")
	wantResolved(t, installed, "a 1.0", "top 1.0")
	testbed.Contains(t, strings.Join(installed.Notes, "\n"), "not installed: fast", ".[NAME]")
	wantOutput(t, server.Shell("s", "cd repo; poetry install -n >&2; poetry -q run app"), "c 1.0")
	wantResolved(t, server.InstallProject("s", "repo", ".[fast]"), "a 1.0", "b 1.0", "top 1.0")

	testbed.WriteText(server, "s", "repo/poetry.lock", lock+`files = [{ file = "top", hash = "sha256:`+strings.Repeat("0", 64)+`" }]`)
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "repo"), "install_failed", "top", "mismatch")
	testbed.WriteText(server, "s", "repo/pyproject.toml", manifest+"c = \"*\"\n")
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "repo"), "install_failed", "poetry.lock is out of date", "poetry lock")
	server.Shell("s", "rm repo/poetry.lock")
	wantResolved(t, server.InstallProject("s", "repo"), "a 1.0", "b 1.0", "c 1.0", "top 1.0")
}

func TestRequirementsFilesAreAProject(t *testing.T) {
	bed, registry := pythonBed(t)
	registry.AddPython(testbed.Release{Name: "source", Version: "1.0", Script: "pass"})
	server := bed.Serve()
	pythonSession(server, "s", testbed.Files{
		"requirements.txt":       "# Ours\r\n-c pins/all.txt\r\ntop \\\r\n  >=1  # why\r\n./local\r\n",
		"pins/all.txt":           "c==1.0\n",
		"requirements-dev.txt":   "-r requirements.txt\n",
		"tests/requirements.txt": "source\n",
		"requirements-docs.txt":  "b==1.0\n",
		"local/pyproject.toml":   pythonApp(`dependencies = ["a<2"]`)["pyproject.toml"],
		"local/src/app.py":       pythonApp("")["src/app.py"],
	})
	wantResolved(t, server.Install("s", "-r repo/requirements.txt"), "a 1.0", "top 1.0")
	installed := server.InstallProject("s", "/workspace/repo/")
	wantResolved(t, installed, "a 1.0", "source 1.0", "top 1.0")
	testbed.Contains(t, strings.Join(installed.Notes, "\n"), "Not read: requirements-docs.txt")
	wantResolved(t, server.InstallProject("s", "repo", "-r", "requirements-docs.txt"), "a 1.0", "b 1.0", "source 1.0", "top 1.0")
	wantOutput(t, server.Shell("s", "app; source=1 python3 -c 'import source, b; b.main()'"), "c 1.0\n1.0")
	server.Refused("sandbox_install", testbed.InstallArgs("s", "-r repo/missing.txt"), "not_found", "missing.txt")
}

func TestAFailureInAPythonCheckoutAdvisesItsProject(t *testing.T) {
	bed, _ := pythonBed(t)
	server := bed.Serve()
	pythonSession(server, "s", uvWorkspace)
	const call = `{"session": "s", "project": "repo"}`
	inShell := testbed.Args{"language": "bash", "timeout": 120_000, "wait": 120_000}
	testbed.HasNote(t, server.Eval("s", "import app"), call)
	testbed.HasNote(t, server.Eval("s", "import unrelated"), `"packages": ["unrelated"]`)
	for _, command := range []string{"cd repo; python3 -c 'import top'", "app", "pip install --retries 0 -e ."} {
		testbed.HasNote(t, server.Eval("s", command, inShell), call)
	}
	server.InstallProject("s", "repo")
	testbed.HasNote(t, server.Eval("s", "uv sync --frozen", inShell), "installed already")
	wantOutput(t, server.Shell("s", "pip install -q -e .; uv run app"), "c 1.0")
}

func TestAProjectLeavesTheRegistriesInReach(t *testing.T) {
	bed, _ := pythonBed(t, "CTRBOX_NETWORK_REGISTRIES=true")
	server := bed.Serve()
	server.Create("s", "python", testbed.WithHosts("registries"))
	testbed.WriteFiles(server, "s", "repo", testbed.Files{"requirements.txt": "a\n"})
	server.InstallProject("s", "repo")
	wantOutput(t, server.Shell("s", "pip install -q b; b"), "2.0")
}
