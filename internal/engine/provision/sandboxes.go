package provision

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"ctrbox/images"
	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/build/rootfs"
	"ctrbox/internal/config"
	"ctrbox/internal/engine/dispatch"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/engine/room"
	"ctrbox/internal/sandbox"
	"ctrbox/pool"
	"ctrbox/runtimes"
)

const (
	// minAdmission is the memory that must be free for one more sandbox, unless its language or its caller asks for more.
	minAdmission = 64 << 20
	// admissionShare divides what they ask for, since few sandboxes use all of their limit at once.
	admissionShare = 4
)

// Lease is a sandbox in a caller's hands.
type Lease = pool.Lease[*sandbox.Sandbox]

// Warm fills the pool for the images that are built, and that the operator has asked for or the host's users have called.
func (p *Provider) Warm(ctx context.Context) {
	for _, r := range runtimes.All() {
		wanted, sessions := r.Name == r.Language, p.usage.has(r.Name, true)
		if p.Settings.Pool.FollowsUse() {
			wanted = sessions || p.usage.has(r.Name, false)
		}
		if !wanted && p.Settings.Pool.MinByLanguage[r.Name] == 0 {
			continue
		}
		if image, err := p.Images.Find(ctx, r); err == nil {
			kind := p.usualKind(r, image)
			kind.CountUsed = kind.CountUsed && !sessions
			p.Pool.Warm(kind)
		} else if ctx.Err() == nil && !fault.Is(err, fault.NotFound) {
			p.Log.Warn("cannot warm a language", zap.String("language", r.Name), zap.Error(err))
		}
	}
}

// Borrow takes a sandbox from the pool for a one-shot. It may have served the same owner before, and have loaded some of the source's Imports.
func (p *Provider) Borrow(ctx context.Context, caller api.Caller, needs sandbox.Needs, imports []string) (*Lease, error) {
	return p.acquire(ctx, caller, needs, request{imports: imports, preloaded: len(imports) > 0})
}

// NewSandbox returns a sandbox that has never run code, with the disk that is mounted at the given folder. The caller must close it.
func (p *Provider) NewSandbox(ctx context.Context, caller api.Caller, needs sandbox.Needs, disk string) (*sandbox.Sandbox, error) {
	lease, err := p.acquire(ctx, caller, needs, request{fresh: true, preloaded: p.preloads(needs)})
	if err != nil {
		return nil, err
	}
	if err := lease.Item.AttachDisk(disk); err != nil {
		lease.Discard()
		return nil, err
	}
	lease.Keep()
	return lease.Item, nil
}

// request says whether a sandbox must be fresh, and whether it may have preloaded libraries. A one-shot's must be among its imports.
type request struct {
	fresh, preloaded bool
	imports          []string
}

func (p *Provider) acquire(ctx context.Context, caller api.Caller, needs sandbox.Needs, asked request) (*Lease, error) {
	kind, err := p.kindFor(ctx, caller, needs)
	if err != nil {
		return nil, err
	}
	waiting, cancel := caller.Patient(ctx, sandbox.Grace)
	defer cancel()
	p.usage.mark(kind.Group, asked.fresh)
	var lease *Lease
	var loaded []string
	if asked.preloaded {
		lease, loaded = p.learner.Acquire(waiting, p.preloadSource(needs, kind), asked.imports, asked.fresh)
	}
	if lease == nil {
		lease, err = p.Pool.Acquire(waiting, kind, pool.Need{Owner: needs.Who.Owner, Fresh: asked.fresh})
	}
	switch {
	case errors.Is(err, pool.ErrQueueFull):
		return nil, dispatch.QueueFull(p.Settings.Limits.Queue)
	case errors.Is(err, pool.ErrNoMemory):
		return nil, fault.Wrap(api.ErrFull, fault.Busy,
			"too little memory is available for another sandbox (limits.total_memory); destroy sessions, or free memory on the host")
	case err != nil && api.OutOfPatience(waiting):
		return nil, fault.New(fault.Busy, "every sandbox stayed in use (pool.max is %d); repeat the call once others have finished", p.Settings.Pool.Max)
	case err != nil:
		return nil, err
	}
	needs.Who.Sandbox = lease.Item.ID
	details := audit.Details{"hit": lease.Hit, "reused": lease.Reused}
	if loaded != nil {
		details["preloaded"] = loaded
	}
	p.Events.SandboxAcquired(needs.Who, details)
	return lease, nil
}

