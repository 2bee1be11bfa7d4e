package session

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/errdefs"
	"github.com/containerd/typeurl/v2"
	"google.golang.org/protobuf/types/known/anypb"

	"ctrbox/ctr"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/state"
	"ctrbox/oci"
)

const (
	// Kind labels the containers that are sessions' records. They never have a task.
	Kind = "session"

	format    = 1
	extension = "ctrbox.session"
)

// Record is all that containerd keeps of a session. Its JSON is a stored format.
type Record struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	Owner  string `json:"owner"`
	Name   string `json:"name"`
	// Runtime is a runtime's name, and Env holds NAME=value pairs.
	Runtime  string   `json:"runtime"`
	Env      []string `json:"env,omitempty"`
	Packages Packages `json:"packages,omitzero"`
	Reach

	TTLSeconds int64     `json:"ttl"`
	CreatedAt  time.Time `json:"createdAt"`
	LastUsedAt time.Time `json:"lastUsedAt"`
	ExpiresAt  time.Time `json:"expiresAt"`

	Disk      string `json:"disk"`
	DiskBytes int64  `json:"diskBytes"`
	// Checkpoints is replaced as a whole, never changed in place.
	Checkpoints []Checkpoint `json:"checkpoints,omitempty"`
	// Sandbox is the container that serves the session, and may be gone.
	Sandbox Placement `json:"sandbox"`
	// StateLost says that the interpreter was replaced, and that no call has reported it yet.
	StateLost bool `json:"stateLost,omitempty"`
	// Destroying marks a record that is kept only until all that it names is removed.
	Destroying bool `json:"destroying,omitempty"`
}

// Placement describes a session's sandbox.
type Placement struct {
	ID string `json:"id"`
	// Assets and Protocol tell whether the sandbox's drivers and agent are this server's own.
	Assets      string  `json:"assets"`
	Protocol    int     `json:"protocol"`
	MemoryBytes int64   `json:"memoryBytes"`
	CPUs        float64 `json:"cpus"`
	Pids        int64   `json:"pids"`
}

func (p Placement) speaksOurProtocol() bool { return p.Protocol == wire.Version }

func (r *Record) limits() oci.Limits {
	return oci.Limits{MemoryBytes: r.Sandbox.MemoryBytes, CPUs: r.Sandbox.CPUs, Pids: r.Sandbox.Pids, WorkspaceBytes: r.DiskBytes}
}

// TTL is how long the session lives unused.
func (r *Record) TTL() time.Duration { return time.Duration(r.TTLSeconds) * time.Second }

func (r *Record) key() string {
	key, _, _ := strings.Cut(r.ID, "-")
	return key
}

// usedAt notes a use, which never brings the expiry closer.
func (r *Record) usedAt(when time.Time) {
	if when.After(r.LastUsedAt) {
		r.LastUsedAt = when.UTC()
	}
	if expiry := r.LastUsedAt.Add(r.TTL()); expiry.After(r.ExpiresAt) {
		r.ExpiresAt = expiry
	}
}

// records stores Records as containers.
type records struct {
	client *ctr.Client
	dir    *state.Dir
}

func (s records) store() containers.Store { return s.client.Containerd().ContainerService() }

func (s records) containerID(key string) string { return Kind + "-" + s.dir.ID + "-" + key }

func (s records) container(record *Record) (containers.Container, error) {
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

func (s records) create(ctx context.Context, record *Record) error {
	container, err := s.container(record)
	if err == nil {
		_, err = s.store().Create(context.WithoutCancel(ctx), container)
	}
	return s.client.Explain(err, "record the session")
}

func (s records) update(ctx context.Context, record *Record) error {
	container, err := s.container(record)
	if err == nil {
		_, err = s.store().Update(context.WithoutCancel(ctx), container, "extensions", "labels")
	}
	return s.client.Explain(err, "update the session's record")
}

func (s records) remove(ctx context.Context, key string) error {
	if err := s.store().Delete(context.WithoutCancel(ctx), s.containerID(key)); !errdefs.IsNotFound(err) {
		return s.client.Explain(err, "delete the session's record")
	}
	return nil
}

// get returns nil where there is no record.
func (s records) get(ctx context.Context, key string) (*Record, error) {
	container, err := s.store().Get(ctx, s.containerID(key))
	if errdefs.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, s.client.Explain(err, "read the session's record")
	}
	return decode(container)
}

// all fails on any record that it cannot read, since what no record names gets swept.
func (s records) all(ctx context.Context) ([]*Record, error) {
	found, err := s.store().List(ctx, fmt.Sprintf("labels.%q==%s,labels.%q==%s", state.LabelState, s.dir.ID, state.LabelKind, Kind))
	if err != nil {
		return nil, s.client.Explain(err, "list the sessions")
	}
	all := make([]*Record, len(found))
	for i, container := range found {
		if all[i], err = decode(container); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func decode(container containers.Container) (*Record, error) {
	var record Record
	stored := container.Extensions[extension]
	if stored == nil || json.Unmarshal(stored.GetValue(), &record) != nil || record.ID == "" {
		return nil, fault.New(fault.Unavailable, "the session record %s is damaged; delete that container with ctr", container.ID)
	}
	if record.Format > format {
		return nil, fault.New(fault.Unavailable, "a session was written by a newer ctrbox; upgrade this one, or restart this server")
	}
	return &record, nil
}
