package snapshots

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/errdefs"

	"ctrbox/internal/api/stored"
	"ctrbox/internal/state"
)

// Entry is a Layer with the record of its use: Uses and LastUsed.
type Entry = stored.Entry

// List returns every layer, the most recently used first.
func (s *Store) List() []Entry {
	entries := []Entry{}
	for _, key := range s.index.names(recordSuffix) {
		if layer, err := s.index.layer(key); err == nil {
			entry := Entry{Layer: layer}
			entry.Uses, entry.LastUsed = s.index.uses(layer)
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return b.LastUsed.Compare(a.LastUsed) })
	return entries
}

// Keep says what Prune leaves: the layers that were UsedWithin a time, up to so many Bytes, up to a Count, or Nothing.
// A zero field sets no bound.
type Keep = stored.Keep

// Prune evicts layers, the least recently used first, and returns them. It skips those that are held or kept.
func (s *Store) Prune(ctx context.Context, keep Keep) ([]Entry, error) {
	entries, evicted := s.List(), []Entry{}
	var size int64
	for _, entry := range entries {
		size += entry.Size
	}
	for _, entry := range slices.Backward(entries) {
		unwanted := keep.Nothing || keep.Bytes > 0 && size > keep.Bytes || keep.Count > 0 && len(entries)-len(evicted) > keep.Count ||
			keep.UsedWithin > 0 && time.Since(entry.LastUsed) > keep.UsedWithin
		if !unwanted {
			break
		}
		gone, err := s.evict(ctx, entry.Layer)
		if err != nil {
			return evicted, s.explain(ctx, err, "remove a package layer")
		}
		if gone {
			evicted, size = append(evicted, entry), size-entry.Size
		}
	}
	if len(evicted) == 0 {
		return evicted, nil
	}
	s.index.removeDanglingPointers()
	return evicted, s.explain(ctx, s.collectGarbage(ctx), "free the layers' space")
}

func (s *Store) evict(ctx context.Context, layer Layer) (bool, error) {
	for _, purpose := range []string{"build", "use"} {
		unlock, held := s.dir.Try(s.lockName(purpose, layer.Key))
		if held != nil {
			return false, nil
		}
		defer unlock()
	}
	// Ask only now that the locks are held: a session records a layer before it releases its hold.
	if s.options.Kept != nil {
		if kept, err := s.options.Kept(ctx); err != nil || slices.Contains(kept, layer.Key) {
			return false, err
		}
	}
	if err := s.index.remove(layer.Key); err != nil {
		return false, err
	}
	return true, s.discard(ctx, layer.Snapshot)
}

// collectGarbage makes containerd delete the files of removed snapshots, and waits for that.
func (s *Store) collectGarbage(ctx context.Context) error {
	service := s.client.Containerd().LeasesService()
	lease, err := service.Create(ctx, leases.WithID(s.dir.NewName()), leases.WithLabels(s.dir.Labels("collect")))
	if err != nil {
		return err
	}
	return service.Delete(ctx, lease, leases.SynchronousDelete)
}

// Sweep removes the snapshots that have no record, and the records that have no snapshot.
// A server that is killed while it saves or evicts a layer leaves the first kind.
func (s *Store) Sweep(ctx context.Context) error {
	keys := s.index.names(recordSuffix)
	err := s.snapshotter().Walk(ctx, func(_ context.Context, info snapshots.Info) error {
		if version, _ := strconv.Atoi(info.Labels[labelFormat]); version <= format && info.Labels[labelGCRoot] != "" {
			keys = append(keys, info.Labels[labelKey])
		}
		return nil
	}, `labels."`+state.LabelKind+`"==`+kindLayer+`,labels."`+state.LabelState+`"==`+s.dir.ID)
	if errdefs.IsNotFound(err) {
		err = nil
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		err = errors.Join(err, s.sweepOne(ctx, key))
	}
	return s.explain(ctx, err, "sweep the package layers")
}

func (s *Store) sweepOne(ctx context.Context, key string) error {
	unlock, held := s.dir.Try(s.lockName("build", key))
	if held != nil {
		return nil
	}
	defer unlock()
	if layer, err := s.index.layer(key); errors.Is(err, errNewerFormat) || err == nil && hasKeyFile(layer) {
		return nil
	}
	return errors.Join(s.index.remove(key), s.discard(ctx, s.snapshotName(key)))
}
