//go:build e2e

package images

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/errdefs"

	"ctrbox/ctr"
	"ctrbox/internal/api/fault"
)

func TestBuildOnceAndShareLayers(t *testing.T) {
	s := sharedStore(t)
	first := recipe("first", "echo a >/share", "echo $COLOUR >/colour")
	first.Recipe.Env = []string{"COLOUR=red"}
	_, err := s.Find(t.Context(), first)
	wantFault(t, err, fault.NotFound, "ctrbox images build first")

	image, steps := ensure(t, s, first)
	wantList(t, "steps", steps, "echo a >/share", "echo $COLOUR >/colour")
	wantList(t, "variables", image.Env, defaultPath, "LANG=C.UTF-8", "COLOUR=red")
	if colour := readFile(t, mountImage(t, s, image), "colour"); colour != "red" || image.Version != "first 1.0" {
		t.Errorf("colour %q, version %q", colour, image.Version)
	}
	again, steps := ensure(t, s, first)
	if len(steps) > 0 || again.Digest != image.Digest {
		t.Errorf("built again: %q", steps)
	}

	second := recipe("second", "echo a >/share", "touch /other")
	second.Recipe.Env = first.Recipe.Env
	other, steps := ensure(t, s, second)
	wantList(t, "steps of a recipe that begins alike", steps, "touch /other")
	_, a := documentOf(t, s, image)
	_, b := documentOf(t, s, other)
	if a.layers(3).snapshot() != b.layers(3).snapshot() || a.snapshot() == b.snapshot() {
		t.Errorf("want three shared layers and one apart: %v, %v", a.config.RootFS, b.config.RootFS)
	}
	wantNothingTransient(t, s)
}

func TestChangedRecipeRebuildsAndOldImagesGo(t *testing.T) {
	s := sharedStore(t)
	version := func(n string) []string { return []string{"touch /kept", "echo " + n + " >/version"} }
	one, _ := ensure(t, s, recipe("changing", version("1")...))
	two, steps := ensure(t, s, recipe("changing", version("2")...))
	wantList(t, "steps", steps, "echo 2 >/version")
	if _, steps := ensure(t, s, recipe("changing", version("1")...)); len(steps) > 0 {
		t.Errorf("the version before was lost: %q", steps)
	}

	three, _ := ensure(t, s, recipe("changing", version("3")...))
	if got := readFile(t, mountImage(t, s, three), "version"); got != "3" {
		t.Errorf("version %q", got)
	}
	collect(t, s)
	snapshotter := s.client.Containerd().SnapshotService(ctr.Snapshotter)
	if _, err := snapshotter.Stat(t.Context(), one.Snapshot); !errdefs.IsNotFound(err) {
		t.Errorf("the oldest image's snapshot: %v, want it collected", err)
	}
	_, err := snapshotter.Stat(t.Context(), two.Snapshot)
	check(t, err)

	check(t, s.Remove(t.Context(), recipe("changing")))
	_, err = s.Find(t.Context(), recipe("changing", version("3")...))
	wantFault(t, err, fault.NotFound)
}

func TestFailedStepIsExplainedAndLeavesNothing(t *testing.T) {
	s := sharedStore(t)
	broken := recipe("broken", "touch /fine", "echo cannot reach http://user:secret@127.0.0.1/x >&2; exit 7")
	broken.Recipe.Steps[1].Title = "Doomed"
	_, err := s.Ensure(t.Context(), broken, nil)
	wantFault(t, err, fault.Unavailable, `"Doomed"`, "exit code 7", "cannot reach http://127.0.0.1/x", "ctrbox images build broken")
	_, err = s.Find(t.Context(), broken)
	wantFault(t, err, fault.NotFound)
	wantNothingTransient(t, s)

	_, steps := ensure(t, s, recipe("broken", "touch /fine", "touch /mended"))
	wantList(t, "steps", steps, "touch /mended")
}

func TestCancelledBuildLeavesNothing(t *testing.T) {
	s, g := sharedStore(t), newGate(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		<-g.arrived
		cancel()
	}()
	if _, err := s.Ensure(ctx, recipe("cancelled", g.script("slow")), nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantNothingTransient(t, s)
}

func TestKilledBuildResumes(t *testing.T) {
	s, g := sharedStore(t), newGate(t)
	scripts := []string{"touch /before-the-kill", "touch /half; " + g.script("slow")}
	child, exited := startChild(t, s, "killed", scripts...)
	select {
	case <-g.arrived:
	case err := <-exited:
		t.Fatalf("the builder ended early: %v", err)
	}
	check(t, child.Process.Kill())
	<-exited
	_, err := s.Find(t.Context(), recipe("killed", scripts...))
	wantFault(t, err, fault.NotFound)

	sweep(t, s)
	g.open()
	image, steps := ensure(t, s, recipe("killed", scripts...))
	wantList(t, "steps", steps, scripts[1])
	root := mountImage(t, s, image)
	if readFile(t, root, "before-the-kill")+readFile(t, root, "slow") != "done" {
		t.Error("the image lacks a step's work")
	}
}

func TestKilledBootstrapEndsWithItsBuilder(t *testing.T) {
	asked, hungUp := make(chan struct{}), make(chan struct{})
	var first sync.Once
	stalling := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		first.Do(func() {
			close(asked)
			<-request.Context().Done()
			close(hungUp)
		})
	}))
	defer stalling.Close()
	t.Setenv("CTRBOX_DEBIAN_MIRROR", stalling.URL)
	s := emptyStore(t, Options{Base: Bootstrap})
	child, exited := startChild(t, s, "plain")
	select {
	case <-asked:
	case err := <-exited:
		t.Fatalf("the builder ended early: %v", err)
	}
	check(t, child.Process.Kill())
	<-exited
	select {
	case <-hungUp:
	case <-time.After(20 * time.Second): // apt itself would wait longer.
		stalling.CloseClientConnections()
		t.Error("mmdebstrap outlived its builder")
	}
	sweep(t, s)
}

