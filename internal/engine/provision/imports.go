package provision

import (
	"context"

	"ctrbox/internal/api"
	"ctrbox/internal/engine/provision/preload"
	"ctrbox/internal/sandbox"
	"ctrbox/pool"
	"ctrbox/runtimes"
)

// preloads reports whether a sandbox for these needs may have imported libraries ahead. They must come from one layer or from the image.
func (p *Provider) preloads(needs sandbox.Needs) bool {
	r, set := runtimes.Find(needs.Runtime), needs.Packages
	return p.learner.BudgetBytes > 0 && r != nil && r.LeadingImports != nil && (set.Language.Layer != "" || len(r.Libraries) > 0) &&
		set.Language.Project == nil && len(set.Others) == 0 && needs.Template == "" && len(needs.Mounts) == 0 && !needs.HasNetwork()
}

// Imports returns the libraries that a source begins by importing, as far as a sandbox may have imported them ahead.
func (p *Provider) Imports(needs sandbox.Needs, source string) []string {
	if !p.preloads(needs) {
		return nil
	}
	return runtimes.Find(needs.Runtime).LeadingImports(source, p.Settings.Pool.WarmLibraries)
}

// Learn has sandboxes made, in the background, for more programs with these Imports.
func (p *Provider) Learn(ctx context.Context, caller api.Caller, needs sandbox.Needs, imports []string) {
	if len(imports) == 0 {
		return
	}
	if kind, err := p.kindFor(ctx, caller, needs); err == nil {
		p.learner.Learn(p.preloadSource(needs, kind), imports)
	}
}

func (p *Provider) preloadSource(needs sandbox.Needs, kind pool.Kind[*sandbox.Sandbox]) preload.Source[*sandbox.Sandbox] {
	key := needs.Packages.Language.Layer
	return preload.Source[*sandbox.Sandbox]{
		Owner: needs.Who.Owner, Layer: key, Kind: kind,
		Import: func(ctx context.Context, box *sandbox.Sandbox, modules []string) error {
			if key == "" {
				return box.Preload(ctx, sandbox.Layer{}, modules)
			}
			hold, err := p.Layers.Open(ctx, key)
			if err != nil {
				return err
			}
			defer hold.Release()
			return box.Preload(ctx, sandbox.Layer{Key: key, Folder: hold.Folder}, modules)
		},
	}
}

// withStandardModules has the sandboxes that start makes import the standard library's common modules.
func withStandardModules(start func(context.Context) (*sandbox.Sandbox, error)) func(context.Context) (*sandbox.Sandbox, error) {
	return func(ctx context.Context) (*sandbox.Sandbox, error) {
		box, err := start(ctx)
		if err != nil {
			return nil, err
		}
		if err := box.Preload(ctx, sandbox.Layer{}, nil); err != nil {
			_ = box.Close()
			return nil, err
		}
		return box, nil
	}
}
