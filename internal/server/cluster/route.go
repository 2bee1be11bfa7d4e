package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/dispatch"
	"ctrbox/internal/session"
)

// maxAttempts bounds how often a request follows a session that keeps changing its place.
const maxAttempts = maxSpills + 4

// call is a request that names a session.
type call struct {
	*Replica
	ctx     context.Context //nolint:containedctx // A call is one request.
	caller  api.Caller
	request any
	action  string
	key     string
	// makes is the key that the request would give a live session, if any.
	makes string

	// at is the replica of the present attempt.
	at string
}

// newCall returns nil for a request that names no session, or names it so that the engine refuses it.
func (r *Replica) newCall(ctx context.Context, caller api.Caller, request any) *call {
	c := &call{Replica: r, ctx: ctx, caller: caller, request: request}
	var name, to string
	switch request := request.(type) {
	case api.ExecuteRequest:
		name = request.Session
	case api.InstallRequest:
		name = request.Session
	case api.FileRequest:
		name = request.Session
	case api.ProcessRequest:
		name = request.Session
	case api.PipedRequest:
		name = request.Session
	case api.TreeRequest:
		name = request.Session
	case api.ConnectRequest:
		name = request.Session
	case api.SessionRequest:
		name, to, c.action = request.Name, request.To, actionOf(request)
		if c.action == "" || c.action == "list" {
			return nil
		}
	}
	ref, err := session.ParseRef(caller, name)
	if err != nil || c.action == "create" && ref.IsID() {
		return nil
	}
	switch c.key = ref.Key; c.action {
	case "create", "recover":
		c.makes = c.key
	case "fork":
		if copied, err := session.ParseRef(caller, to); err == nil && !copied.IsID() && copied.Key != c.key {
			c.makes = copied.Key
		}
	}
	return c
}

// inLine calls submit after that of each earlier request to the same sessions.
func (c *call) inLine(submit func() api.Pending) api.Pending {
	places := []dispatch.Place{{Key: c.key, Order: dispatch.Quick}}
	if c.makes != "" && c.makes != c.key {
		places = append(places, dispatch.Place{Key: c.makes, Order: dispatch.Quick})
	}
	submitted := dispatch.Do(c.ctx, c.line, c.caller, places, func() (api.Pending, error) { return submit(), nil })
	return func() (any, error) {
		pending, err := submitted()
		if err != nil {
			return nil, err
		}
		return pending()
	}
}

// route does the request where its session is.
func (c *call) route() api.Pending {
	first := c.inLine(c.start)
	return func() (any, error) {
		var spills []string
		var full error
		result, err := first()
		for range maxAttempts {
			pending := api.Pending(nil)
			switch isFull, isAway := errors.Is(err, api.ErrFull), errors.Is(err, errAway); {
			case c.action == "create" && (isFull || isAway && full != nil):
				if full == nil {
					full, spills = err, c.spillTo()
				}
				if len(spills) == 0 {
					return nil, full
				}
				pending, spills = c.submitAt(spills[0]), spills[1:]
			case isAway || errors.Is(err, api.ErrElsewhere):
				pending = c.follow(err)
			}
			if pending == nil {
				c.forgetIfStale(err)
				return result, err
			}
			result, err = pending()
		}
		return result, err
	}
}

// start submits the first attempt. It looks a session up itself, so that the requests behind it find the place known.
func (c *call) start() api.Pending {
	if place := c.places.get(c.caller.Owner, c.key); place != "" && c.action != "create" {
		return c.submitAt(place)
	}
	if c.action == "create" && c.members.draining() {
		if takers := c.members.takers(); len(takers) > 0 {
			return c.submitAt(takers[0])
		}
	}
	if pending := c.submitIfHere(); pending != nil {
		return pending
	}
	c.at = c.name
	return c.follow(errElsewhere)
}

// submitIfHere returns nil if the session is elsewhere.
func (c *call) submitIfHere() api.Pending {
	pending, err := c.tryHere()
	if errors.Is(err, api.ErrElsewhere) {
		return nil
	}
	if c.at = c.name; err != nil {
		return failed(err)
	}
	return pending
}

func (c *call) submitAt(replica string) api.Pending {
	if c.at = replica; replica == c.name {
		c.places.set(c.caller.Owner, c.key, "")
		return c.accept()
	}
	c.places.set(c.caller.Owner, c.key, replica)
	if c.action == "fork" && c.makes != "" {
		c.places.set(c.caller.Owner, c.makes, replica)
	}
	return c.links.submit(c.ctx, replica, c.caller, c.request)
}

// follow submits the next attempt, after a replica has not had the session or has not answered. It returns nil if that failure stands.
func (c *call) follow(failure error) api.Pending {
	// It may have moved to this very replica.
	if c.at != c.name && c.action != "create" {
		if pending := c.submitIfHere(); pending != nil {
			return pending
		}
	}
	place, err := c.locate()
	isAway := errors.Is(failure, errAway)
	switch {
	case isAway && (err != nil || place == c.at):
		return nil
	case err != nil:
		return failed(err)
	case c.action == "create":
		return c.submitAt(cmp.Or(place, c.name))
	case place == "" || place == c.at:
		// The engine has the words for a session that does not exist.
		c.at = c.name
		return c.host.Submit(c.ctx, c.caller, c.request)
	}
	return c.submitAt(place)
}

// forgetIfStale drops the remembered place of a session that is here, or destroyed.
func (c *call) forgetIfStale(outcome error) {
	if c.at == c.name || c.action == "destroy" && outcome == nil {
		c.places.set(c.caller.Owner, c.key, "")
	}
}

// locate returns the replica that has the session, or "". While the API is down it asks the replicas themselves.
func (c *call) locate() (string, error) {
	object, err := c.sessions.get(c.ctx, c.key)
	if err == nil {
		if object == nil || object.Spec.Owner != c.caller.Owner && !c.caller.Admin && c.action != "create" {
			return "", nil
		}
		return object.Spec.Replica, nil
	}
	answers, missing := askOthers(c.ctx, c.Replica, c.caller, api.HoldsRequest{Keys: []string{c.key}})
	for replica, answer := range answers {
		if slices.Contains(answer.Held, c.key) {
			return replica, nil
		}
	}
	if missing != nil {
		return "", c.apiFault(err, "the session cannot be found")
	}
	return "", nil
}

// maxPlaces bounds the memory of places, at some tens of MB.
const maxPlaces = 200_000

// places remembers on which other replica an owner has last found a key.
type places struct {
	mu    sync.Mutex
	known map[[2]string]string
}

func (p *places) get(owner, key string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.known[[2]string{owner, key}]
}

// set forgets the place if replica is empty.
func (p *places) set(owner, key, replica string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if replica == "" {
		delete(p.known, [2]string{owner, key})
		return
	}
	if p.known == nil || len(p.known) >= maxPlaces {
		p.known = map[[2]string]string{}
	}
	p.known[[2]string{owner, key}] = replica
}

var errElsewhere = fault.Wrap(api.ErrElsewhere, fault.Unavailable, "the session keeps changing its replica; repeat the call")
