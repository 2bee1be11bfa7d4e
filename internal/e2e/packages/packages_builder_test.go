//go:build e2e

package packages

import (
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestPackagesThatFailChangeNothing(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	registry.AddPython(testbed.Release{Name: "broken", Version: "1.0", Script: "raise SystemExit('the build is broken')"})
	var reached atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer other.Close()
	server := bed.Serve()
	server.Create("s", "python", testbed.WithPackages("a"))
	server.Eval("s", "k = 1")

	var failed testbed.Installation
	reply := server.Refused("sandbox_install", testbed.InstallArgs("s", "b", "nosuch"), "install_failed", "nosuch was not found")
	if err := json.Unmarshal(reply.Structured, &failed); err != nil || failed.Success || len(failed.Errors) != 1 {
		t.Errorf("the result is %s", reply.Structured)
	}
	server.Refused("sandbox_install", testbed.InstallArgs("s", "broken"), "install_failed", "the build is broken")
	for phrase, misbehave := range map[string]http.HandlerFunc{
		"500": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) },
		"b-1.0": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "1000")
			_, _ = w.Write([]byte("PK"))
		},
		"has a private address": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, other.URL+r.URL.Path, http.StatusFound)
		},
	} {
		registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.HasPrefix(r.URL.Path, "/files/b-") {
				return false
			}
			misbehave(w, r)
			return true
		})
		server.Refused("sandbox_install", testbed.InstallArgs("s", "b"), "install_failed", phrase)
	}
	if reached.Load() {
		t.Error("the builder reached a server that is no registry")
	}
	stallDownloads(t, registry, "/simple/b/")
	bed.With(t, "CTRBOX_PACKAGES_TIMEOUT=2s").Serve().Refused("sandbox_install", testbed.InstallArgs("s", "b"), "install_failed", "packages.timeout")

	testbed.WantShown(t, server.Eval("s", "import a, importlib.util as u; k, u.find_spec('b')"), "(1, None)")
	if sets, held := cachedSets(bed), server.Act("get", "s").Packages; sets != "a" || len(held) != 1 || snapshotsAfterCollection(t, bed) != 1 {
		t.Errorf("the cache has %q, and the session %v", sets, held)
	}
}

func TestPackagesBuildInAHardenedPlaceWithoutCredentials(t *testing.T) {
	const password = "hunter2hunter2"
	bed, registry := testbed.NewWithRegistry(t)
	registry.RequireLogin("builder", password)
	bed = bed.With(t, registry.Env()...)
	// The script runs twice: with the proxy to tell its dependencies, and without to build.
	registry.AddPython(testbed.Release{Name: "nosy", Version: "1.0", Needs: []string{"a"}, Script: `
import glob, socket
seen = repr(os.environ) + "".join(open(f).read() for f in glob.glob("/ctrbox/host/*") if os.path.isfile(f))
status = open("/proc/self/status").read()
with open("/ctrbox/packages/report", "a") as report:
    print(os.getuid(), "CapEff:\t0000000000000000" in status, "Seccomp:\t2" in status, bool(os.statvfs("/").f_flag & os.ST_RDONLY),
        socket.if_nameindex(), os.listdir("/workspace"), "hunter2" * 2 in seen, os.path.exists("/ctrbox/host/proxy.sock"), file=report)
os.chmod("/ctrbox/packages/report", 0o6600)
os.path.exists("/ctrbox/packages/pipe") or os.mkfifo("/ctrbox/packages/pipe")`})
	server := bed.Serve()
	server.Create("s", "python")
	server.Eval("s", "open('secret', 'w').close()")
	server.Install("s", "nosy")
	const confined = "1000 True True True [(1, 'lo')] [] False "
	testbed.WantShown(t, server.Eval("s", "cd /ctrbox/packages; uniq report; stat -c %a report; ls; nosy", testbed.Args{"language": "bash"}),
		confined+"True\n"+confined+"False\n644\nbin\nlib\nreport\n1.0")

	refusal := server.Refused("sandbox_install", testbed.InstallArgs("s", "missing"), "install_failed").Text()
	texts := []string{refusal, server.Log(), bed.Must("cache", "list", "--json")}
	err := filepath.WalkDir(bed.Layers()[0].Folder, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		texts = append(texts, string(content))
		return err
	})
	if all := strings.Join(texts, ""); err != nil || strings.Contains(all, password) || strings.Contains(all, "BEGIN CERTIFICATE") {
		t.Errorf("the password or the CA bundle got out (%v)", err)
	}

	// Its code took part in resolving, so another request for the same versions does not get its layer.
	server.Create("other", "python", testbed.WithPackages("nosy==1.0"))
	if layers := bed.Layers(); len(layers) != 2 {
		t.Errorf("the layers are %+v", layers)
	}
}

func TestPackagesBuilderLimits(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t, "CTRBOX_PACKAGES_DISK=16MiB", "CTRBOX_PACKAGES_MEMORY=256MiB")
	registry.AddPython(testbed.Release{Name: "large", Version: "1.0", Script: "open('/tmp/filler', 'wb').write(b'x' * (32 << 20))"})
	registry.AddPython(testbed.Release{Name: "hungry", Version: "1.0", Script: "filler = b'x' * (512 << 20)"})
	server := bed.Serve()
	server.Create("s", "python")
	server.Refused("sandbox_install", testbed.InstallArgs("s", "large"), "install_failed", "packages.disk")
	server.Refused("sandbox_install", testbed.InstallArgs("s", "hungry"), "install_failed", "packages.memory")
}

func TestPackagesFromALoopbackRegistryInOtherLanguages(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	registry.RequireLogin("builder", "secret")
	server := bed.With(t, registry.Env()...).Serve()
	registry.AddNpm(testbed.Release{Name: "first", Version: "1.0.0"})
	registry.AddNpm(testbed.Release{Name: "scripted", Version: "1.0.0", Script: "ls /ctrbox/host | wc -l > built",
		Code: `exports.built = require("fs").readFileSync(__dirname + "/built", "utf8").trim();`})
	registry.AddGo(testbed.Release{Name: "example.test/mock", Version: "v1.2.0"})
	for _, language := range []string{"javascript", "typescript"} {
		server.Create(language, language, testbed.WithPackages("first"))
		server.Eval(language, "let k = 1")
	}
	registry.AddNpm(testbed.Release{Name: "first", Version: "1.1.0"})
	for _, language := range []string{"javascript", "typescript"} {
		server.Install(language, "scripted")
		testbed.WantShown(t, server.Eval(language, `import first from "first"; console.log(first.version, require("scripted").built, String(k))`), "1.0.0 0 1")
		server.Refused("sandbox_install", testbed.InstallArgs(language, "nosuch"), "install_failed", "404")
	}
	const program = "package main\nimport (\"fmt\"; \"example.test/mock\")\nfunc main() { fmt.Println(mock.Version) }"
	testbed.WantShown(t, server.Run("go", program, testbed.WithPackages("example.test/mock")), "v1.2.0")
	server.Refused("sandbox_execute", testbed.Args{"language": "go", "code": program, "packages": "example.test/nosuch"}, "install_failed", "404")
}
