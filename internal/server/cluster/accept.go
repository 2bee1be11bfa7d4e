package cluster

import (
	"context"
	"errors"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/server/cluster/kube"
)

var errDraining = fault.Wrap(api.ErrFull, fault.Unavailable, "this replica is being drained, and no other has room for a session; repeat the call later")

// accept gives the request to this replica's engine, or refuses it with api.ErrElsewhere.
func (c *call) accept() api.Pending {
	pending, err := c.tryHere()
	if err != nil {
		return failed(err)
	}
	return pending
}

func (c *call) tryHere() (api.Pending, error) {
	source, err := c.enter(c.key)
	if err != nil {
		return nil, err
	}
	made := source
	if c.makes != "" && c.makes != c.key {
		if made, err = c.enterCopy(); err != nil {
			source.leave(false)
			return nil, err
		}
	}
	departures, pending := source.departures.Load(), c.host.Submit(c.ctx, c.caller, c.request)
	// A move does not wait for what lasts as long as a process does.
	if api.IsEndless(c.request) {
		source.leave(false)
		return pending, nil
	}
	return func() (any, error) {
		result, err := pending()
		if fault.Is(err, fault.NotFound) && source.departures.Load() != departures {
			err = fault.New(fault.Unavailable, "the session moved to another replica during the call, so its outcome is unknown; its files are whole")
		}
		if made != source {
			source.leave(false)
		}
		if made.leave(err != nil); c.action == "destroy" && err == nil {
			go c.tidy(context.WithoutCancel(c.ctx), c.key)
		}
		return result, err
	}, nil
}

// use is a request's hold on a key of this replica.
type use struct {
	*slot
	call *call
	// claimed says that the request counts in making, and wrote that it has written the key's object.
	claimed, wrote bool
}

// enter holds a key that is here, and claims it first if the request makes its session.
func (c *call) enter(key string) (*use, error) {
	waiting, cancel := c.caller.Patient(c.ctx, 0)
	defer cancel()
	s, err := c.slots.lock(waiting, key)
	if err != nil {
		if api.OutOfPatience(waiting) {
			err = fault.New(fault.Busy, "still moving the session to another replica; that goes on, so repeat this call to wait for it")
		}
		return nil, err
	}
	defer s.unlock()
	u := &use{slot: s, call: c}
	var held *api.Holding
	if !s.here || key == c.makes {
		if held, err = c.held(c.ctx, s); err != nil {
			return nil, err
		}
	}
	switch {
	case key != c.makes || held != nil && held.Owner != c.caller.Owner && !c.caller.Admin:
	case held != nil && held.Live:
		// The engine refuses this, unless the session ends first. Its object must then stay for the new one.
		s.making.Add(1)
		u.claimed = true
	case held != nil:
		err = u.claim(held.Owner, true)
	case c.action != "recover":
		err = u.claim(c.caller.Owner, c.action == "fork")
	}
	if err == nil && !s.here {
		err = errElsewhere
	}
	if err != nil {
		return nil, err
	}
	c.slots.retain(s)
	s.running.Add(1)
	return u, nil
}

// enterCopy claims the name of a fork, which must be made on the replica of its source.
func (c *call) enterCopy() (*use, error) {
	u, err := c.enter(c.makes)
	if !errors.Is(err, api.ErrElsewhere) {
		return u, err
	}
	// A replica gives a name up only after it has answered a destroy.
	if object, _ := c.sessions.get(c.ctx, c.makes); object != nil {
		_, _ = api.Do(c.ctx, c.links.to(object.Spec.Replica), c.caller, api.HoldsRequest{Keys: []string{c.makes}, Tidy: true})
	}
	if u, err = c.enter(c.makes); errors.Is(err, api.ErrElsewhere) {
		err = fault.New(fault.AlreadyExists, "the session %q exists already, or has expired and can still be recovered; destroy it first, "+
			"or choose another name for to", c.request.(api.SessionRequest).To)
	}
	return u, err
}

// claim makes the key's object name this replica and a live session, within the owner's quota. It needs the slot's lock.
// mustBeHere says that no other replica could make the session.
func (u *use) claim(owner string, mustBeHere bool) (err error) {
	c := u.call
	// This comes first, so that neither a drain nor another replica's count can miss the session.
	u.making.Add(1)
	defer func() {
		if err != nil {
			u.making.Add(-1)
		}
	}()
	if !mustBeHere && c.members.draining() {
		return errDraining
	}
	spec := placement{Replica: c.name, Owner: owner}
	object, err := c.sessions.write(c.ctx, u.key, nil, spec)
	if errors.Is(err, kube.ErrConflict) {
		if object, err = c.sessions.get(c.ctx, u.key); err == nil && (object == nil || object.Spec.Replica != c.name) {
			return errElsewhere
		} else if err == nil {
			object, err = c.sessions.write(c.ctx, u.key, object, spec)
		}
	}
	if err == nil {
		if err = c.checkQuota(c.ctx, object); fault.Known(err) {
			go c.tidy(context.WithoutCancel(c.ctx), u.key)
		}
	}
	if err == nil {
		u.here, u.claimed, u.wrote = true, true, true
	}
	return c.apiFault(err, "no session can be created")
}

// leave ends the hold. After a failure it gives up a claim at once, so that another replica can try the name.
func (u *use) leave(failed bool) {
	if u.running.Add(-1); u.claimed {
		u.making.Add(-1)
	}
	u.call.slots.release(u.slot)
	if u.wrote && failed {
		u.call.tidy(context.WithoutCancel(u.call.ctx), u.key)
	}
}
