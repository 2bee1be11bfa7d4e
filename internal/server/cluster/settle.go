package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/server/cluster/kube"
)

const (
	reconcileEvery = time.Minute
	// reconcileRetry comes sooner, since a copy in transit may be waiting to be settled.
	reconcileRetry = 2 * time.Second
)

// held returns what this replica has under a locked slot's key, or nil. It asks the API only about a copy in transit.
func (r *Replica) held(ctx context.Context, s *slot) (*api.Holding, error) {
	held, err := r.host.Holding(ctx, s.key)
	if err == nil && held != nil && held.InTransit {
		held, err = r.settle(ctx, s, api.Expire)
		err = r.apiFault(err, "the move of this session cannot be finished")
	}
	if err == nil && held != nil {
		s.here = true
	}
	return held, err
}

// tidy settles a key. What it misses, reconcile finds.
func (r *Replica) tidy(ctx context.Context, key string) { _ = r.settleKey(ctx, key) }

func (r *Replica) settleKey(ctx context.Context, key string) error {
	s, err := r.slots.lock(ctx, key)
	if err != nil {
		return err
	}
	defer s.unlock()
	_, err = r.settle(ctx, s, api.Expire)
	return err
}

// settle makes a locked slot's object and record agree, and returns what this replica then has.
// ifLost is the fate of a copy in transit that has no object. After a crash, either the session was destroyed or the object was lost.
func (r *Replica) settle(ctx context.Context, s *slot, ifLost api.Fate) (held *api.Holding, err error) {
	for range maxAttempts {
		if held, err = r.settleOnce(ctx, s, ifLost); !errors.Is(err, kube.ErrConflict) {
			break
		}
	}
	return held, err
}

func (r *Replica) settleOnce(ctx context.Context, s *slot, ifLost api.Fate) (*api.Holding, error) {
	making := s.making.Load() > 0
	s.here = s.here && making
	held, err := r.host.Holding(ctx, s.key)
	if err != nil {
		return nil, err
	}
	object, err := r.sessions.get(ctx, s.key)
	if err == nil && held != nil && held.InTransit {
		if object, err = r.endTransit(ctx, s.key, object, ifLost); err == nil {
			held, err = r.host.Holding(ctx, s.key)
		}
	}
	if err != nil {
		return nil, err
	}
	s.here = s.here || held != nil
	switch mine := object != nil && object.Spec.Replica == r.name; {
	case making:
	case held == nil && mine:
		err = r.sessions.Delete(ctx, object.Metadata)
	case held == nil:
	case object == nil || mine && object.Spec.Expired == held.Live:
		_, err = r.sessions.write(ctx, s.key, object, placement{Replica: r.name, Owner: held.Owner, Expired: !held.Live})
	case !mine:
		r.log.Warn("two replicas have a session of one name; this one's is reached only through this replica, so copy its files and destroy it",
			zap.String("key", s.key), zap.String("owner", held.Owner), zap.String("other", object.Spec.Replica))
	}
	return held, err
}

// endTransit keeps this replica's copy if the object names it, and deletes the copy otherwise.
// It writes the object first. That fails a commit which is still on its way, so the answer holds for good.
func (r *Replica) endTransit(ctx context.Context, key string, object *sessionObject, ifLost api.Fate) (*sessionObject, error) {
	if object == nil {
		return nil, r.host.Settle(ctx, key, ifLost, "")
	}
	object, err := r.sessions.write(ctx, key, object, object.Spec)
	if err != nil {
		return nil, err
	}
	fate := api.Delete
	if object.Spec.Replica == r.name {
		fate = api.Keep
	}
	return object, r.host.Settle(ctx, key, fate, object.Spec.Replica)
}

func (r *Replica) reconcileEvery(ctx context.Context) {
	for {
		pause := reconcileEvery
		if err := r.reconcile(ctx); err != nil {
			r.log.Debug("the objects are not yet in line with the sessions", zap.Error(err))
			pause = reconcileRetry
		}
		if !retry.Sleep(ctx, pause) {
			return
		}
	}
}

// reconcile settles each key whose object and record differ: after an expiry, a crash, or the loss of objects.
func (r *Replica) reconcile(ctx context.Context) error {
	holdings, err := r.host.Holdings(ctx)
	if err != nil {
		return err
	}
	objects, err := r.sessions.onReplica(ctx, r.name)
	if err != nil {
		return err
	}
	unmatched := map[string]placement{}
	for _, object := range objects {
		unmatched[r.sessions.keyOf(object)] = object.Spec
	}
	for _, held := range holdings {
		if spec, found := unmatched[held.Key]; found && spec.Expired != held.Live && !held.InTransit {
			delete(unmatched, held.Key)
		} else {
			unmatched[held.Key] = spec
		}
	}
	for key := range unmatched {
		err = cmp.Or(err, r.settleKey(ctx, key))
	}
	return err
}
