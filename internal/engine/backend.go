package engine

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync"
	"time"

	"ctrbox/ctr"
	"ctrbox/images"
	"ctrbox/internal/api"
	"ctrbox/internal/egress"
	"ctrbox/internal/egress/gateway"
	"ctrbox/internal/engine/access"
	"ctrbox/internal/engine/provision"
	"ctrbox/internal/engine/room"
	"ctrbox/internal/engine/sweep"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/sandbox/cgroup"
	"ctrbox/internal/session"
	"ctrbox/internal/session/disk"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/host"
	"ctrbox/oci"
	"ctrbox/snapshots"
)

// backend holds the parts that need containerd.
type backend struct {
	dir       *state.Dir
	client    *ctr.Client
	images    *images.Store
	layers    *snapshots.Store
	sandboxes *sandbox.Factory
	provider  *provision.Provider
	granter   *access.Granter
	disks     *disk.Store
	sessions  *session.Manager
	sweeper   *sweep.Sweeper

	stop       context.CancelFunc
	background sync.WaitGroup
}

func connect(ctx context.Context, with shared) (*backend, error) {
	dir, _, err := with.folder.open()
	if err != nil {
		return nil, err
	}
	if err := cgroup.Group(dir.CgroupParent).LimitMemory(room.TotalMemory(with.config)); err != nil {
		return nil, err
	}
	b := &backend{dir: dir}
	b.client, err = ctr.Connect(ctx, ctr.Options{Address: with.config.Address, Namespace: with.config.Namespace, StateDir: dir.Path, RunDir: dir.Run})
	if err != nil {
		return nil, err
	}
	if err := b.assemble(with); err != nil {
		return nil, errors.Join(err, b.client.Close())
	}
	// This comes before any call, or a session whose record was lost would be answered with not_found. The sweep reports a failure.
	_ = b.sessions.Rescue(ctx)
	ctx, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	b.background.Go(func() { b.sweeper.Repeat(ctx, with.log) })
	if with.lifetime == api.Server {
		b.disks.KeepSpare(with.config.Pool.Disks, with.config.Pool.Idle.Std())
		b.background.Go(func() { b.provider.Warm(ctx) })
		// With one core, a reply would wait for Go's monitor thread to take that core back from a blocked read.
		if runtime.GOMAXPROCS(0) > 1 {
			host.CalmMonitor(os.Getpid())
		}
	}
	return b, nil
}

// assemble makes the parts, each from those before it.
func (b *backend) assemble(with shared) error {
	settings, records := with.config, session.NewStore(b.client, b.dir)
	assets, err := sandbox.Assets(b.dir)
	if err != nil {
		return err
	}
	if b.sandboxes, err = sandbox.NewFactory(b.client, b.dir, assets, with.events); err != nil {
		return err
	}
	b.images = images.New(b.client, b.dir, images.Options{
		Overrides: settings.Images.Use, Base: settings.Images.Base, Prebuilt: settings.Images.PrebuiltFrom(), Log: with.log,
	})
	p := settings.Packages
	private, _ := egress.ParsePrivate(p.PrivateAddresses) // config.Load has checked them.
	b.layers = snapshots.New(b.client, b.dir, snapshots.Options{
		Bin: assets, Kept: records.Layers, Log: with.log, Allow: p.Allow, Deny: p.Deny, Hosts: p.Hosts, Private: private,
		BudgetBytes: int64(p.CacheSize), Refresh: p.Refresh.Std(), Timeout: p.Timeout.Std(),
		Limits: oci.Limits{MemoryBytes: int64(p.Memory), CPUs: p.CPUs, Pids: p.Pids, WorkspaceBytes: int64(p.Disk)},
	})
	b.provider = provision.New(provision.Options{
		Settings: settings, Log: with.log, Events: with.events, Client: b.client, Dir: b.dir,
		Sandboxes: b.sandboxes, Images: b.images, Layers: b.layers, OnDemand: with.lifetime == api.OneCall,
	})
	b.granter = &access.Granter{
		Offers: with.offers, Dir: b.dir, ContainerdSocket: b.client.Address(), Gateways: gateway.NewKeeper(), Log: with.log,
		DefaultRegistries: b.provider.DefaultRegistries,
	}
	bounds := room.For(settings, api.RootOwner, nil)
	b.disks = disk.NewStore(b.dir, session.DiskScope(b.client), disk.Sizes{Usual: bounds.Usual.WorkspaceBytes, Ceiling: bounds.Ceiling.WorkspaceBytes})
	b.sessions, err = session.NewManager(session.Options{
		Store: records, Dir: b.dir, Sandboxes: b.sandboxes, Disks: b.disks, Provider: b.provider, Granter: b.granter,
		Events: with.events, Limits: settings.Limits, Keep: settings.KeepsExpiredFor(), Serving: with.lifetime == api.Server,
	})
	if err != nil {
		b.layers.Close()
		b.granter.Gateways.Close()
		return errors.Join(err, b.provider.Close(context.Background()), b.sandboxes.Close())
	}
	b.sweeper = &sweep.Sweeper{Dir: b.dir, Containerd: b.client.Containerd(), Sandboxes: b.sandboxes, Sessions: b.sessions, Layers: b.layers}
	return nil
}

// close leaves the client open. The parts close side by side, since clients allow a server about half a second to stop.
func (b *backend) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	b.stop()
	var errs [3]error
	var closing sync.WaitGroup
	closing.Go(func() { errs[0] = b.provider.Close(ctx) })
	closing.Go(b.layers.Close)
	b.background.Wait()
	closing.Go(b.granter.Gateways.Close)
	closing.Go(b.disks.Close)
	errs[1] = b.sessions.Close(ctx)
	closing.Wait()
	errs[2] = b.sandboxes.Close()
	return errors.Join(errs[:]...)
}
