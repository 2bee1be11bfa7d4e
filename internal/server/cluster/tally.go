package cluster

import (
	"context"
	"sync"
	"time"

	"ctrbox/internal/async/retry"
	"ctrbox/internal/server/cluster/kube"
)

// tallyFor is how long an owner's objects are watched after their last create here.
const tallyFor = 10 * time.Minute

// tallies count the unexpired objects of the owners who create sessions here. A list at each create would have the API server look at every object.
type tallies struct {
	mu  sync.Mutex
	all map[string]*tally
}

// tally follows one owner's objects until its context ends.
type tally struct {
	ctx  context.Context //nolint:containedctx // It is the tally's lifetime.
	stop context.CancelFunc
	idle *time.Timer

	mu sync.Mutex
	// names is as of the version in seen. changed closes when that moves on.
	names   map[string]bool
	seen    kube.Metadata
	changed chan struct{}
}

// count returns how many objects a claim's owner has, with the claim. It reports false if that cannot be told.
func (t *tallies) count(ctx context.Context, sessions sessionObjects, claim *sessionObject) (int, bool) {
	own := t.of(sessions, claim)
	for late := time.After(gatherTimeout); ; {
		own.mu.Lock()
		count, caughtUp, changed := len(own.names), !own.seen.Before(claim.Metadata), own.changed
		own.mu.Unlock()
		if caughtUp {
			return count, true
		}
		select {
		case <-changed:
			continue
		case <-late:
			own.stop()
		case <-own.ctx.Done():
		case <-ctx.Done():
		}
		return 0, false
	}
}

func (t *tallies) of(sessions sessionObjects, claim *sessionObject) *tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	owner := claim.Spec.Owner
	if own := t.all[owner]; own != nil && own.ctx.Err() == nil {
		own.idle.Reset(tallyFor)
		return own
	}
	own := &tally{names: map[string]bool{}, changed: make(chan struct{})}
	own.ctx, own.stop = context.WithCancel(context.Background())
	own.idle, t.all[owner] = time.AfterFunc(tallyFor, own.stop), own
	go func() {
		own.follow(sessions, owner, claim.Metadata.Version)
		own.stop()
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.all[owner] == own {
			delete(t.all, owner)
		}
	}()
	return own
}

func (t *tally) follow(sessions sessionObjects, owner, version string) {
	selector := sessions.unexpiredOf(owner)
	list, err := sessions.List(t.ctx, selector, version)
	if err != nil {
		return
	}
	t.advance(list.Metadata, func() {
		for _, object := range list.Items {
			t.names[object.Metadata.Name] = true
		}
	})
	note := func(object sessionObject, deleted bool) bool {
		t.advance(object.Metadata, func() {
			if t.names[object.Metadata.Name] = true; deleted {
				delete(t.names, object.Metadata.Name)
			}
		})
		return true
	}
	for sessions.Watch(t.ctx, selector, t.seen.Version, note) == nil && retry.Sleep(t.ctx, 10*time.Millisecond) {
	}
}

func (t *tally) advance(to kube.Metadata, change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	close(t.changed)
	t.seen, t.changed = to, make(chan struct{})
}
