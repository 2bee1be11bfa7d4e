package engine

import (
	"context"
	"encoding/json"
	"io"
	"slices"

	"github.com/containerd/errdefs"

	"ctrbox/ctr"
	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/build/builder"
	"ctrbox/internal/session"
	"ctrbox/internal/state"
	"ctrbox/snapshots"
)

// The methods in this file are for package cluster, which moves sessions between replicas.

// manifest describes a session for the replica that takes it. That one then asks for the parts that it lacks.
type manifest struct {
	// FirstID must be the same on both hosts, since the disks' files have their owners from it.
	FirstID uint32
	Record  session.Record
	// Snapshots are the layers and the root filesystems that the session is on. Each comes after its parent.
	Snapshots []shipped
}

type shipped struct {
	Name, Parent string
	Layer        *snapshots.Layer `json:",omitempty"`
}

// withBackend makes an error fit for a caller, as Submit does.
func withBackend[T any](ctx context.Context, e *Engine, do func(*backend) (T, error)) (result T, _ error) {
	b, err := e.backend(ctx, api.Caller{})
	if err == nil {
		result, err = do(b)
	}
	return result, e.answer(ctx, err)
}

// Holding returns what this server has under a session's key, or nil.
func (e *Engine) Holding(ctx context.Context, key string) (*api.Holding, error) {
	return withBackend(ctx, e, func(b *backend) (*api.Holding, error) { return b.sessions.Holding(ctx, key) })
}

// Holdings returns what this server has under every key.
func (e *Engine) Holdings(ctx context.Context) ([]api.Holding, error) {
	return withBackend(ctx, e, func(b *backend) ([]api.Holding, error) { return b.sessions.Holdings(ctx) })
}

// Settle ends the transit that Pack or Unpack has begun. If this server's copy is deleted, replica names the one that has the session.
func (e *Engine) Settle(ctx context.Context, key string, fate api.Fate, replica string) error {
	_, err := withBackend(ctx, e, func(b *backend) (any, error) { return nil, b.sessions.Settle(ctx, key, fate, replica) })
	return err
}

// Pack stops a session, marks it as in transit, and returns its manifest. That is nil if the session has ended meanwhile.
func (e *Engine) Pack(ctx context.Context, key string) ([]byte, error) {
	return withBackend(ctx, e, func(b *backend) ([]byte, error) {
		record, err := b.sessions.Depart(ctx, key)
		if err != nil || record == nil {
			return nil, err
		}
		m := manifest{FirstID: b.dir.FirstID, Record: *record}
		for _, set := range record.PackageSets() {
			for _, key := range append(set.Layers(), set.System.Layer) {
				hold, err := b.layers.Open(ctx, key)
				if err == nil {
					err = m.add(ctx, b.client, hold.Snapshot, &hold.Layer)
					hold.Release()
				}
				// A session starts without a layer that is gone, there as here.
				if err != nil && !fault.Is(err, fault.NotFound) {
					return nil, err
				}
			}
			if err := m.add(ctx, b.client, set.Root(), nil); err != nil {
				return nil, err
			}
		}
		return json.Marshal(m)
	})
}

// add lists a snapshot, after all that are under it.
func (m *manifest) add(ctx context.Context, client *ctr.Client, name string, layer *snapshots.Layer) error {
	if name == "" || slices.ContainsFunc(m.Snapshots, func(known shipped) bool { return known.Name == name }) {
		return nil
	}
	info, err := client.Containerd().SnapshotService(ctr.Snapshotter).Stat(ctx, name)
	if err != nil {
		return client.Explain(err, "read the session's image")
	}
	if err := m.add(ctx, client, info.Parent, nil); err != nil {
		return err
	}
	m.Snapshots = append(m.Snapshots, shipped{name, info.Parent, layer})
	return nil
}

// WritePart writes a disk or a snapshot of a session that is packed.
func (e *Engine) WritePart(ctx context.Context, part api.PartRequest) error {
	_, err := withBackend(ctx, e, func(b *backend) (any, error) {
		if state.IsName(part.Disk) {
			return nil, b.disks.Send(ctx, part.Disk, part.Sink)
		}
		return nil, builder.WriteSnapshot(ctx, b.client, b.dir, part.Snapshot, part.Sink)
	})
	return err
}

// Unpack stores a copy of the session that a manifest describes, marked as in transit.
func (e *Engine) Unpack(ctx context.Context, encoded []byte, fetch func(api.PartRequest) io.ReadCloser) error {
	_, err := withBackend(ctx, e, func(b *backend) (any, error) {
		var m manifest
		if err := json.Unmarshal(encoded, &m); err != nil {
			return nil, err
		}
		if m.FirstID != b.dir.FirstID {
			return nil, fault.New(fault.Unavailable, "the replicas map sandboxes to different user ids (firstId in state.json); give them the same /etc/subuid")
		}
		return nil, b.unpack(ctx, m, fetch)
	})
	return err
}

func (b *backend) unpack(ctx context.Context, m manifest, fetch func(api.PartRequest) io.ReadCloser) error {
	ctx, release, err := builder.Lease(ctx, b.client, b.dir)
	if err != nil {
		return err
	}
	defer release()
	// A layer's snapshot is named after its host.
	renamed := map[string]string{}
	for _, s := range m.Snapshots {
		files := func() io.ReadCloser { return fetch(api.PartRequest{Snapshot: s.Name}) }
		if s.Layer == nil {
			if err := b.ensureSnapshot(ctx, s, files); err != nil {
				return err
			}
			continue
		}
		hold, err := b.layers.Adopt(ctx, *s.Layer, s.Parent, files)
		if err != nil {
			return err
		}
		defer hold.Release()
		renamed[s.Name] = hold.Snapshot
	}
	return b.sessions.Arrive(ctx, m.Record, func(kept *session.Checkpoint) (err error) {
		if own, found := renamed[kept.Packages.Base]; found {
			kept.Packages.Base = own
		}
		image := fetch(api.PartRequest{Disk: kept.Disk})
		defer image.Close()
		kept.Disk, err = b.disks.Receive(image)
		return err
	})
}

func (b *backend) ensureSnapshot(ctx context.Context, s shipped, files func() io.ReadCloser) error {
	// Sessions that move at the same time mostly share an image, which should cross once.
	unlock, err := b.dir.Lock(ctx, "snapshot "+s.Name)
	if err != nil {
		return err
	}
	defer unlock()
	if exists, err := builder.KeepSnapshot(ctx, b.client, s.Name); exists || err != nil {
		return err
	}
	stream := files()
	defer stream.Close()
	if err := builder.ReadSnapshot(ctx, b.client, b.dir, s.Name, s.Parent, stream, nil); !errdefs.IsAlreadyExists(err) {
		return err
	}
	return nil
}
