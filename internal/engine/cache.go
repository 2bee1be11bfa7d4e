package engine

import (
	"context"
	"slices"

	"ctrbox/internal/api"
	"ctrbox/internal/audit"
	"ctrbox/snapshots"
)

// installsRemembered is how many of an owner's latest installs decide which layers they are shown.
const installsRemembered = 1000

// Cache lists the caller's package layers. An admin may evict some first.
func (e *Engine) Cache(ctx context.Context, request api.CacheRequest) (*api.CacheResult, error) {
	api.CallerOf(ctx).Arrived()
	if err := needAdmin(ctx, "evict package layers, since everybody shares them"); err != nil && request.Evict != nil {
		return nil, err
	}
	b, err := e.backend(ctx)
	if err != nil {
		return nil, e.answer(ctx, err)
	}
	var evicted []snapshots.Entry
	if request.Evict != nil {
		keep := snapshots.Keep(*request.Evict)
		if keep == (snapshots.Keep{}) {
			keep.Bytes = int64(e.config.Packages.CacheSize)
		}
		if evicted, err = b.layers.Prune(ctx, keep); err != nil {
			return nil, e.answer(ctx, err)
		}
	}
	entries, err := b.visibleLayers(api.CallerOf(ctx))
	return &api.CacheResult{Layers: describeLayers(entries), Evicted: describeLayers(evicted)}, e.answer(ctx, err)
}

func (e *Engine) inspectCache(ctx context.Context, result *api.InspectResult) error {
	b, err := e.backend(ctx)
	if err != nil {
		return err
	}
	entries, err := b.visibleLayers(api.CallerOf(ctx))
	result.Cache = new(api.CacheStats(snapshots.Summarize(entries)))
	return err
}

// visibleLayers shows an owner only the layers that the audit log has seen them install, with only their own uses.
func (b *backend) visibleLayers(caller api.Caller) ([]snapshots.Entry, error) {
	entries := b.layers.List()
	if seesHost(caller) {
		return entries, nil
	}
	trail, err := b.Trail()
	if err != nil {
		return nil, err
	}
	installs, err := trail.Recent(audit.Query{Owner: caller.Owner, Types: []audit.Type{audit.PackageInstall}, Count: installsRemembered})
	if err != nil {
		return nil, unreadableTrail(err)
	}
	var own []snapshots.Entry
	for _, entry := range entries {
		entry.Uses = 0
		for _, event := range installs {
			if event.Details["layer"] == entry.Key {
				if entry.Uses++; entry.Uses == 1 {
					entry.Created = event.Timestamp
				}
				entry.LastUsed = event.Timestamp
			}
		}
		if entry.Uses > 0 {
			own = append(own, entry)
		}
	}
	slices.SortFunc(own, func(a, b snapshots.Entry) int { return b.LastUsed.Compare(a.LastUsed) })
	return own, nil
}

func describeLayers(entries []snapshots.Entry) []api.Layer {
	layers := make([]api.Layer, len(entries))
	for i, e := range entries {
		layers[i] = api.Layer{
			Key: e.Key, Runtime: e.Runtime, Manager: e.Manager, Packages: e.Packages, Snapshot: e.Snapshot, Folder: e.Folder,
			Redundant: e.Redundant, Size: e.Size, Created: e.Created, Uses: e.Uses, LastUsed: e.LastUsed,
		}
		for _, resolved := range e.Resolved {
			layers[i].Resolved = append(layers[i].Resolved, api.Package(resolved))
		}
	}
	return layers
}
