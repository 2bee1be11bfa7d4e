package cluster

import (
	"context"
	"crypto/tls"
	"net"
	"sync"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/server/admission"
	"ctrbox/internal/server/relay"
	"ctrbox/internal/sys/sockets"
)

// Serve answers the other replicas, and keeps this one's objects up to date, until the gate closes. It returns once ctx has ended the last call.
func (r *Replica) Serve(ctx context.Context, gate *admission.Gate) {
	var serving, upkeep sync.WaitGroup
	defer serving.Wait()
	open, stop := context.WithCancel(ctx)
	upkeep.Go(func() { r.members.follow(open) })
	upkeep.Go(func() { r.reconcileEvery(open) })
	serving.Go(func() {
		<-gate.Closing()
		_ = r.listener.Close()
		stop()
		upkeep.Wait()
		r.signOff(context.WithoutCancel(ctx))
	})
	r.log.Info("serving the other replicas", zap.String("replica", r.name), zap.Stringer("at", r.listener.Addr()))
	server := relay.NewServer(forwarded{r}, r.settings, gate, r.log)
	report := func(err error) { r.log.Warn("cannot accept a replica", zap.Error(err)) }
	sockets.ServeEach(r.listener, report, func(conn net.Conn) {
		greeting, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		if err := conn.(*tls.Conn).HandshakeContext(greeting); err != nil {
			r.log.Debug("refused a connection without the cluster's secret", zap.Stringer("from", conn.RemoteAddr()), zap.Error(err))
			_ = conn.Close()
			return
		}
		server.ServeReplica(ctx, conn, r.name)
	})
}

// signOff spares the others from waiting for an address that is gone. A replica that is drained leaves, so that no list calls it missing.
func (r *Replica) signOff(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	var err error
	if r.members.draining() && r.isEmpty(ctx) {
		err = r.members.leave(ctx)
	} else {
		err = r.members.publish(ctx, func(own *member) { own.Address = "" })
	}
	if err != nil {
		r.log.Warn("the Kubernetes API was not told that this replica stops", zap.Error(err))
	}
}

func (r *Replica) isEmpty(ctx context.Context) bool {
	keys, err := r.keysHere(ctx)
	return err == nil && len(keys) == 0
}

// forwarded does what another replica asks of this one. It passes nothing on, so no request goes round.
type forwarded struct{ *Replica }

func (f forwarded) Submit(ctx context.Context, caller api.Caller, request any) api.Pending {
	if carried, ok := request.(api.TunnelRequest); ok {
		return tunnel(ctx, carried, f.Submit(ctx, caller, carried.Connect))
	}
	if c := f.newCall(ctx, caller, request); c != nil {
		return c.inLine(c.accept)
	}
	return func() (any, error) {
		switch request := request.(type) {
		case api.ExecuteRequest:
			return f.runIfRoom(ctx, caller, request)
		case api.HoldsRequest:
			return f.holds(ctx, request)
		case api.TakeRequest:
			return &api.Done{}, f.take(ctx, request)
		case api.PartRequest:
			return &api.Done{}, f.host.WritePart(ctx, request)
		case api.CancelRequest:
			f.Cancel(caller.Owner, request.Session, request.Message)
			return &api.Done{}, nil
		case api.HandedRequest:
			// A miss is no error, since most replicas lack any given file.
			content, size, err := f.ReadHanded(caller.Owner, request.URI, request.Offset, request.Limit)
			return &api.HandedResult{Found: err == nil, Content: content, Size: size}, nil
		}
		return f.host.Submit(ctx, caller, request)()
	}
}
