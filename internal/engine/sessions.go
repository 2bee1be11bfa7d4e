package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/engine/dispatch"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/session"
)

// sessionAction is one action of sandbox_session on a named session.
type sessionAction struct {
	order dispatch.Order
	// event, if set, is recorded after a success.
	event audit.Type
	// do returns the session, and a sentence that follows its name.
	do func(sessionCall, context.Context) (*session.Session, string, error)
}

var sessionActions = map[string]sessionAction{
	"create":    {dispatch.Exclusive, audit.SessionCreate, sessionCall.create},
	"get":       {dispatch.Quick, "", sessionCall.get},
	"pause":     {dispatch.Quick, audit.SessionPause, sessionCall.pause},
	"resume":    {dispatch.Quick, audit.SessionResume, sessionCall.resume},
	"extend":    {dispatch.Quick, audit.SessionExtend, sessionCall.extend},
	"destroy":   {dispatch.Quick, audit.SessionDestroy, sessionCall.destroy},
	"interrupt": {dispatch.Quick, audit.SessionInterrupt, sessionCall.interrupt},
	"reset":     {dispatch.Quick, audit.SessionReset, sessionCall.reset},
	"resize":    {dispatch.Quick, audit.SessionResize, sessionCall.resize},

	"checkpoint": {dispatch.Exclusive, audit.SessionCheckpoint, sessionCall.checkpoint},
	"restore":    {dispatch.Exclusive, audit.SessionRestore, sessionCall.restore},
	"fork":       {dispatch.Exclusive, audit.SessionFork, sessionCall.fork},
	"recover":    {dispatch.Exclusive, audit.SessionRecover, sessionCall.recover},
}

var takeResources = []string{"create", "fork", "resize"}

// sessionCall is what an action works with.
type sessionCall struct {
	api.SessionRequest
	caller api.Caller
	ref    session.Ref
	e      *Engine
	b      *backend
}

// session does one action of sandbox_session.
func (e *Engine) session(caller api.Caller, request api.SessionRequest) (_ task, err error) {
	switch request.Action, err = params.Choice(request, "Action", request.Action); {
	case err != nil:
		return task{}, err
	case request.Action != "create" && request.Action != "fork" && len(request.Mounts)+len(request.Network) > 0:
		return task{}, fault.New(fault.InvalidArgument, "only create and fork take mounts and network; fork the session to get its files with others")
	case !slices.Contains(takeResources, request.Action) && request.Resources != api.Resources{}:
		return task{}, fault.New(fault.InvalidArgument, "only create, fork and resize take resources; use the action resize to change them")
	case request.Action == "list":
		return task{do: func(ctx context.Context) (any, error) {
			sessions, err := e.listSessions(ctx, caller, request.Expired)
			return &api.SessionResult{Success: true, Message: fmt.Sprintf("Sessions: %d.", len(sessions)), Data: sessions}, err
		}}, nil
	}
	action := sessionActions[request.Action]
	t, err := e.inSession(caller, request.Name, action.order, func(ctx context.Context, b *backend, ref session.Ref) (any, error) {
		return sessionCall{request, caller, ref, e, b}.do(ctx, action)
	})
	// Requests that follow a fork and name the new session stay behind it.
	if to, invalid := session.ParseRef(caller, request.To); request.Action == "fork" && invalid == nil && to.Key != t.places[0].Key {
		t.places = append(t.places, dispatch.Place{Key: to.Key, Order: dispatch.Target})
	}
	return t, err
}

func (e *Engine) listSessions(ctx context.Context, caller api.Caller, expired bool) ([]api.Session, error) {
	b, err := e.backend(ctx, caller)
	if err != nil {
		return nil, err
	}
	list := b.sessions.List
	if expired {
		list = b.sessions.ListExpired
	}
	sessions, err := list(ctx, caller)
	described := make([]api.Session, len(sessions))
	for i, s := range sessions {
		described[i] = s.Describe()
	}
	return described, err
}

func (c sessionCall) do(ctx context.Context, action sessionAction) (*api.SessionResult, error) {
	// These three work without the audit log: code can always be stopped, and a destroy may be what makes room for the log.
	if action.event != "" && !slices.Contains([]string{"pause", "interrupt", "destroy"}, c.Action) {
		if err := c.e.events.Require(); err != nil {
			return nil, err
		}
	}
	s, sentence, err := action.do(c, ctx)
	if err != nil {
		return nil, err
	}
	if action.event != "" {
		event := s.Subject().Event(action.event, c.details(s))
		event.Duration = c.caller.Elapsed()
		c.e.events.Record(event)
	}
	result := &api.SessionResult{Success: true, Message: fmt.Sprintf("The session %q %s", s.Name, sentence)}
	result.StateLost = c.Action == "resize" && s.StateLost
	if !s.Destroying {
		described := s.Describe()
		if c.Measure {
			described.Load = s.Box.Load()
		}
		result.Data = &described
	}
	return result, nil
}

func (c sessionCall) details(s *session.Session) audit.Details {
	details := audit.Details{"name": s.Name}
	if name := strings.TrimSpace(c.Checkpoint); name != "" {
		details["checkpoint"] = name
	}
	if c.Action == "create" || c.Action == "fork" || c.Action == "recover" {
		s.AddTo(details)
	}
	if slices.Contains(takeResources, c.Action) || c.Action == "recover" {
		s.Resources.AddTo(details)
	}
	if c.Action == "fork" {
		details["from"] = c.ref.Text
	}
	return details
}
