package cluster

import (
	"context"
	"strconv"
	"strings"

	"ctrbox/internal/server/cluster/kube"
	"ctrbox/internal/state"
)

// The labels by which objects are selected.
const (
	clusterLabel = kube.Group + "/cluster"
	replicaLabel = kube.Group + "/replica"
	ownerLabel   = kube.Group + "/owner"
	expiredLabel = kube.Group + "/expired"
)

// placement is the spec of a Session object, and a stored format. The object stands for a key: one name of one owner.
type placement struct {
	Replica string `json:"replica"`
	Owner   string `json:"owner"`
	// Expired says that the name has only sessions that wait to be recovered.
	Expired bool `json:"expired,omitempty"`
	// Writes makes every write a change, and so fails any other write that is still on its way.
	Writes int64 `json:"writes"`
}

type sessionObject = kube.Object[placement]

// sessionObjects are one cluster's Session objects, by key.
type sessionObjects struct {
	kube.Kind[placement]
	cluster string
}

func newSessionObjects(client *kube.Client, cluster string) sessionObjects {
	return sessionObjects{kube.Kind[placement]{Client: client, Name: "Session", Plural: "sessions"}, cluster}
}

func (s sessionObjects) get(ctx context.Context, key string) (*sessionObject, error) {
	return s.Get(ctx, s.cluster+"-"+key)
}

func (s sessionObjects) keyOf(object sessionObject) string {
	return strings.TrimPrefix(object.Metadata.Name, s.cluster+"-")
}

// write creates a key's object if old is nil, and else replaces old.
func (s sessionObjects) write(ctx context.Context, key string, old *sessionObject, spec placement) (*sessionObject, error) {
	object := sessionObject{Metadata: kube.Metadata{Name: s.cluster + "-" + key}, Spec: spec}
	if old != nil {
		object.Metadata, object.Spec.Writes = old.Metadata, old.Spec.Writes+1
	}
	object.Metadata.Labels = map[string]string{
		clusterLabel: s.cluster, replicaLabel: spec.Replica, ownerLabel: ownerValue(spec.Owner), expiredLabel: strconv.FormatBool(spec.Expired),
	}
	return s.Write(ctx, object)
}

// ownerValue is a digest, since a label cannot hold every character of an owner.
func ownerValue(owner string) string { return state.Digest(10, owner) }

// onReplica may be a little out of date.
func (s sessionObjects) onReplica(ctx context.Context, replica string) ([]sessionObject, error) {
	list, err := s.List(ctx, clusterLabel+"="+s.cluster+","+replicaLabel+"="+replica, "0")
	return list.Items, err
}

// unexpiredOf is the selector for the objects that count towards an owner's quota.
func (s sessionObjects) unexpiredOf(owner string) string {
	return ownerLabel + "=" + ownerValue(owner) + "," + clusterLabel + "=" + s.cluster + "," + expiredLabel + "=false"
}
