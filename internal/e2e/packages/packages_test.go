//go:build e2e

package packages

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestPackagesInALiveSession(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	registry.AddPython(testbed.Release{Name: "six", Version: "1.16.0"})
	server := bed.Serve()
	server.Create("s", "python")
	testbed.Contains(t, strings.Join(server.Eval("s", "k=1; import six").Notes, " "), `sandbox_install with {"session": "s", "packages": ["six"]}`)
	testbed.Contains(t, strings.Join(server.Run("python", "import six").Notes, " "), `"packages": ["six"]`)

	got := server.Install("s", "six==1.16.0")
	if !got.Success || got.Cached || got.StateLost || got.Resolved["six"] != "1.16.0" || !slices.Equal(got.InstalledPackages, []string{"six==1.16.0"}) {
		t.Errorf("the install gave %+v", got)
	}
	testbed.WantShown(t, server.Eval("s", "import six; six.__version__, k"), "('1.16.0', 1)")
	testbed.WantShown(t, server.Eval("s", "six; ls -A", testbed.Args{"language": "bash"}), "1.16.0")
	if got := server.Act("get", "s").Packages; !slices.Equal(got, []string{"six==1.16.0"}) {
		t.Errorf("the session lists %v", got)
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	testbed.WantShown(t, server.Eval("s", fmt.Sprintf(`import errno, os, socket
print(socket.if_nameindex(), os.listdir("/ctrbox/host"), socket.socket().connect_ex(("127.0.0.1", %d)) == errno.ECONNREFUSED)`,
		listener.Addr().(*net.TCPAddr).Port)), "[(1, 'lo')] [] True")

	for code, more := range map[string]testbed.Args{"%pip install tabulate": {}, "pip install tabulate": {"language": "bash"}} {
		ran := server.Eval("s", code, more)
		if ran.ExitCode == 0 || ran.TimedOut {
			t.Errorf("%s gave %s", code, ran.Text())
		}
		testbed.Contains(t, strings.Join(ran.Notes, " "), "sandbox_install", `"packages": ["tabulate"]`)
	}

	// From here on there is no registry.
	registry.Close()
	server.Kill()
	server = bed.Serve()
	server.Create("new", "python")
	if !server.Install("new", "SIX == 1.16.0", "six==1.16.0").Cached || !server.Install("new", "six").Cached {
		t.Error("a repeat was not cached")
	}
	server.Create("made", "python", testbed.WithPackages("six==1.16.0"))
	for _, name := range []string{"s", "new", "made"} {
		testbed.WantShown(t, server.Eval(name, "import six; six.__version__"), "'1.16.0'")
	}
	if got := bed.Must("run", "--with", "six==1.16.0", "-l", "python", "-c", "import six; six.main()"); got != "1.16.0\n" {
		t.Errorf("run --with printed %q", got)
	}
	var inspected struct {
		Cache struct {
			TotalLayers     int
			HitRate, SizeMB float64
			TopPackages     []string
		}
	}
	server.Do("sandbox_inspect", testbed.Args{"target": "cache"}, &inspected)
	if c := inspected.Cache; c.TotalLayers != 1 || c.HitRate != 75 || c.SizeMB == 0 || !slices.Equal(c.TopPackages, []string{"six==1.16.0"}) {
		t.Errorf("the cache is %+v", c)
	}
	testbed.Contains(t, server.Do("sandbox_security", testbed.Args{"action": "events", "count": 100}, nil).Text(), `"PACKAGE_INSTALL"`, `"cached":true`)
}

func TestPackagesInOneShotsComeFromThePoolAndLeaveNothing(t *testing.T) {
	bed, _ := testbed.NewWithRegistry(t, "CTRBOX_POOL_MAX=1")
	server := bed.Serve()
	const look = "import importlib.util as u; [n for n in 'ab' if u.find_spec(n)]"
	testbed.WantShown(t, server.Run("python", look, testbed.WithPackages("a")), "['a']")
	testbed.WantShown(t, server.Run("python", look, testbed.WithPackages("b")), "['b']")
	testbed.WantShown(t, server.Run("python", look), "[]")
	testbed.WantShown(t, server.Run("python", look, testbed.WithPackages("a")), "['a']")
	var stats struct {
		Stats struct{ EventsByType map[string]int }
	}
	server.Do("sandbox_security", testbed.Args{"action": "stats"}, &stats)
	if made := stats.Stats.EventsByType["CONTAINER_CREATE"]; made != 1 {
		t.Errorf("%d sandboxes were made, not 1", made)
	}
}

func TestPackagesStayConsistent(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	registry.AddPython(testbed.Release{Name: "top", Version: "1.0", Needs: []string{"a", "b"}})
	registry.AddPython(testbed.Release{Name: "picky", Version: "1.0", Needs: []string{"a>=2"}})
	server := bed.Serve()
	server.Create("s", "python", testbed.WithPackages("top"))
	testbed.WantShown(t, server.Eval("s", "import a; a.__version__"), "'1.0'")
	registry.AddPython(testbed.Release{Name: "a", Version: "2.0"})
	registry.AddPython(testbed.Release{Name: "b", Version: "2.0"})

	if got := server.Install("s", "picky").Resolved; got["a"] != "2.0" || got["b"] != "1.0" || got["top"] != "1.0" {
		t.Errorf("only a had to change, but the set is %v", got)
	}
	testbed.Contains(t, strings.Join(server.Eval("s", "import picky").Notes, " "), "stale: a")
	server.Refused("sandbox_install", testbed.InstallArgs("s", "a==1.0"), "install_failed", "picky", "a>=2")
	server.Act("reset", "s")
	testbed.WantShown(t, server.Eval("s", "import a, top; a.__version__"), "'2.0'")
	testbed.WantShown(t, server.Eval("s", "import c; c.__version__", testbed.WithPackages("c")), "'1.0'")
}

func TestPackagesFortyInARow(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t, "CTRBOX_PACKAGES_CACHE_SIZE=1")
	server := bed.Serve()
	server.Create("s", "python")
	server.Eval("s", "k = 1")
	for i := range 40 {
		name := fmt.Sprint("p", i)
		registry.AddPython(testbed.Release{Name: name, Version: "1.0"})
		if got := server.Install("s", name); len(got.Resolved) != i+1 {
			t.Fatalf("install %d gave %+v", i, got)
		}
	}
	testbed.WantShown(t, server.Eval("s",
		`len([__import__(f"p{i}") for i in range(40)]), k, open("/proc/self/mounts").read().count("/ctrbox/packages")`), "(40, 1, 2)")
	// The last install found the layer before it still in use.
	if layers := bed.Layers(); len(layers) != 2 {
		t.Errorf("%d layers are left under a budget of one byte", len(layers))
	}
}

