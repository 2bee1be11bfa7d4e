package sweep

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/errdefs"

	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox/sandboxtest"
	"ctrbox/internal/state"
)

const dead = "0123456789"

// fakeContainerd has a container and a lease for each name, made by the server that the name starts with.
type fakeContainerd struct {
	dir   *state.Dir
	names []string
	// released lists the leases that were deleted.
	released []string
}

func (c *fakeContainerd) labels(name string) map[string]string {
	return map[string]string{state.LabelState: c.dir.ID, state.LabelServer: state.ServerOf(name)}
}

func (c *fakeContainerd) ContainerService() containers.Store           { return fakeContainers{of: c} }
func (c *fakeContainerd) LeasesService() leases.Manager                { return fakeLeases{of: c} }
func (c *fakeContainerd) SnapshotService(string) snapshots.Snapshotter { return noSnapshots{} }

type fakeContainers struct {
	containers.Store
	of *fakeContainerd
}

func (f fakeContainers) List(context.Context, ...string) (all []containers.Container, _ error) {
	for _, name := range f.of.names {
		all = append(all, containers.Container{ID: name, Labels: f.of.labels(name)})
	}
	return all, nil
}

type fakeLeases struct {
	leases.Manager
	of *fakeContainerd
}

func (f fakeLeases) List(context.Context, ...string) (all []leases.Lease, _ error) {
	for _, name := range f.of.names {
		all = append(all, leases.Lease{ID: name, Labels: f.of.labels(name)})
	}
	return all, nil
}

func (f fakeLeases) Delete(_ context.Context, lease leases.Lease, _ ...leases.DeleteOpt) error {
	f.of.released = append(f.of.released, lease.ID)
	return errdefs.ErrNotFound // Another server was first, which is no failure.
}

type noSnapshots struct{ snapshots.Snapshotter }

func (noSnapshots) Walk(context.Context, snapshots.WalkFunc, ...string) error { return nil }

type noLayers struct{}

func (noLayers) Sweep(context.Context) error { return nil }

type fakeSessions struct {
	held map[string]bool
	err  error
}

func (s fakeSessions) Sweep(context.Context) (map[string]bool, error) { return s.held, s.err }

func TestOnlyWhatADeadServerLeftAndNoSessionHoldsIsRemoved(t *testing.T) {
	for _, c := range []struct {
		sessions fakeSessions
		left     int
	}{{fakeSessions{held: map[string]bool{dead + "-held": true}}, 2}, {fakeSessions{err: io.ErrClosedPipe}, 3}} {
		host := sandboxtest.New(t)
		daemon := &fakeContainerd{dir: host.Dir, names: []string{host.Dir.NewName(), dead + "-held", dead + "-orphan"}}
		for _, name := range daemon.names {
			host.Start(name, func(wire.Request) *wire.Reply { return nil })
		}
		err := (&Sweeper{Dir: host.Dir, Containerd: daemon, Sandboxes: host.Factory, Sessions: c.sessions, Layers: noLayers{}}).Once(t.Context())
		left := slices.DeleteFunc(slices.Clone(daemon.names), func(name string) bool { return !host.Exists(name) })
		if !errors.Is(err, c.sessions.err) || !slices.Equal(left, daemon.names[:c.left]) || !slices.Equal(daemon.released, daemon.names[1:]) {
			t.Errorf("the sandboxes %v are left, and the leases %v were deleted: %v", left, daemon.released, err)
		}
	}
}
