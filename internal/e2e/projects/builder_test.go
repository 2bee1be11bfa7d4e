//go:build e2e

package projects

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// The mock's address is one that any other builder may reach.
const admitLoopback = "[packages]\nprivate_addresses = [\"127.0.0.1\"]\n"

func TestAManifestReachesOnlyTheRegistry(t *testing.T) {
	other := testbed.NewMockHost(t, httptest.NewServer)
	bed, _ := pythonBed(t)
	server := bed.WithConfig(admitLoopback).Serve()
	pythonSession(server, "s", testbed.Files{"requirements.txt": fmt.Sprintf("--index-url %s\n-f %[1]s\na\n", other.URL)})
	testbed.WriteFiles(server, "s", "indexes", with(pythonApp(fmt.Sprintf(`dependencies = ["b"]
[tool.uv]
index = [{ name = "ours", url = %q, default = true }]
sources = { b = { index = "ours" } }`, other.URL)), testbed.Files{"uv.toml": fmt.Sprintf("index-url = %q", other.URL)}))
	for _, folder := range []string{"indexes", "repo"} {
		testbed.Contains(t, strings.Join(server.InstallProject("s", folder).Notes, "\n"), "indexes were ignored")
	}

	testbed.WriteFiles(server, "s", "outside", pythonApp(""))
	for _, test := range []struct{ more, code, phrase string }{
		{`dependencies = ["x @ ` + other.URL + `/x-1.0-py3-none-any.whl"]`, "blocked", "packages.hosts"},
		{"dependencies = [\"x\"]\n[tool.uv.sources]\nx = { path = \"../outside\" }", "invalid_argument", "outside the project"},
		{"[tool.uv.workspace]\nmembers = [\"../*\"]", "invalid_argument", "outside the project"},
		{"dependencies = [\"a\"]\n[tool.uv.sources]\na = { workspace = true }", "install_failed", "root of its workspace"},
		{`dependencies = ["x @ file:///workspace/outside"]`, "install_failed", "outside the project"},
		{`dependencies = ["--index-url=` + other.URL + `", "a"]`, "install_failed", "not a requirement"},
		{`dependencies = ["a; os_name == 'posix'\r--index-url=` + other.URL + `"]`, "install_failed", "not a requirement"},
		{`dependencies = ["x @ ` + other.URL + `/${HOME}/x-1.0-py3-none-any.whl"]`, "install_failed", "has a variable"},
	} {
		testbed.WriteFiles(server, "s", "bad", pythonApp(test.more))
		server.Refused("sandbox_install", testbed.ProjectArgs("s", "bad"), test.code, test.phrase)
	}
	if count := other.Requests.Load(); count > 0 {
		t.Errorf("the other host got %d requests", count)
	}
	wantOutput(t, server.Shell("s", "a"), "2.0")
}

func TestAListedHostSuppliesADependency(t *testing.T) {
	other := testbed.NewRegistry()
	t.Cleanup(other.Close)
	other.AddPython(testbed.Release{Name: "wheeled", Version: "1.0", Needs: []string{"c"}})
	other.AddPython(testbed.Release{Name: "source", Version: "1.0", Script: "pass"})
	_, base, _ := strings.Cut(strings.TrimSuffix(other.Env()[0], "/simple"), "=")
	bed, _ := pythonBed(t)
	server := bed.WithConfig(admitLoopback + fmt.Sprintf("hosts = [%q]\n", strings.TrimPrefix(base, "http://"))).Serve()
	pythonSession(server, "s", testbed.Files{
		"requirements.txt": fmt.Sprintf("%s/files/wheeled-1.0-py3-none-any.whl\nsource @ %[1]s/files/source-1.0.tar.gz\n", base),
	})
	wantResolved(t, server.InstallProject("s", "repo"), "source 1.0", "wheeled 1.0")
	server.Shell("s", "python3 -c 'import wheeled, source, c'")
}

// Public registries keep their files on a second host, which no setting names.
func TestTheRegistrysOwnFileHostIsReached(t *testing.T) {
	files := testbed.NewRegistry()
	t.Cleanup(files.Close)
	_, index, _ := strings.Cut(files.Env()[0], "=")
	bed, registry := pythonBed(t)
	for _, name := range []string{"six", "a"} {
		files.AddPython(testbed.Release{Name: name, Version: "3.0"})
	}
	registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		http.Redirect(w, request, strings.TrimSuffix(index, "/simple")+request.URL.Path, http.StatusFound)
		return true
	})
	server := bed.WithConfig(admitLoopback).Serve()
	pythonSession(server, "s", testbed.Files{"requirements.txt": "a\n"})
	wantResolved(t, server.InstallProject("s", "repo"), "a 3.0")
}

func TestPackageRulesCoverALockFile(t *testing.T) {
	bed, _ := pythonBed(t)
	pythonSession(bed.Serve(), "s", uvWorkspace)
	for _, denied := range []string{"c", "backend"} {
		server := bed.WithConfig(fmt.Sprintf("[packages]\ndeny = [%q]\n", denied)).Serve()
		server.Refused("sandbox_install", testbed.ProjectArgs("s", "repo"), "blocked", "the dependency "+denied, "packages.deny")
	}
	if layers := bed.Layers(); len(layers) > 0 {
		t.Errorf("the cache has %v", layers)
	}
}
