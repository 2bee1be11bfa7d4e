//go:build e2e

package packages

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/snapshots"

	"ctrbox/ctr"
	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/state"
)

// cachedSets lists each layer's specs, the most recently used first.
func cachedSets(bed *testbed.Bed) string {
	var sets []string
	for _, layer := range bed.Layers() {
		sets = append(sets, strings.Join(layer.Packages, "+"))
	}
	return strings.Join(sets, " ")
}

// snapshotsAfterCollection runs containerd's collector, and counts the bed's layers and builds that it still has.
func snapshotsAfterCollection(t *testing.T, bed *testbed.Bed) (count int) {
	t.Helper()
	ctx := t.Context()
	client, err := ctr.Connect(ctx, ctr.Options{Address: bed.Address, Namespace: testbed.Namespace})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	lease, err := client.Containerd().LeasesService().Create(ctx, leases.WithRandomID())
	if err == nil {
		err = client.Containerd().LeasesService().Delete(ctx, lease, leases.SynchronousDelete)
	}
	if err == nil {
		err = client.Containerd().SnapshotService(ctr.Snapshotter).Walk(ctx, func(_ context.Context, info snapshots.Info) error {
			if info.Labels[state.LabelState] == bed.ID() {
				count++
			}
			return nil
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return count
}

// stallDownloads holds up requests for paths with a suffix. arrived closes at the first, and proceed lets them go on.
func stallDownloads(t *testing.T, registry *testbed.Registry, suffix string) (arrived <-chan struct{}, proceed func()) {
	first, open := make(chan struct{}), make(chan struct{})
	note := sync.OnceFunc(func() { close(first) })
	registry.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		if strings.HasSuffix(request.URL.Path, suffix) {
			note()
			<-open
		}
		return false
	})
	proceed = sync.OnceFunc(func() { close(open) })
	t.Cleanup(proceed)
	return first, proceed
}

func awaitRequest(t *testing.T, arrived <-chan struct{}) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	select {
	case <-arrived:
	case <-ctx.Done():
		t.Fatal("the registry was never asked")
	}
}

func TestPackagesAreBuiltOnce(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	arrived, proceed := stallDownloads(t, registry, "/simple/a/")
	servers := []*testbed.Server{bed.Serve(), bed.Serve()}
	var calls []*mcpclient.Pending
	for i, specs := range [][]string{{"a", "b"}, {"b", "a"}, {"A", "b", "b"}, {"a==1.0", "b"}, {"a", "B"}, {"a", "b"}} {
		calls = append(calls, servers[i%2].Begin("sandbox_execute", testbed.Args{
			"language": "python", "code": "import a, b, os; os.stat(a.__file__).st_ino", "packages": specs,
		}))
	}
	awaitRequest(t, arrived)
	proceed()
	first := servers[0].Finish(calls[0]).Execution()
	for _, call := range calls[1:] {
		testbed.WantShown(t, servers[0].Finish(call).Execution(), first.Result)
	}
	// There are two distinct requests, and one build, which looks each package up twice.
	if asked := registry.Requests("/simple/a/"); len(bed.Layers()) != 1 || snapshotsAfterCollection(t, bed) != 1 || asked > 4 {
		t.Errorf("the registry was asked %d times, for the layers %q", asked, cachedSets(bed))
	}
}

func TestPackagesOutliveTheirCall(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	arrived, proceed := stallDownloads(t, registry, "/simple/a/")
	server := bed.Serve()
	server.Create("s", "python", testbed.Args{"ttl": 10})
	call := server.Send("tools/call", map[string]any{
		"name": "sandbox_install", "arguments": testbed.InstallArgs("s", "a"), "_meta": map[string]any{"progressToken": "p"},
	})
	awaitRequest(t, arrived)
	server.Act("get", "s")
	// Installers give up on a silent registry sooner, and then ask again.
	testbed.Contains(t, server.Finish(call).Text(), "busy: still installing (Resolving a)")
	var progress struct{ Message string }
	if err := json.Unmarshal((<-server.Other).Params, &progress); err != nil || progress.Message == "" {
		t.Errorf("no progress was sent: %v", err)
	}
	proceed()
	server.Install("s", "a")
	testbed.WantShown(t, server.Eval("s", "import a; a.__version__"), "'1.0'")
}

