package cluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/retry"
)

// A move has these steps. Either replica may be killed at any of them.
//
//  1. The source stops the session, and marks its copy as in transit.
//  2. The target fetches the disks and the snapshots that it lacks, and stores a copy with the same mark.
//  3. The target writes its own name into the session's object, unless that has changed since step 1. This is the commit.
//  4. Each settles its copy by the object: one keeps it, and the other deletes it. A replica that was killed does so when it is back.

const parallelMoves = 4

var errNoTaker = fault.New(fault.Unavailable, "no other replica runs and takes sessions; start one, and drain again")

// drain hands every session to the other replicas, and has this one take no more.
func (r *Replica) drain(ctx context.Context, caller api.Caller, request api.DrainRequest) (*api.DrainResult, error) {
	if err := caller.NeedAdmin("drain a replica"); err != nil {
		return nil, err
	}
	if !request.Cancel && len(r.members.takers()) == 0 {
		return nil, errNoTaker
	}
	result := &api.DrainResult{Replica: r.name}
	err := r.members.publish(ctx, func(own *member) { own.Draining = !request.Cancel })
	if err != nil || request.Cancel {
		return result, r.apiFault(err, "the other replicas cannot be told")
	}
	// A fork, or a create that was under way, can add a session meanwhile.
	for r.members.draining() {
		keys, err := r.keysHere(ctx)
		if err != nil {
			return result, err
		} else if len(keys) == 0 {
			return result, r.apiFault(r.reconcile(ctx), "this replica's last claims cannot be given up")
		}
		if err := r.moveAll(ctx, caller, keys, result); err != nil {
			return result, err
		}
	}
	return result, fault.New(fault.Unavailable, "the drain was cancelled; drain again to move the other sessions")
}

func (r *Replica) keysHere(ctx context.Context) ([]string, error) {
	keys := r.slots.making()
	holdings, err := r.host.Holdings(ctx)
	for _, held := range holdings {
		keys[held.Key] = true
	}
	return slices.Sorted(maps.Keys(keys)), err
}

// moveAll goes on after a failure, and returns the first.
func (r *Replica) moveAll(ctx context.Context, caller api.Caller, keys []string, result *api.DrainResult) error {
	var moving errgroup.Group
	moving.SetLimit(parallelMoves)
	var mu sync.Mutex
	left := len(keys)
	for _, key := range keys {
		moving.Go(func() error {
			moved, err := r.moveAnywhere(ctx, key)
			if err != nil {
				return fmt.Errorf("the one whose id begins with %s failed with %w", key, err)
			}
			mu.Lock()
			defer mu.Unlock()
			if left--; moved {
				result.Moved++
			}
			if caller.Progress != nil {
				caller.Progress(fmt.Sprintf("%d moved, %d left", result.Moved, left))
			}
			return nil
		})
	}
	if err := moving.Wait(); err != nil {
		return cmp.Or(ctx.Err(), fault.New(fault.Unavailable, "%d sessions were not moved, so do not scale down yet; each is whole, and %v", left, err))
	}
	return nil
}

func (r *Replica) moveAnywhere(ctx context.Context, key string) (moved bool, err error) {
	err = errNoTaker
	for _, target := range r.spillTo() {
		if !r.members.draining() {
			return false, nil
		}
		// Stopping the session costs it its variables, so the target must be seen to answer first.
		if _, err = api.Do(ctx, r.links.to(target), itself, api.HoldsRequest{}); err != nil {
			continue
		}
		if moved, err = r.move(ctx, key, target); err == nil {
			break
		}
	}
	return moved, r.apiFault(err, "no session can be moved")
}

// move reports false if there was nothing to move.
func (r *Replica) move(ctx context.Context, key, target string) (bool, error) {
	s, err := r.slots.lock(ctx, key)
	if err != nil {
		return false, err
	}
	defer s.unlock()
	// New requests wait for the lock. Those that are under way get the time that a stopping daemon would give them.
	for began := time.Now(); s.running.Load() > 0 && (s.making.Load() > 0 || time.Since(began) < r.settings.Server.Drain.Std()); {
		if !retry.Sleep(ctx, 10*time.Millisecond) {
			return false, ctx.Err()
		}
	}
	if held, err := r.settle(ctx, s, api.Expire); held == nil || err != nil {
		return false, err
	}
	object, err := r.sessions.get(ctx, key)
	if err != nil {
		return false, err
	} else if object == nil || object.Spec.Replica != r.name {
		return false, fault.New(fault.AlreadyExists, "another replica has a session of the same name; copy this one's files, and destroy it")
	}
	s.departures.Add(1)
	manifest, err := r.host.Pack(ctx, key)
	if manifest != nil {
		_, err = api.Do(ctx, r.links.to(target), itself, api.TakeRequest{Key: key, From: r.name, Version: object.Metadata.Version, Manifest: manifest})
	}
	// Only the object tells what has happened: the target may have committed although its answer was lost.
	ifLost := api.Keep
	if err == nil {
		ifLost = api.Delete
	}
	held, unsettled := r.settle(context.WithoutCancel(ctx), s, ifLost)
	if unsettled != nil || held == nil {
		return unsettled == nil && manifest != nil, unsettled
	}
	return false, cmp.Or(err, errElsewhere)
}

// take is the target's part of a move.
func (r *Replica) take(ctx context.Context, request api.TakeRequest) error {
	s, err := r.slots.lock(ctx, request.Key)
	if err != nil {
		return err
	}
	defer s.unlock()
	s.making.Add(1)
	defer s.making.Add(-1)
	if r.members.draining() {
		return errDraining
	}
	if held, err := r.held(ctx, s); err != nil {
		return err
	} else if held != nil {
		return fault.New(fault.AlreadyExists, "the replica %s has a session of the same name; copy its files, and destroy it", r.name)
	}
	s.here = false
	err = r.host.Unpack(ctx, request.Manifest, func(part api.PartRequest) io.ReadCloser { return r.fetch(ctx, request.From, part) })
	if err == nil {
		err = r.commit(ctx, request)
	}
	if err != nil {
		_, _ = r.settle(context.WithoutCancel(ctx), s, api.Delete)
	} else {
		_, err = r.settle(context.WithoutCancel(ctx), s, api.Keep)
	}
	return r.apiFault(err, "the move cannot be finished")
}

func (r *Replica) commit(ctx context.Context, request api.TakeRequest) error {
	object, err := r.sessions.get(ctx, request.Key)
	if err != nil {
		return err
	} else if object == nil || object.Metadata.Version != request.Version {
		return fault.New(fault.Unavailable, "the move was called off; drain again")
	}
	spec := object.Spec
	spec.Replica = r.name
	_, err = r.sessions.write(ctx, request.Key, object, spec)
	return err
}

// fetch returns a stream that ends in an error unless the whole part has come.
func (r *Replica) fetch(ctx context.Context, from string, part api.PartRequest) io.ReadCloser {
	reader, writer := io.Pipe()
	part.Sink = writer
	go func() {
		_, err := api.Do(ctx, r.links.to(from), itself, part)
		writer.CloseWithError(err)
	}()
	return reader
}
