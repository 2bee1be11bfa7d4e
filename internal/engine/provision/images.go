package provision

import (
	"context"
	"time"

	"ctrbox/images"
	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/build/rootfs"
	"ctrbox/internal/config"
	"ctrbox/internal/sandbox"
	"ctrbox/runtimes"
)

// template is a runtime whose image is ready.
type template struct {
	sandbox.Template
	image images.Image
	// changed is what Images.Changed said before the image was looked up.
	changed time.Time
}

func blankTemplate(settings *config.Config, r *runtimes.Runtime) sandbox.Template {
	return sandbox.Template{Runtime: r, Limits: sandbox.LimitsFor(r, settings.SandboxLimits()), DenySyscalls: settings.DenySyscalls}
}

// EnsureImage builds a runtime's image if it is missing. The build outlives the call.
func (p *Provider) EnsureImage(ctx context.Context, caller api.Caller, r *runtimes.Runtime) error {
	_, err := p.template(ctx, caller, r)
	return err
}

func (p *Provider) template(ctx context.Context, caller api.Caller, r *runtimes.Runtime) (*template, error) {
	if ready, ok := p.templates.Load(r.Name); ok && ready.(*template).changed.Equal(p.Images.Changed()) {
		return ready.(*template), nil
	}
	return api.AwaitJob(ctx, caller, "building the "+r.Name+" image", func(ctx context.Context, progress func(string)) (*template, error) {
		return p.preparing.Do(ctx, r.Name, progress, func(ctx context.Context, step func(string)) (*template, error) { return p.prepare(ctx, r, step) })
	})
}

// prepare opens a runtime's current image, which an update or an import may have replaced since the last time.
func (p *Provider) prepare(ctx context.Context, r *runtimes.Runtime, step func(string)) (*template, error) {
	t := &template{Template: blankTemplate(p.Settings, r), changed: p.Images.Changed()}
	var err error
	if t.image, err = p.Images.Ensure(ctx, r, step); err != nil {
		return nil, err
	}
	t.ImageEnv = t.image.Env
	stored, _ := p.templates.Load(r.Name)
	old, _ := stored.(*template)
	if old != nil && old.image.Snapshot == t.image.Snapshot {
		t.Root = old.Root
	} else if t.Root, err = rootfs.Open(ctx, p.Client, p.Dir, t.image.Snapshot); err != nil {
		return nil, err
	}
	p.templates.Store(r.Name, t)
	if old != nil && old.Root != t.Root {
		p.Pool.Retire(usualKey(r, old.image))
		// Calls that are under way may still need the old root, so it stays open until the next change.
		if older, ok := p.templates.Swap("replaced "+r.Name, old); ok {
			_ = older.(*template).Root.Close(ctx) // The sweep removes what this misses.
		}
	}
	return t, nil
}

// DescribeImages says, for each runtime, whether its image is ready.
func (p *Provider) DescribeImages(ctx context.Context) (map[string]api.ImageInfo, error) {
	described := map[string]api.ImageInfo{}
	for _, r := range runtimes.All() {
		limits := sandbox.LimitsFor(r, p.Settings.SandboxLimits())
		info := api.ImageInfo{State: "missing", MemoryBytes: limits.MemoryBytes, Pids: limits.Pids}
		if p.Settings.Images.Use[r.Name] == "" {
			info.Libraries = r.Libraries
		}
		image, err := p.Images.Find(ctx, r)
		if step, building := p.preparing.Step(r.Name); err == nil {
			info.State, info.Version = "ready", image.Version
		} else if !fault.Is(err, fault.NotFound) {
			return nil, err
		} else if building {
			info.State, info.Step = "building", step
		}
		described[r.Name] = info
	}
	return described, nil
}
