package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/server/relay"
)

const (
	dialTimeout = 3 * time.Second
	idleFor     = time.Minute
)

// errAway is the cause of the fault of a request that has not reached its replica.
var errAway = errors.New("the replica is away")

// links holds the connections to the other replicas. Each serves one caller, so that the other end admits them as it does its own.
type links struct {
	members *members
	tls     *tls.Config
	// timedOut holds, by address, when a dial last got no answer.
	timedOut sync.Map

	mu   sync.Mutex
	open map[linkKey]*link
}

type linkKey struct {
	replica, caller string
	// lane 0 is shared, and keeps requests in order. A request with streams has a lane to itself, since its reader may be slow.
	lane int
}

type link struct {
	*relay.Client
	users int
	idle  *time.Timer
}

// submit forwards a request.
func (l *links) submit(ctx context.Context, replica string, caller api.Caller, request any) api.Pending {
	if connect, ok := request.(api.ConnectRequest); ok {
		return l.connect(ctx, replica, caller, connect)
	}
	key := linkKey{replica: replica, caller: fmt.Sprint(caller.Owner, " ", caller.Admin, " ", caller.User)}
	l.mu.Lock()
	if hasStreams(request) {
		for key.lane = 1; l.open[key] != nil && l.open[key].users > 0; {
			key.lane++
		}
	}
	used := l.open[key]
	if used == nil {
		hello := relay.Hello{Admin: caller.Admin, Forwarded: &relay.Forwarded{To: replica, Owner: caller.Owner, User: caller.User}}
		used = &link{Client: relay.NewClient(route{l, replica}, hello), idle: time.AfterFunc(idleFor, func() { l.closeIdle(key) })}
		l.open[key] = used
	}
	used.users++
	l.mu.Unlock()
	pending := used.Submit(ctx, caller, request)
	return func() (any, error) {
		result, err := pending()
		l.mu.Lock()
		defer l.mu.Unlock()
		used.users--
		used.idle.Reset(idleFor)
		return result, err
	}
}

// hasStreams passes over a Handover, which goes to this replica's disk and never waits for a client.
func hasStreams(request any) bool {
	switch request := request.(type) {
	case api.ExecuteRequest:
		return request.Streams != nil
	case api.FileRequest:
		return request.Source != nil || request.Sink != nil
	}
	return relay.HasStreams(request)
}

func (l *links) closeIdle(key linkKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if idle := l.open[key]; idle != nil && idle.users == 0 {
		delete(l.open, key)
		go idle.Close()
	}
}

// to returns another replica as a service.
func (l *links) to(replica string) api.Service { return route{l, replica} }

// route leads to one replica, wherever its object says that it is now.
type route struct {
	*links
	replica string
}

func (r route) Submit(ctx context.Context, caller api.Caller, request any) api.Pending {
	return r.submit(ctx, r.replica, caller, request)
}

func (r route) Dial(ctx context.Context) (io.ReadWriteCloser, error) {
	address := r.members.address(r.replica)
	// Calls dial one after another, so without this each would add its own wait.
	if when, found := r.timedOut.Load(address); address == "" || found && time.Since(when.(time.Time)) < dialTimeout {
		return nil, errAway
	}
	dialer := tls.Dialer{Config: r.tls, NetDialer: &net.Dialer{Timeout: dialTimeout}}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if os.IsTimeout(err) && ctx.Err() == nil {
		r.timedOut.Store(address, time.Now())
	}
	return conn, err
}

func (r route) Explain(err error) error {
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return fault.Wrap(errAway, fault.Unavailable, "the replica %s has another secret than this one; the operator must give all the same", r.replica)
	}
	return fault.Wrap(errAway, fault.Unavailable, "the replica %s is away, and its sessions with it; their files are kept, so repeat the call later", r.replica)
}