func TestPackagesOfAKilledBuildLeaveNothing(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	arrived, proceed := stallDownloads(t, registry, ".whl")
	server := bed.Serve()
	server.Begin("sandbox_execute", testbed.Args{"language": "python", "code": "1", "packages": "a"})
	awaitRequest(t, arrived)
	server.Kill()
	proceed()
	if sets := cachedSets(bed); sets != "" {
		t.Errorf("the cache has %q", sets)
	}
	scratch := state.Names(filepath.Join(bed.StateDir, "run", "scratch"))
	if left := snapshotsAfterCollection(t, bed); left != 0 || len(scratch) != 0 || len(bed.Cgroup().Children()) != 0 {
		t.Errorf("left: %d snapshots, the folders %v and the cgroups %v", left, scratch, bed.Cgroup().Children())
	}
	testbed.WantShown(t, bed.Serve().Run("python", "import a; a.__version__", testbed.WithPackages("a")), "'1.0'")
}

func TestPackagesUnpinnedAge(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	const version = "import a; a.__version__"
	patient, hasty := bed.Serve(), bed.With(t, "CTRBOX_PACKAGES_REFRESH=1ms").Serve()
	testbed.WantShown(t, patient.Run("python", version, testbed.WithPackages("a")), "'1.0'")
	testbed.WantShown(t, hasty.Run("python", version, testbed.WithPackages("a==1.0")), "'1.0'")
	registry.AddPython(testbed.Release{Name: "a", Version: "2.0"})

	asked := registry.Requests("")
	testbed.WantShown(t, patient.Run("python", version, testbed.WithPackages("a")), "'1.0'")
	testbed.WantShown(t, hasty.Run("python", version, testbed.WithPackages("a==1.0")), "'1.0'")
	if registry.Requests("") != asked {
		t.Error("a fresh or a pinned request asked the registry")
	}
	testbed.WantShown(t, hasty.Run("python", version, testbed.WithPackages("a")), "'2.0'")
	registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusForbidden)
		return true
	})
	testbed.WantShown(t, hasty.Run("python", version, testbed.WithPackages("a")), "'2.0'")
}

func TestPackagesEviction(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	registry.AddPython(testbed.Release{Name: "d", Version: "1.0"})
	server := bed.Serve()
	server.Create("s", "python", testbed.WithPackages("a"))
	for _, spec := range []string{"b", "c", "d", "b"} {
		server.Run("python", "1", testbed.WithPackages(spec))
	}
	if kept := snapshotsAfterCollection(t, bed); kept != 4 {
		t.Errorf("containerd's collector left %d layers", kept)
	}
	testbed.Contains(t, bed.Must("cache"), "PACKAGES", "uv")
	running := server.Begin("sandbox_execute", testbed.Args{"language": "python", "code": "import time; time.sleep(600)", "timeout": 600_000, "packages": "b"})
	testbed.Eventually(t, "the call has its layer", func() bool {
		return strings.Count(server.Do("sandbox_security", testbed.Args{"action": "events", "count": 100}, nil).Text(), "EXECUTE_START") == 5
	})
	folder := bed.Layers()[1].Folder
	if _, err := os.Stat(folder); err != nil {
		t.Fatal(err)
	}
	for _, step := range [][2]string{
		{"prune", "b d c a"}, {"prune --older-than 1d", "b d c a"}, {"prune --keep 3", "b d a"}, {"prune --max-size 1", "b a"}, {"clear", "b a"},
	} {
		if bed.Must(strings.Fields("cache " + step[0])...); cachedSets(bed) != step[1] {
			t.Errorf("cache %s left %q, not %q", step[0], cachedSets(bed), step[1])
		}
	}
	if _, err := os.Stat(folder); err == nil {
		t.Error("an evicted layer's files remain")
	}
	if output := bed.Run(nil, "cache", "prune", "--max-size", "lots"); output.ExitCode == 0 || !strings.Contains(output.Stderr, "--max-size") {
		t.Errorf("a bad size gave %+v", output)
	}
	_ = running.Cancel()
	testbed.WantShown(t, server.Eval("s", "import a; a.__version__"), "'1.0'")
	server.Act("destroy", "s")
	server.Stop()
	if bed.Must("cache", "prune", "--older-than", "1ms"); cachedSets(bed) != "" || snapshotsAfterCollection(t, bed) != 0 {
		t.Errorf("%q is left", cachedSets(bed))
	}
}
