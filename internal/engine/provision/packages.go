package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/jobs"
	"ctrbox/internal/audit"
	"ctrbox/internal/build/rootfs"
	"ctrbox/internal/egress"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
	"ctrbox/oci"
	"ctrbox/pool"
	"ctrbox/runtimes"
	"ctrbox/snapshots"
)

// addition is a set of packages with more added, and a hold on the layer that has those.
type addition struct {
	*snapshots.Hold
	packages session.Packages
	changed  bool
}

func (b *backend) openLayers() *snapshots.Store {
	p := b.config.Packages
	private, _ := egress.ParsePrivate(p.PrivateAddresses) // config.Load has checked them.
	return snapshots.New(b.client, b.dir, snapshots.Options{
		Bin: b.sandboxes.Assets(), Kept: b.sessions.Layers, Log: b.log, Allow: p.Allow, Deny: p.Deny, Hosts: p.Hosts, Private: private,
		BudgetBytes: int64(p.CacheSize), Refresh: p.Refresh.Std(), Timeout: p.Timeout.Std(),
		Limits: oci.Limits{MemoryBytes: int64(p.Memory), CPUs: p.CPUs, Pids: p.Pids, WorkspaceBytes: int64(p.Disk)},
	})
}

// firstPackages installs a language's packages for a sandbox that is still to come. With no specs it does nothing.
func (e *Engine) firstPackages(ctx context.Context, who subject, r *runtimes.Runtime, specs []string) (*addition, error) {
	if len(specs) == 0 {
		return &addition{}, nil
	}
	b, err := e.backend(ctx)
	if err != nil {
		return nil, err
	}
	who.language = r.Language
	return b.addPackages(ctx, who, r, r.Installer, session.Packages{}, specs)
}

// addPackages provides the layer for a set with specs added, and audits that. The caller must Release it.
func (b *backend) addPackages(ctx context.Context, who subject, r *runtimes.Runtime, installer *runtimes.Installer, have session.Packages, specs []string) (*addition, error) {
	if limit := b.config.Limits.Packages; len(specs) > limit {
		return nil, fault.New(fault.TooLarge, "%d packages were named, and the limit for one call is %d (limits.packages); install them in several calls", len(specs), limit)
	}
	if err := b.needTrail(); err != nil {
		return nil, err
	}
	began := time.Now()
	// Only what has been parsed is audited: a refused URL may hold a password.
	asked, err := snapshots.Merge(installer, nil, specs)
	about := details{"manager": installer.Name, "packages": asked}
	var added *addition
	if err == nil {
		added, err = b.extend(ctx, r, installer, have, asked)
	}
	event := who.event(audit.PackageInstall, about)
	known, _ := errors.AsType[*fault.Error](err)
	switch {
	case err == nil:
		about["cached"], about["layer"] = added.Cached, added.Key
	case known == nil || known.Code == fault.Busy:
		return nil, err // The install has no outcome yet.
	case known.Code == fault.Blocked:
		event = who.failure(audit.PackageInstallBlocked, audit.Warn, about, known.Error())
	default:
		event = who.failure(audit.PackageInstall, audit.Error, about, string(known.Code))
	}
	event.Duration = api.Milliseconds(time.Since(began))
	b.record(event)
	return added, err
}

