package cluster

import (
	"context"
	"errors"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

// maxSpills is how many other replicas a full one tries.
const maxSpills = 3

func (r *Replica) spillTo() []string {
	takers := r.members.takers()
	return takers[:min(len(takers), maxSpills)]
}

// oneShot runs code here, or on another replica if this one is full. If those that it tries are full too, the call waits in the queue here.
func (r *Replica) oneShot(ctx context.Context, caller api.Caller, request api.ExecuteRequest) (any, error) {
	result, full := r.runIfRoom(ctx, caller, request)
	if !errors.Is(full, api.ErrFull) {
		return result, full
	}
	for _, other := range r.spillTo() {
		if result, err := r.links.submit(ctx, other, caller, request)(); !errors.Is(err, api.ErrFull) && !errors.Is(err, errAway) {
			return result, err
		}
	}
	if !errors.Is(full, errPoolFull) {
		return nil, full
	}
	r.oneShots.Add(1)
	defer r.oneShots.Add(-1)
	return r.host.Submit(ctx, caller, request)()
}

var errPoolFull = fault.Wrap(api.ErrFull, fault.Busy, "every sandbox is in use (pool.max); repeat the call once others have finished")

func (r *Replica) runIfRoom(ctx context.Context, caller api.Caller, request api.ExecuteRequest) (any, error) {
	defer r.oneShots.Add(-1)
	if r.oneShots.Add(1) > int64(r.settings.Pool.Max) {
		return nil, errPoolFull
	}
	return r.host.Submit(ctx, caller, request)()
}
