package engine

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"ctrbox/images"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/build/rootfs"
	"ctrbox/internal/config"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
	"ctrbox/pool"
	"ctrbox/runtimes"
)

// minAdmission is the memory that must be free for one more sandbox of a language without a floor of its own.
const minAdmission = 64 << 20

// template is a runtime whose image is ready.
type template struct {
	sandbox.Template
	image images.Image
}

type lease = pool.Lease[*sandbox.Sandbox]

func blankTemplate(settings *config.Config, r *runtimes.Runtime) sandbox.Template {
	return sandbox.Template{Runtime: r, Limits: sandbox.LimitsFor(r, settings.SandboxLimits()), DenySyscalls: settings.DenySyscalls}
}

// template builds a runtime's image where need be. The build outlives the call.
func (b *backend) template(ctx context.Context, r *runtimes.Runtime) (*template, error) {
	if ready, ok := b.templates.Load(r.Name); ok {
		return ready.(*template), nil
	}
	return share(ctx, b.preparing, r.Name, "building the "+r.Name+" image", func(ctx context.Context, step func(string)) (*template, error) {
		if ready, ok := b.templates.Load(r.Name); ok {
			return ready.(*template), nil
		}
		image, err := b.images.Ensure(ctx, r, step)
		if err != nil {
			return nil, err
		}
		t := &template{Template: blankTemplate(b.config, r), image: image}
		t.ImageEnv = image.Env
		if t.Root, err = rootfs.Open(ctx, b.client, b.dir, image.Snapshot); err != nil {
			return nil, err
		}
		b.templates.Store(r.Name, t)
		return t, nil
	})
}

func (b *backend) kind(r *runtimes.Runtime) pool.Kind[*sandbox.Sandbox] {
	minimum, set := b.config.Pool.MinByLanguage[r.Name]
	if !set {
		minimum = b.config.Pool.Min
	}
	return pool.Kind[*sandbox.Sandbox]{
		Key: r.Name, Group: r.Name, Min: minimum, MemoryBytes: max(minAdmission, r.MinMemoryBytes/4),
		New: func(ctx context.Context) (*sandbox.Sandbox, error) {
			t, err := b.template(ctx, r)
			if err != nil {
				return nil, err
			}
			box, err := b.sandboxes.Start(ctx, &t.Template)
			// The image may have been removed from under this server; the next try looks again.
			if err != nil && ctx.Err() == nil && t.Root.Gone(ctx) && b.templates.CompareAndDelete(r.Name, t) {
				_ = t.Root.Close(ctx)
			}
			return box, err
		},
	}
}

// warm fills the pool for the languages whose images are built. The ML image is large, so it waits to be used or asked for.
func (b *backend) warm(ctx context.Context) {
	b.disks.KeepSpare(b.config.Pool.Disks)
	for _, r := range runtimes.All() {
		if r.Name != r.Language && b.config.Pool.MinByLanguage[r.Name] == 0 {
			continue
		}
		if _, err := b.images.Find(ctx, r); err == nil {
			b.pool.Warm(b.kind(r))
		} else if ctx.Err() == nil && !fault.Is(err, fault.NotFound) {
			b.log.Warn("cannot warm a language", zap.String("language", r.Name), zap.Error(err))
		}
	}
}

// acquire takes a sandbox from the pool for a subject.
func (b *backend) acquire(ctx context.Context, r *runtimes.Runtime, packages session.Packages, who subject, fresh, writesToHost bool) (*lease, error) {
	kind, err := b.kindOn(ctx, r, packages, writesToHost)
	if err != nil {
		return nil, err
	}
	waiting := ctx
	if caller := callerOf(ctx); caller.Patience > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, max(caller.Remaining(), sandbox.Grace))
		defer cancel()
	}
	got, err := b.pool.Acquire(waiting, kind, pool.Need{Owner: who.owner, Fresh: fresh})
	switch {
	case errors.Is(err, pool.ErrQueueFull):
		return nil, fault.New(fault.Busy, "%d calls are already waiting, which is the limit (limits.queue); let some finish, then repeat this one", b.config.Limits.Queue)
	case errors.Is(err, pool.ErrNoMemory):
		return nil, fault.New(fault.Busy, "too little memory is available for another sandbox (limits.total_memory); destroy sessions, or free memory on the host")
	case err != nil && waiting.Err() != nil && ctx.Err() == nil:
		return nil, fault.New(fault.Busy, "every sandbox stayed in use (pool.max is %d); repeat the call once others have finished", b.config.Pool.Max)
	case err != nil:
		return nil, err
	}
	who.sandbox = got.Item.ID
	b.subjects.Store(who.sandbox, who)
	b.record(who.event(audit.PoolAcquire, details{"hit": got.Hit, "reused": got.Reused}))
	return got, nil
}
