package snapshots

import (
	"context"
	"errors"
	"io"
	"os"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/build/builder"
	"ctrbox/internal/guest/layout"
)

// Adopt holds a layer that another host has built, and stores it first unless this one has its key.
// files returns its files as an OCI layer. parent is the snapshot under a system layer, and else empty.
func (s *Store) Adopt(ctx context.Context, layer Layer, parent string, files func() io.ReadCloser) (*Hold, error) {
	unlock, err := s.dir.Lock(ctx, s.lockName("build", layer.Key))
	if err != nil {
		return nil, err
	}
	defer unlock()
	if hold, err := s.Open(ctx, layer.Key); !fault.Is(err, fault.NotFound) {
		return hold, err
	}
	ctx, release, err := builder.Lease(ctx, s.client, s.dir)
	if err != nil {
		return nil, err
	}
	defer release()
	layer.Snapshot = s.snapshotName(layer.Key)
	reused, err := s.reuseSnapshot(ctx, &layer)
	if err == nil && !reused {
		stream := files()
		defer stream.Close()
		err = builder.ReadSnapshot(ctx, s.client, s.dir, layer.Snapshot, parent, stream, func(folder string) (_ map[string]string, err error) {
			if layer.Folder = folder; parent == "" {
				err = os.Chown(folder, int(s.dir.FirstID)+layout.UID, int(s.dir.FirstID)+layout.GID)
			}
			return s.labels(layer), err
		})
	}
	if err != nil {
		return nil, s.explain(ctx, err, "store a package layer")
	}
	if err := s.index.add(layer); err != nil {
		return nil, errors.Join(err, s.discard(ctx, layer.Snapshot))
	}
	return s.Open(ctx, layer.Key)
}