func (b *backend) extend(ctx context.Context, r *runtimes.Runtime, installer *runtimes.Installer, set session.Packages, specs []string) (*addition, error) {
	if set.Root() == "" {
		t, err := b.template(ctx, r)
		if err != nil {
			return nil, err
		}
		set.Image = t.image
	}
	request, part := snapshots.Request{Runtime: r, Installer: installer, Image: set.Image}, &set.System
	if !installer.System {
		request.Base, part = set.Base, &set.Language
	}
	var err error
	if request.Packages, err = snapshots.Merge(installer, part.Specs, specs); err != nil {
		return nil, err
	}
	if part.Layer != "" {
		if old, err := b.layers.Open(ctx, part.Layer); err == nil {
			if slices.Equal(request.Packages, part.Specs) {
				return &addition{Hold: old, packages: set}, nil
			}
			old.Release()
			// Debian's archive has only one version of each package.
			if !installer.System {
				request.Held = old.Resolved
			}
		}
	}
	hold, err := patiently(ctx, "installing", "Starting", func(ctx context.Context, progress func(string)) (*snapshots.Hold, error) {
		return b.layers.Ensure(ctx, request, progress)
	})
	if err != nil {
		return nil, err
	}
	*part = session.Installed{Specs: request.Packages, Layer: hold.Key}
	if installer.System && !hold.Redundant {
		set.Base = hold.Snapshot
	}
	return &addition{Hold: hold, packages: set, changed: true}, nil
}

// patiently waits for a shared job as long as the caller's patience lasts. After that the answer is busy, and names the step reached.
func patiently[T any](ctx context.Context, what, reached string, wait jobs.Work[T]) (T, error) {
	caller, waiting := callerOf(ctx), ctx
	if caller.Patience > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, caller.Remaining())
		defer cancel()
	}
	result, err := wait(waiting, func(step string) {
		reached = step
		caller.Progress(step)
	})
	if errors.Is(err, context.DeadlineExceeded) && waiting.Err() != nil && ctx.Err() == nil {
		if reached != "" {
			what += " (" + reached + ")"
		}
		err = fault.New(fault.Busy, "still %s; that goes on, so repeat this call to wait for it", what)
	}
	return result, err
}

// share starts or joins a job, and waits for it patiently.
func share[T any](ctx context.Context, group *jobs.Group[T], key, what string, work jobs.Work[T]) (T, error) {
	return patiently(ctx, what, "", func(ctx context.Context, progress func(string)) (T, error) { return group.Do(ctx, key, progress, work) })
}

// attach shows a set's language layer, if it has one, in a sandbox.
func (b *backend) attach(ctx context.Context, box *sandbox.Sandbox, set session.Packages) error {
	if set.Language.Layer == "" {
		return nil
	}
	hold, err := b.layers.Open(ctx, set.Language.Layer)
	if err != nil {
		return err
	}
	defer hold.Release()
	return box.AttachPackages(hold.Folder)
}

// kindOn is the pool's kind for sandboxes on a set's root. Other roots than the current image's get no
// spare sandboxes, and only their sandboxes hold them, so that an evicted layer's space comes free.
// Nor does the tighter profile of noSetID get spares.
func (b *backend) kindOn(ctx context.Context, r *runtimes.Runtime, set session.Packages, noSetID bool) (pool.Kind[*sandbox.Sandbox], error) {
	kind := b.kind(r)
	if set.Root() == "" && noSetID {
		t, err := b.template(ctx, r)
		if err != nil {
			return kind, err
		}
		set.Image = t.image
	}
	if set.Root() == "" {
		// Here, and not in the pool, so that the caller hears of a build's progress.
		_, err := b.template(ctx, r)
		return kind, err
	}
	if ready, ok := b.templates.Load(r.Name); ok && !noSetID && ready.(*template).image.Snapshot == set.Root() {
		return kind, nil
	}
	kind.Key, kind.Min = fmt.Sprint(r.Name, " ", set.Root(), " ", noSetID), 0
	kind.New = func(ctx context.Context) (_ *sandbox.Sandbox, err error) {
		t := blankTemplate(b.config, r)
		t.ImageEnv, t.NoSetID = set.Image.Env, noSetID
		if t.Root, err = rootfs.Open(ctx, b.client, b.dir, set.Root()); err != nil {
			return nil, err
		}
		defer func() { _ = t.Root.Close(ctx) }() // What this misses, the sweep removes.
		return b.sandboxes.Start(ctx, &t)
	}
	return kind, nil
}
