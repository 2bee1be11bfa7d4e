// Package provision supplies sandboxes that are ready for a caller's code. It builds images and package layers
// when they are first needed, and keeps the pool of warm sandboxes.
package provision

import (
	"context"
	"errors"
	"path/filepath"
	"sync"

	"go.uber.org/zap"

	"ctrbox/ctr"
	"ctrbox/images"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/jobs"
	"ctrbox/internal/config"
	"ctrbox/internal/engine/events"
	"ctrbox/internal/engine/provision/preload"
	"ctrbox/internal/engine/room"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/sandbox/cgroup"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/host"
	"ctrbox/pool"
	"ctrbox/snapshots"
)

// warmShare divides the memory of all sandboxes, to bound that of those with imported libraries on a small host.
const warmShare = 4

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

	learner preload.Learner[*sandbox.Sandbox]
	usage   usage
	// preparing builds images and opens their roots. templates holds its results, as *template, by the runtime's name.
	preparing *jobs.Group[*template]
	templates sync.Map
	// defaultRegistries holds the results of DefaultRegistries, by the image's snapshot.
	defaultRegistries sync.Map
}

// New returns a Provider, which must be closed.
func New(options Options) *Provider {
	settings, all := options.Settings.Pool, cgroup.Group(options.Dir.CgroupParent)
	if !options.Settings.Reuses() {
		settings.MaxUses = 1
	}
	p := &Provider{Options: options, preparing: jobs.NewGroup[*template](), Pool: pool.New[*sandbox.Sandbox](pool.Options{
		Max: settings.Max, Queue: options.Settings.Limits.Queue, MaxUses: settings.MaxUses, MaxAge: settings.MaxAge.Std(),
		IdleTime: settings.Idle.Std(), CheckEvery: settings.CheckEvery.Std(), OnDemand: options.OnDemand,
		FreeMemory: func() int64 { return freeMemory(all) },
		Saturated:  host.Saturated,
		Report:     func(err error) { options.Log.Info("pool", zap.Error(err), zap.NamedError("cause", errors.Unwrap(err))) },
	})}
	p.learner.Pool, p.learner.Idle, p.usage.folder = p.Pool, settings.Idle.Std(), filepath.Join(options.Dir.Run, "used")
	if options.Settings.Reuses() && !options.OnDemand {
		p.learner.BudgetBytes = min(int64(settings.WarmMemory), room.TotalMemory(options.Settings)/warmShare)
	}
	return p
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

// freeMemory is what sandboxes can still take, within the host's memory and limits.total_memory.
func freeMemory(all cgroup.Group) int64 { return min(room.FreeHostMemory(), all.MemoryLeft()) }

// CheckMemory refuses to add that much to a sandbox's memory limit where the pool would not admit a sandbox of that size.
func (p *Provider) CheckMemory(more int64) error {
	if more > 0 && more/admissionShare > freeMemory(cgroup.Group(p.Dir.CgroupParent)) {
		return fault.New(fault.Busy, "too little memory is available for that (limits.total_memory); ask for less, destroy sessions, or free memory on the host")
	}
	return nil
}
