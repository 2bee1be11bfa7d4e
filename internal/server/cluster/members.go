package cluster

import (
	"context"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/async/retry"
	"ctrbox/internal/config"
	"ctrbox/internal/server/cluster/kube"
	"ctrbox/internal/state"
)

// member is the spec of a Replica object, and a stored format.
type member struct {
	// Address is empty while the replica is stopped.
	Address string `json:"address,omitempty"`
	// Draining says that it takes no more sessions.
	Draining bool `json:"draining,omitempty"`
}

// members keeps this replica's object up to date, and a copy of all the others. That copy outlasts an outage of the API, and a restart during one.
type members struct {
	kind          kube.Kind[member]
	cluster, name string
	// file holds others. It is only a cache.
	file string
	log  *zap.Logger
	// publishing is held while this replica's object is written.
	publishing sync.Mutex

	mu  sync.Mutex
	own member
	// others is nil until the API has answered for the first time.
	others map[string]member
}

func newMembers(client *kube.Client, settings *config.Config, log *zap.Logger, address string) *members {
	m := &members{
		kind: kube.Kind[member]{Client: client, Name: "Replica", Plural: "replicas"}, file: filepath.Join(settings.StateDir, "replicas.json"), log: log,
		cluster: settings.Cluster.Name, name: settings.Cluster.Replica, own: member{Address: address},
	}
	saved, _ := os.ReadFile(m.file)
	_ = json.Unmarshal(saved, &m.others)
	return m
}

func (m *members) save() {
	m.mu.Lock()
	content, _ := json.Marshal(m.others)
	m.mu.Unlock()
	if err := state.WriteFile(m.file, content); err != nil {
		m.log.Warn("cannot save the other replicas' addresses", zap.Error(err))
	}
}

func (m *members) selector() string { return clusterLabel + "=" + m.cluster }

func (m *members) self() member {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.own
}

func (m *members) draining() bool { return m.self().Draining }

func (m *members) anyDraining() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, other := range m.others {
		if other.Draining {
			return true
		}
	}
	return m.own.Draining
}

// publish writes this replica's object, if that differs from what alter makes of its spec. After a failure the spec is as before.
func (m *members) publish(ctx context.Context, alter func(*member)) error {
	m.publishing.Lock()
	defer m.publishing.Unlock()
	own := m.self()
	alter(&own)
	object, err := m.kind.Get(ctx, m.name)
	if err == nil && (object == nil || object.Spec != own) {
		metadata := kube.Metadata{Name: m.name, Labels: map[string]string{clusterLabel: m.cluster}}
		if object != nil {
			metadata.Version = object.Metadata.Version
		}
		_, err = m.kind.Write(ctx, kube.Object[member]{Metadata: metadata, Spec: own})
	}
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.own = own
	}
	return err
}

// leave deletes this replica's object.
func (m *members) leave(ctx context.Context) error {
	object, err := m.kind.Get(ctx, m.name)
	if object == nil {
		return err
	}
	return m.kind.Delete(ctx, object.Metadata)
}

// follow keeps the copy up to date until ctx ends.
func (m *members) follow(ctx context.Context) {
	for healthy := true; ; {
		err := m.publish(ctx, func(*member) {})
		var list kube.List[member]
		if err == nil {
			list, err = m.kind.List(ctx, m.selector(), "")
		}
		if err == nil {
			m.replace(list.Items)
			_ = m.kind.Watch(ctx, m.selector(), list.Metadata.Version, m.changed)
		} else if healthy && ctx.Err() == nil {
			m.log.Warn("the Kubernetes API failed, so no session can be created", zap.Error(err))
		}
		if healthy = err == nil; !retry.Sleep(ctx, time.Second) {
			return
		}
	}
}

func (m *members) replace(all []kube.Object[member]) {
	defer m.save()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.others = map[string]member{}
	for _, object := range all {
		m.others[object.Metadata.Name] = object.Spec
	}
	delete(m.others, m.name)
}

// changed ends the watch if this replica's own object has to be written again.
func (m *members) changed(object kube.Object[member], deleted bool) bool {
	defer m.save()
	m.mu.Lock()
	defer m.mu.Unlock()
	switch name := object.Metadata.Name; {
	case name == m.name:
		return !deleted && object.Spec == m.own
	case deleted:
		delete(m.others, name)
	default:
		m.others[name] = object.Spec
	}
	return true
}

// address is empty for a replica that is stopped, or not known.
func (m *members) address(name string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.others[name].Address
}

// names lists the other replicas. known is false until the API has answered.
func (m *members) names() (names []string, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.others)), m.others != nil
}

// takers lists, in random order, the other replicas that take new work.
func (m *members) takers() (names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, other := range m.others {
		if other.Address != "" && !other.Draining {
			names = append(names, name)
		}
	}
	rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names
}
