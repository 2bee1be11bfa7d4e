package session

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/errdefs"
	"github.com/containerd/typeurl/v2"
	"google.golang.org/protobuf/types/known/anypb"

	"ctrbox/ctr"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/state"
)

const (
	// Kind labels the containers that are sessions' records. They never have a task.
	Kind = "session"

	format    = 1
	extension = "ctrbox.session"
)

// Store keeps each Record as a container in containerd.
type Store struct {
	containers containers.Store
	namespace  string
	explain    func(err error, action string) error
	dir        *state.Dir
}

// NewStore returns the records of one state folder, in the client's namespace.
func NewStore(client *ctr.Client, dir *state.Dir) *Store {
	return &Store{client.Containerd().ContainerService(), client.Namespace(), client.Explain, dir}
}

// Layers returns the keys of the layers that any session needs.
func (s *Store) Layers(ctx context.Context) (keys []string, _ error) {
	records, err := s.all(ctx)
	for _, record := range records {
		for _, kept := range record.states() {
			keys = append(append(keys, kept.Packages.Layers()...), kept.Packages.System.Layer)
		}
	}
	return keys, err
}

func (s *Store) containerID(key string) string { return Kind + "-" + s.dir.ID + "-" + key }

func (s *Store) container(record *Record) (containers.Container, error) {
	record.Format = format
	encoded, err := json.Marshal(record)
	labels := map[string]string{state.LabelState: s.dir.ID, state.LabelKind: Kind}
	for i, kept := range record.states() {
		if root := kept.Packages.Root(); root != "" {
			labels[fmt.Sprintf("containerd.io/gc.ref.snapshot.%s/%d", ctr.Snapshotter, i)] = root
		}
	}
	return containers.Container{
		ID:         s.containerID(record.key()),
		Labels:     labels,
		Runtime:    containers.RuntimeInfo{Name: "none"},
		Spec:       &anypb.Any{TypeUrl: "types.containerd.io/opencontainers/runtime-spec/1/Spec", Value: []byte("{}")},
		Extensions: map[string]typeurl.Any{extension: &anypb.Any{TypeUrl: extension, Value: encoded}},
	}, err
}

func (s *Store) create(ctx context.Context, record *Record) error {
	container, err := s.container(record)
	if err == nil {
		_, err = s.containers.Create(context.WithoutCancel(ctx), container)
	}
	return s.explain(err, "record the session")
}

func (s *Store) update(ctx context.Context, record *Record) error {
	container, err := s.container(record)
	if err == nil {
		_, err = s.containers.Update(context.WithoutCancel(ctx), container, "extensions", "labels")
	}
	return s.explain(err, "update the session's record")
}

func (s *Store) remove(ctx context.Context, key string) error {
	if err := s.containers.Delete(context.WithoutCancel(ctx), s.containerID(key)); !errdefs.IsNotFound(err) {
		return s.explain(err, "delete the session's record")
	}
	return nil
}

// get returns nil where there is no record, and refuses one that is in transit.
func (s *Store) get(ctx context.Context, key string) (*Record, error) {
	record, err := s.read(ctx, key)
	if record != nil && record.InTransit {
		return nil, errInTransit
	}
	return record, err
}

func (s *Store) read(ctx context.Context, key string) (*Record, error) {
	container, err := s.containers.Get(ctx, s.containerID(key))
	if errdefs.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, s.explain(err, "read the session's record")
	}
	return decode(container)
}

// all fails if any record has a newer format, since this ctrbox cannot tell what that one holds.
func (s *Store) all(ctx context.Context) ([]*Record, error) {
	found, err := s.containers.List(ctx, fmt.Sprintf("labels.%q==%s,labels.%q==%s", state.LabelState, s.dir.ID, state.LabelKind, Kind))
	if err != nil {
		return nil, s.explain(err, "list the sessions")
	}
	all := make([]*Record, len(found))
	for i, container := range found {
		if all[i], err = decode(container); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// decode returns a stand-in for a damaged record, so that it costs no other session anything.
func decode(container containers.Container) (*Record, error) {
	var record Record
	var stored []byte
	if value := container.Extensions[extension]; value != nil {
		stored = value.GetValue()
	}
	err := json.Unmarshal(stored, &record)
	if record.Format > format {
		return nil, fault.New(fault.Unavailable, "a session was written by a newer ctrbox; upgrade this one, or restart this server")
	}
	key := container.ID[strings.LastIndexByte(container.ID, '-')+1:]
	if err != nil || !record.complete() || record.key() != key {
		return &Record{ID: key + "-00000000", Name: "(damaged)", ExpiresAt: never(), damaged: true}, nil
	}
	return &record, nil
}
