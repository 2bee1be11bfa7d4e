// Package provision supplies sandboxes that are ready for a caller's code. It builds images and package layers
// when they are first needed, and keeps the pool of warm sandboxes.
package provision

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"

	"ctrbox/ctr"
	"ctrbox/images"
	"ctrbox/internal/async/jobs"
	"ctrbox/internal/config"
	"ctrbox/internal/engine/events"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/sandbox/cgroup"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/host"
	"ctrbox/pool"
	"ctrbox/snapshots"
)

// hostReserve is the memory that sandboxes leave to the host, unless a tenth of the host's memory is more.
const hostReserve = 384 << 20

// Options is what a Provider works with.
type Options struct {
	Settings  *config.Config
	Log       *zap.Logger
	Events    *events.Recorder
	Client    *ctr.Client
	Dir       *state.Dir
	Sandboxes *sandbox.Factory
	Images    *images.Store
	Layers    Layers
	// OnDemand makes no spare sandboxes, as suits a process that makes one call.
	OnDemand bool
}

// Layers is the part of snapshots.Store that a Provider uses.
type Layers interface {
	Ensure(ctx context.Context, request snapshots.Request, progress func(string)) (*snapshots.Hold, error)
	Open(ctx context.Context, key string) (*snapshots.Hold, error)
}

// Provider is safe for concurrent use.
type Provider struct {
	Options
	Pool *pool.Pool[*sandbox.Sandbox]

	// preparing builds images and opens their roots. templates holds its results, as *template, by the runtime's name.
	preparing *jobs.Group[*template]
	templates sync.Map
}

// New returns a Provider, which must be closed.
func New(options Options) *Provider {
	settings, all := options.Settings.Pool, cgroup.Group(options.Dir.CgroupParent)
	if !options.Settings.Reuses() {
		settings.MaxUses = 1
	}
	return &Provider{Options: options, preparing: jobs.NewGroup[*template](), Pool: pool.New[*sandbox.Sandbox](pool.Options{
		Max: settings.Max, Queue: options.Settings.Limits.Queue, MaxUses: settings.MaxUses, MaxAge: settings.MaxAge.Std(),
		IdleTime: settings.Idle.Std(), CheckEvery: settings.CheckEvery.Std(), OnDemand: options.OnDemand,
		FreeMemory: func() int64 { return min(host.AvailableMemory()-hostReserve/2, all.MemoryLeft()) },
		Saturated:  host.Saturated,
		Report:     func(err error) { options.Log.Info("pool", zap.Error(err), zap.NamedError("cause", errors.Unwrap(err))) },
	})}
}

// Close removes the pool's sandboxes, and lets go of the images.
func (p *Provider) Close(ctx context.Context) (err error) {
	p.preparing.Close()
	p.Pool.Close()
	for _, t := range p.templates.Range {
		err = errors.Join(err, t.(*template).Root.Close(ctx))
	}
	return err
}

// TotalMemory is what all sandboxes of the host may use together.
func TotalMemory(settings *config.Config) int64 {
	total := host.TotalMemory()
	return cmp.Or(int64(settings.Limits.TotalMemory), max(total-max(hostReserve, total/10), total/2))
}