func TestPackagesSurviveAReboot(t *testing.T) {
	_, registry := testbed.NewWithRegistry(t)
	bed := testbed.Private(t, []string{"python"}, registry.Env()...)
	server := bed.Serve()
	server.Create("s", "python", testbed.WithPackages("a"))
	server.Create("lost", "python", testbed.WithPackages("b"))
	server.Run("python", "1", testbed.WithPackages("c"))
	lost := bed.Layers()[1]
	server.Kill()
	bed.Reboot()
	if err := os.Remove(filepath.Join(bed.StateDir, "layers", testbed.Namespace, lost.Key+".json")); err != nil {
		t.Fatal(err)
	}

	asked := registry.Requests("")
	server = bed.Serve()
	ran := server.Eval("s", "import a; a.__version__")
	testbed.WantShown(t, ran, "'1.0'")
	testbed.WantShown(t, server.Run("python", "import c; c.__version__", testbed.WithPackages("c")), "'1.0'")
	if !ran.StateLost || registry.Requests("") != asked {
		t.Error("the restart was not reported, or asked the registry")
	}
	// A session whose layer has lost its record still starts, and an install mends it.
	testbed.Contains(t, strings.Join(server.Eval("lost", "import b").Notes, " "), "sandbox_install")
	testbed.WantShown(t, server.Eval("lost", "import b; b.__version__", testbed.WithPackages("b")), "'1.0'")
}

func TestPackagesRefuseBadInput(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t, "CTRBOX_LIMITS_PACKAGES=2")
	server := bed.Serve()
	for _, language := range []string{"python", "javascript", "typescript", "go", "rust", "bash"} {
		for _, spec := range []string{"--help", "https://example.test/a.tgz", "../a", "/etc", "a;b", ""} {
			server.Refused("sandbox_execute", testbed.Args{"language": language, "code": "1", "packages": []string{spec}}, "invalid_argument")
		}
	}
	server.Refused("sandbox_install", testbed.InstallArgs("s", "a"), "not_found")
	server.Create("s", "python")
	server.Refused("sandbox_install", testbed.Args{"session": "s", "packages": []string{}}, "invalid_argument", "packages")
	server.Refused("sandbox_install", testbed.InstallArgs("s", "a", "b", "c"), "too_large", "limits.packages")
	server.Refused("sandbox_install", testbed.InstallArgs("s", "a==1", "a==2"), "invalid_argument", "once")
	server.Refused("sandbox_install", testbed.Args{"session": "s", "packages": "a", "manager": "gem"}, "invalid_argument", "cargo", "apt")
	server.Eval("s", "import time; time.sleep(600)", testbed.Args{"wait": 1, "timeout": 600_000})
	server.Refused("sandbox_install", testbed.InstallArgs("s", "a"), "busy", "running")
	server.Act("pause", "s")
	server.Refused("sandbox_install", testbed.InstallArgs("s", "a"), "paused")
	if asked := registry.Requests(""); asked != 0 {
		t.Errorf("the registry got %d requests", asked)
	}
}

func TestPackageRules(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	registry.AddPython(testbed.Release{Name: "top", Version: "1.0", Needs: []string{"a"}})
	run := func(spec string) testbed.Args {
		return testbed.Args{"language": "python", "code": "1", "packages": []string{spec}}
	}
	denying := bed.With(t, "CTRBOX_PACKAGES_DENY=A").Serve()
	denying.Refused("sandbox_execute", run("a==1.0"), "blocked", "packages.deny")
	denying.Refused("sandbox_execute", run("top"), "blocked", "the dependency a", "packages.deny")
	testbed.Contains(t, denying.Do("sandbox_security", testbed.Args{"action": "violations"}, nil).Text(), "PACKAGE_INSTALL_BLOCKED")
	if layers := bed.Layers(); len(layers) != 0 {
		t.Errorf("a refused set left %+v", layers)
	}
	testbed.WantShown(t, bed.With(t, "CTRBOX_PACKAGES_ALLOW=t*,a").Serve().Execute(run("top")), "1")
	bed.With(t, "CTRBOX_PACKAGES_ALLOW=top").Serve().Refused("sandbox_execute", run("top"), "blocked", "the dependency a", "packages.allow")
}