// usualKind is the pool's kind for sandboxes on a runtime's current image.
func (p *Provider) usualKind(r *runtimes.Runtime, image images.Image) pool.Kind[*sandbox.Sandbox] {
	minimum, set := p.Settings.Pool.MinByLanguage[r.Name]
	if !set && (!r.IsMulti() || p.Settings.Serves(config.E2B)) {
		minimum = p.Settings.Pool.Min
	}
	kind := pool.Kind[*sandbox.Sandbox]{
		Key: usualKey(r, image), Group: r.Name, Min: minimum, MemoryBytes: max(minAdmission, r.MinMemoryBytes/admissionShare),
		CountUsed: !set && p.Settings.Pool.FollowsUse() && p.Settings.Reuses(),
		New: func(ctx context.Context) (*sandbox.Sandbox, error) {
			t, err := p.template(ctx, api.Caller{}, r)
			if err != nil {
				return nil, err
			}
			if t.image.Snapshot != image.Snapshot {
				p.Pool.Retire(usualKey(r, image))
				return p.startOn(ctx, blankTemplate(p.Settings, r), sandbox.Packages{Image: image})
			}
			box, err := p.Sandboxes.Start(ctx, &t.Template)
			// The image may have been removed from under this server. The next try then looks again.
			if err != nil && ctx.Err() == nil && t.Root.Gone(ctx) && p.templates.CompareAndDelete(r.Name, t) {
				_ = t.Root.Close(ctx)
			}
			return box, err
		},
	}
	if r.LeadingImports != nil {
		kind.NewSpare = withStandardModules(kind.New)
	}
	return kind
}

func usualKey(r *runtimes.Runtime, image images.Image) string { return r.Name + " " + image.Snapshot }

// kindFor returns the usual kind, or a special one: for another root filesystem or other limits, or with the tighter seccomp profile of writable mounts.
// A special kind has no spare sandboxes. Only its sandboxes hold its root, so an evicted layer's space comes free.
func (p *Provider) kindFor(ctx context.Context, caller api.Caller, needs sandbox.Needs) (kind pool.Kind[*sandbox.Sandbox], _ error) {
	if _, err := params.Runtime(needs.Runtime, false); err != nil {
		return kind, err
	}
	r := needs.Host()
	// The image is built here, and not in the pool, so that the caller hears of its progress.
	set, err := p.withImage(ctx, caller, r, needs.Packages)
	if err != nil {
		return kind, err
	}
	kind = p.usualKind(r, set.Image)
	noSetID, usual := needs.WritesToHost(), blankTemplate(p.Settings, r).Limits
	limits := usual
	if needs.Resources != (sandbox.Resources{}) || needs.Template != "" {
		limits = room.Of(p.Settings, needs).Limits(needs.Resources)
		limits.WorkspaceBytes = usual.WorkspaceBytes // A disk is attached later, so any sandbox takes any size.
	}
	if ready, ok := p.templates.Load(r.Name); ok && !noSetID && limits == usual && ready.(*template).image.Snapshot == set.Root() {
		return kind, nil
	}
	kind.Key, kind.Min, kind.NewSpare = fmt.Sprint(r.Name, " ", set.Root(), " ", noSetID, " ", limits), 0, nil
	if limits.MemoryBytes > usual.MemoryBytes {
		kind.MemoryBytes = max(kind.MemoryBytes, limits.MemoryBytes/admissionShare)
	}
	kind.New = func(ctx context.Context) (*sandbox.Sandbox, error) {
		t := blankTemplate(p.Settings, r)
		t.NoSetID, t.Limits = noSetID, limits
		return p.startOn(ctx, t, set)
	}
	return kind, nil
}

// startOn starts a sandbox on a set's root filesystem, which only that sandbox then holds.
func (p *Provider) startOn(ctx context.Context, t sandbox.Template, set sandbox.Packages) (_ *sandbox.Sandbox, err error) {
	t.ImageEnv = set.Image.Env
	if t.Root, err = rootfs.Open(ctx, p.Client, p.Dir, set.Root()); err != nil {
		return nil, err
	}
	defer func() { _ = t.Root.Close(ctx) }() // The sweep removes what this misses.
	return p.Sandboxes.Start(ctx, &t)
}

// withImage gives a set that names no image the runtime's current one.
func (p *Provider) withImage(ctx context.Context, caller api.Caller, r *runtimes.Runtime, set sandbox.Packages) (sandbox.Packages, error) {
	if set.Root() != "" {
		return set, nil
	}
	t, err := p.template(ctx, caller, r)
	if err == nil {
		set.Image = t.image
	}
	return set, err
}
