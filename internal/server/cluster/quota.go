package cluster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

// checkQuota refuses a claim that takes its owner past limits.sessions. It counts exactly only at the limit.
func (r *Replica) checkQuota(ctx context.Context, claim *sessionObject) error {
	limit := r.settings.Limits.Sessions
	if count, known := r.tallies.count(ctx, r.sessions, claim); known && count <= limit {
		return nil
	}
	list, err := r.sessions.List(ctx, r.sessions.unexpiredOf(claim.Spec.Owner), claim.Metadata.Version)
	if err != nil || len(list.Items) <= limit {
		return err
	}
	owned := slices.DeleteFunc(list.Items, func(other sessionObject) bool { return other.Metadata.Name == claim.Metadata.Name })
	if count := r.countLive(ctx, owned, claim); count >= limit {
		return fault.New(fault.Busy, "you have %d sessions, which is the limit (limits.sessions); destroy one first", count)
	}
	return nil
}

// countLive asks the replicas, since an object outlasts its session for a while. Of the claims that are under way, the earlier ones win.
func (r *Replica) countLive(ctx context.Context, objects []sessionObject, claim *sessionObject) int {
	ctx, cancel := context.WithTimeout(ctx, gatherTimeout)
	defer cancel()
	byReplica := map[string][]sessionObject{}
	for _, object := range objects {
		byReplica[object.Spec.Replica] = append(byReplica[object.Spec.Replica], object)
	}
	var count atomic.Int64
	var asking sync.WaitGroup
	for replica, objects := range byReplica {
		asking.Go(func() {
			service, keys := r.links.to(replica), make([]string, len(objects))
			if replica == r.name {
				service = forwarded{r}
			}
			for i, object := range objects {
				keys[i] = r.sessions.keyOf(object)
			}
			answer, err := api.Do(ctx, service, itself, api.HoldsRequest{Keys: keys})
			for i, key := range keys {
				if err != nil || slices.Contains(answer.Live, key) || slices.Contains(answer.Making, key) && objects[i].Metadata.Before(claim.Metadata) {
					count.Add(1)
				}
			}
		})
	}
	asking.Wait()
	return int(count.Load())
}

// holds waits for no slot's lock unless it is asked to tidy, since replicas that count at the same time each hold one.
func (r *Replica) holds(ctx context.Context, request api.HoldsRequest) (*api.HoldsResult, error) {
	result, making := &api.HoldsResult{}, r.slots.making()
	for _, key := range request.Keys {
		if request.Tidy {
			r.tidy(ctx, key)
		}
		held, err := r.host.Holding(ctx, key)
		if err != nil {
			return nil, err
		}
		if making[key] {
			result.Making = append(result.Making, key)
		}
		if held != nil {
			result.Held = append(result.Held, key)
		}
		if held != nil && held.Live {
			result.Live = append(result.Live, key)
		}
	}
	return result, nil
}
