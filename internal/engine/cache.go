package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"ctrbox/internal/api"
	"ctrbox/internal/audit"
	"ctrbox/internal/engine/events"
	"ctrbox/snapshots"
)

// installsRemembered is how many of an owner's latest installs decide which layers they are shown.
const installsRemembered = 1000

// cache lists the caller's package layers. An admin may evict some first.
func (e *Engine) cache(ctx context.Context, caller api.Caller, request api.CacheRequest) (*api.CacheResult, error) {
	if err := caller.NeedAdmin("evict package layers, since everybody shares them"); err != nil && request.Evict != nil {
		return nil, err
	}
	b, err := e.backend(ctx, caller)
	if err != nil {
		return nil, err
	}
	var evicted []snapshots.Entry
	if request.Evict != nil {
		keep := *request.Evict
		if keep == (snapshots.Keep{}) {
			keep.Bytes = int64(e.config.Packages.CacheSize)
		}
		if evicted, err = b.layers.Prune(ctx, keep); err != nil {
			return nil, err
		}
	}
	entries, err := e.visibleLayers(b, caller)
	return &api.CacheResult{Layers: entries, Evicted: evicted}, err
}

func (e *Engine) inspectCache(ctx context.Context, caller api.Caller, result *api.InspectResult) error {
	b, err := e.backend(ctx, caller)
	if err != nil {
		return err
	}
	entries, err := e.visibleLayers(b, caller)
	result.Cache = summarize(entries)
	return err
}

// visibleLayers shows an owner only the layers that the audit log has seen them install, with only their own uses.
func (e *Engine) visibleLayers(b *backend, caller api.Caller) ([]snapshots.Entry, error) {
	entries := b.layers.List()
	if seesHost(caller) {
		return entries, nil
	}
	log, err := e.folder.auditLog()
	if err != nil {
		return nil, err
	}
	installs, err := log.Recent(audit.Query{Owner: caller.Owner, Types: []audit.Type{audit.PackageInstall}, Count: installsRemembered})
	if err != nil {
		return nil, events.Unreadable(err)
	}
	own := []snapshots.Entry{} // Not nil, which would be null in JSON.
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

func summarize(entries []snapshots.Entry) *api.CacheStats {
	const top = 10
	var size, uses, hits int64
	bySpec := map[string]int64{}
	for _, entry := range entries {
		size, uses, hits = size+entry.Size, uses+entry.Uses, hits+max(entry.Uses-1, 0)
		for _, spec := range entry.Packages {
			bySpec[spec] += entry.Uses
		}
	}
	specs := slices.SortedFunc(maps.Keys(bySpec), func(a, b string) int { return cmp.Or(cmp.Compare(bySpec[b], bySpec[a]), cmp.Compare(a, b)) })
	return &api.CacheStats{
		TotalLayers: len(entries), HitRate: float64(1000*hits/max(uses, 1)) / 10, SizeMB: float64(100*size>>20) / 100,
		TopPackages: append([]string{}, specs[:min(len(specs), top)]...),
	}
}
