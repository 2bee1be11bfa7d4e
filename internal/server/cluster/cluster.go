// Package cluster makes several daemons answer as one. Each is a replica, with its own containerd and its own state folder.
//
// All that replicas share is objects in the Kubernetes API. A Replica object has a replica's address, and a Session object says
// which replica has a session. Creating the Session object is the lock on the session's name.
//
// A Replica is an api.Service around its engine. It forwards a request to the replica that has the session, over a relay
// with mutual TLS, and remembers that place. It asks the API only when it does not know the place, or the place turns out wrong.
package cluster

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/internal/engine/dispatch"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/server/cluster/kube"
)

// Host is a replica's own engine.
type Host interface {
	api.Service
	Holding(ctx context.Context, key string) (*api.Holding, error)
	Holdings(ctx context.Context) ([]api.Holding, error)
	Pack(ctx context.Context, key string) (manifest []byte, _ error)
	WritePart(ctx context.Context, part api.PartRequest) error
	Unpack(ctx context.Context, manifest []byte, fetch func(api.PartRequest) io.ReadCloser) error
	Settle(ctx context.Context, key string, fate api.Fate, replica string) error
}

// Replica is safe for concurrent use.
type Replica struct {
	// Cancel and ReadHanded answer the other replicas, for what a front end keeps outside the engine. Set them before Serve.
	Cancel     func(owner, session string, message []byte)
	ReadHanded func(owner, uri string, offset, limit int64) (content []byte, size int64, _ error)

	name     string
	settings *config.Config
	log      *zap.Logger
	host     Host
	listener net.Listener

	sessions sessionObjects
	members  *members
	links    *links
	places   places
	slots    slots
	tallies  tallies
	// line keeps the requests to a session in order while their place is looked up.
	line *dispatch.Dispatcher
	// oneShots counts those that run here.
	oneShots atomic.Int64
}

var _ api.Service = (*Replica)(nil)

// Listen opens the port for the other replicas. It does not talk to the API.
func Listen(settings *config.Config, log *zap.Logger, host Host) (*Replica, error) {
	own := settings.Cluster
	client, err := kube.NewClient(own.API, own.Account)
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "cannot read the service account (%v); mount it in the pod, or correct cluster.account", err)
	}
	secured, err := sharedTLS(own.Secret)
	if err != nil {
		return nil, err
	}
	// The calls of a replica whose machine is gone end after ten seconds.
	listening := net.ListenConfig{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: time.Second, Count: 5}}
	listener, err := listening.Listen(context.Background(), "tcp", net.JoinHostPort(own.Host, strconv.Itoa(own.Port)))
	if err != nil {
		return nil, fault.New(fault.Unavailable, "cannot listen for the other replicas (%v); correct cluster.host or cluster.port", err)
	}
	r := &Replica{
		name: own.Replica, settings: settings, log: log, host: host, listener: tls.NewListener(listener, secured),
		sessions: newSessionObjects(client, own.Name), members: newMembers(client, settings, log, listener.Addr().String()),
		line: dispatch.New(settings.Limits.Queue), tallies: tallies{all: map[string]*tally{}},
	}
	r.links = &links{members: r.members, tls: secured, open: map[linkKey]*link{}}
	return r, nil
}

// Submit sends a request to the replica that should do it, or to all of them.
func (r *Replica) Submit(ctx context.Context, caller api.Caller, request any) api.Pending {
	if caller.Since.IsZero() {
		caller.Since = time.Now()
	}
	if c := r.newCall(ctx, caller, request); c != nil {
		return c.route()
	}
	return func() (any, error) {
		switch request := request.(type) {
		case api.ExecuteRequest:
			return r.oneShot(ctx, caller, request)
		case api.SessionRequest:
			if actionOf(request) == "list" {
				return r.list(ctx, caller, request)
			}
		case api.InspectRequest:
			return r.inspect(ctx, caller, request)
		case api.SecurityRequest:
			return r.security(ctx, caller, request)
		case api.AuditRequest:
			return r.audit(ctx, caller, request)
		case api.DrainRequest:
			return r.drain(ctx, caller, request)
		}
		return r.host.Submit(ctx, caller, request)()
	}
}

func actionOf(request api.SessionRequest) string {
	action, _ := params.Choice(request, "Action", request.Action) // The engine refuses a wrong one.
	return action
}

func failed(err error) api.Pending { return func() (any, error) { return nil, err } }

// apiFault explains a failure of the Kubernetes API. Its details are for the operator.
func (r *Replica) apiFault(err error, consequence string) error {
	if err == nil || fault.Known(err) {
		return err
	}
	r.log.Warn("the Kubernetes API failed", zap.Error(err))
	return fault.Wrap(err, fault.Unavailable,
		"the Kubernetes API does not answer, so %s; repeat the call later. One-shots and existing sessions go on", consequence)
}