func TestBuildersDoTheWorkOnce(t *testing.T) {
	s, g := sharedStore(t), newGate(t)
	script := g.script("work")
	_, exited := startChild(t, s, "contested", script)
	select {
	case <-g.arrived:
	case err := <-exited:
		t.Fatalf("the builder ended early: %v", err)
	}

	// One more builder wants the same image, and one only its step.
	waiting := make(chan string, 16)
	var builders sync.WaitGroup
	for _, name := range []string{"contested", "neighbour"} {
		builders.Go(func() {
			if _, err := s.Ensure(t.Context(), recipe(name, script), func(step string) { waiting <- step }); err != nil {
				waiting <- err.Error()
				t.Error(err)
			}
		})
	}
	for range 2 {
		if step := <-waiting; !strings.HasPrefix(step, "Waiting for another build") {
			t.Errorf("progress %q", step)
		}
	}
	g.open()
	builders.Wait()
	check(t, <-exited)
	if len(g.arrived) > 0 {
		t.Errorf("the step ran %d more times", len(g.arrived))
	}
}

// A child is this test binary, building one image in a process of its own.
const childStateVariable = "IMAGES_TEST_CHILD_STATE"

func buildAsChild() error {
	s, err := connect(os.Getenv(childStateVariable), os.Args[1], Options{Base: Bootstrap})
	if err != nil {
		return err
	}
	_, err = s.Ensure(context.Background(), recipe(os.Args[2], os.Args[3:]...), nil)
	return errors.Join(err, s.dir.Close())
}

func startChild(t *testing.T, s *Store, name string, scripts ...string) (*exec.Cmd, <-chan error) {
	t.Helper()
	child := exec.CommandContext(t.Context(), os.Args[0], append([]string{s.client.Namespace(), name}, scripts...)...)
	child.Env, child.Stderr = append(os.Environ(), childStateVariable+"="+stateFolder), os.Stderr
	check(t, child.Start())
	exited := make(chan error, 1)
	go func() { exited <- child.Wait() }()
	return child, exited
}

// sweep removes the containers and leases of a killed builder, and all that only they kept.
func sweep(t *testing.T, s *Store) {
	t.Helper()
	containers, err := s.client.Containerd().ContainerService().List(t.Context(), `labels."ctrbox.server"`)
	check(t, err)
	for _, container := range containers {
		check(t, s.client.Remove(t.Context(), container.ID))
	}
	check(t, s.dir.SweepScratch())
	held, err := s.client.Containerd().LeasesService().List(t.Context(), `labels."ctrbox.server"`)
	check(t, err)
	for _, lease := range held {
		check(t, s.client.Containerd().LeasesService().Delete(t.Context(), lease))
	}
	collect(t, s)
	wantNothingTransient(t, s)
}

// collect runs containerd's garbage collector to its end.
func collect(t *testing.T, s *Store) {
	t.Helper()
	service := s.client.Containerd().LeasesService()
	lease, err := service.Create(t.Context(), leases.WithRandomID())
	check(t, err)
	check(t, service.Delete(t.Context(), lease, leases.SynchronousDelete))
}

func wantNothingTransient(t *testing.T, s *Store) {
	t.Helper()
	client := s.client.Containerd()
	containers, err := client.ContainerService().List(t.Context())
	check(t, err)
	held, err := client.LeasesService().List(t.Context(), `labels."ctrbox.server"`)
	check(t, err)
	if len(containers)+len(held) > 0 {
		t.Errorf("%d containers and %d leases remain", len(containers), len(held))
	}
	check(t, client.SnapshotService(ctr.Snapshotter).Walk(t.Context(), func(_ context.Context, info snapshots.Info) error {
		if info.Kind == snapshots.KindActive {
			t.Errorf("the active snapshot %s remains", info.Name)
		}
		return nil
	}))
	roots, err := fs.Glob(os.DirFS(filepath.Join(s.dir.Run, "scratch")), "*/call")
	check(t, err)
	wantList(t, "builders' folders", roots)
}
