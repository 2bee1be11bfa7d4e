package engine

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync"
	"time"

	"go.uber.org/zap"

	"ctrbox/ctr"
	"ctrbox/images"
	"ctrbox/internal/api"
	"ctrbox/internal/async/jobs"
	"ctrbox/internal/audit"
	"ctrbox/internal/egress/gateway"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/sandbox/cgroup"
	"ctrbox/internal/session"
	"ctrbox/internal/session/disk"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/host"
	"ctrbox/pool"
	"ctrbox/snapshots"
)

// hostReserve is the memory that sandboxes leave to the host, unless a tenth of it is more.
const hostReserve = 384 << 20

// backend is all that rests on containerd.
type backend struct {
	*Engine
	dir       *state.Dir
	client    *ctr.Client
	images    *images.Store
	sandboxes *sandbox.Factory
	pool      *pool.Pool[*sandbox.Sandbox]
	disks     *disk.Store
	sessions  *session.Manager
	gateways  *gateway.Keeper
	layers    *snapshots.Store

	// preparing builds images and opens their roots. templates holds its results, as *template, by key.
	preparing *jobs.Group[*template]
	templates sync.Map

	stop       context.CancelFunc
	background sync.WaitGroup
}

func (e *Engine) backend(ctx context.Context) (*backend, error) {
	if b := e.connected.Load(); b != nil {
		return b, nil
	}
	return share(ctx, e.connecting, "", "starting containerd", func(ctx context.Context, _ func(string)) (*backend, error) {
		if b := e.connected.Load(); b != nil {
			return b, nil
		}
		return e.connect(ctx)
	})
}

func (e *Engine) connect(ctx context.Context) (*backend, error) {
	l, err := e.openLocal()
	if err != nil {
		return nil, err
	}
	b := &backend{Engine: e, dir: l.dir}
	if err := b.cgroup().LimitMemory(b.totalMemory()); err != nil {
		return nil, err
	}
	b.client, err = ctr.Connect(ctx, ctr.Options{Address: e.config.Address, Namespace: e.config.Namespace, StateDir: l.dir.Path, RunDir: l.dir.Run})
	if err != nil {
		return nil, err
	}
	if err := b.assemble(); err != nil {
		return nil, errors.Join(err, b.client.Close())
	}
	ctx, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	b.background.Go(func() { b.keepSweeping(ctx) })
	if e.lifetime == api.Server {
		b.background.Go(func() { b.warm(ctx) })
		// With one core, a reply would wait for the monitor to take that from a blocked read.
		if runtime.GOMAXPROCS(0) > 1 {
			host.CalmMonitor(os.Getpid())
		}
	}
	e.connected.Store(b)
	return b, nil
}

func (b *backend) assemble() (err error) {
	b.sandboxes, err = sandbox.NewFactory(b.client, b.dir, sandbox.Events{Started: b.sandboxStarted, Removed: b.sandboxRemoved, Violation: b.violation})
	if err != nil {
		return err
	}
	scope := b.client.Address()
	if b.client.IsPrivate() {
		scope = ctr.Private
	}
	b.disks = disk.NewStore(b.dir, b.client.Namespace()+"-"+state.Digest(4, scope), b.config.SandboxLimits().WorkspaceBytes)
	b.sessions, err = session.NewManager(session.Options{
		Client: b.client, Dir: b.dir, Sandboxes: b.sandboxes, Disks: b.disks, Limit: b.config.Limits.Sessions, Boot: b.bootSession,
		Furnish: b.furnishSession, Review: b.reviewSession,
		Expired: func(record *session.Record) {
			b.record(subjectOf(record).event(audit.SessionDestroy, details{"name": record.Name, "reason": "expired"}))
		},
	})
	if err != nil {
		return errors.Join(err, b.sandboxes.Close())
	}
	b.images = images.New(b.client, b.dir, images.Options{Overrides: b.config.Images.Use, Base: b.config.Images.Base, Log: b.log})
	b.layers = b.openLayers()
	b.gateways = gateway.NewKeeper()
	b.preparing = jobs.NewGroup[*template]()

	settings := b.config.Pool
	if !b.config.Reuses() {
		settings.MaxUses = 1
	}
	b.pool = pool.New[*sandbox.Sandbox](pool.Options{
		Max: settings.Max, Queue: b.config.Limits.Queue, MaxUses: settings.MaxUses, MaxAge: settings.MaxAge.Std(),
		IdleTime: settings.Idle.Std(), CheckEvery: settings.CheckEvery.Std(), OnDemand: b.lifetime == api.OneCall,
		FreeMemory: func() int64 { return min(host.AvailableMemory()-hostReserve/2, b.cgroup().MemoryLeft()) },
		Saturated:  host.Saturated,
		Report:     func(err error) { b.log.Info("pool", zap.Error(err), zap.NamedError("cause", errors.Unwrap(err))) },
	})
	return nil
}

func (b *backend) cgroup() cgroup.Group { return cgroup.Group(b.dir.CgroupParent) }

func (b *backend) totalMemory() int64 {
	if b.config.Limits.TotalMemory > 0 {
		return int64(b.config.Limits.TotalMemory)
	}
	total := host.TotalMemory()
	return max(total-max(hostReserve, total/10), total/2)
}

// close leaves the client open.
func (b *backend) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	b.stop()
	b.preparing.Close()
	// Clients allow a server about half a second to stop.
	var errs [4]error
	var closing sync.WaitGroup
	closing.Go(b.pool.Close)
	closing.Go(b.layers.Close)
	closing.Go(func() {
		b.background.Wait()
		closing.Go(b.gateways.Close)
		closing.Go(func() { errs[0] = b.disks.Close() })
		errs[1] = b.sessions.Close(ctx)
	})
	closing.Wait()
	b.templates.Range(func(_, value any) bool {
		errs[2] = errors.Join(errs[2], value.(*template).Root.Close(ctx))
		return true
	})
	errs[3] = b.sandboxes.Close()
	return errors.Join(errs[:]...)
}
