package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
)

// sessionAction is one action of sandbox_session on a named session.
type sessionAction struct {
	order session.Order
	// event, if set, is recorded after a success.
	event audit.Type
	// do returns the session, and a sentence that follows its name.
	do func(*backend, context.Context, session.Ref, api.SessionRequest) (*session.Session, string, error)
}

var sessionActions = map[string]sessionAction{
	"create":    {session.Exclusive, audit.SessionCreate, (*backend).createSession},
	"get":       {session.Quick, "", (*backend).getSession},
	"pause":     {session.Quick, audit.SessionPause, (*backend).pauseSession},
	"resume":    {session.Quick, audit.SessionResume, (*backend).resumeSession},
	"extend":    {session.Quick, audit.SessionExtend, (*backend).extendSession},
	"destroy":   {session.Quick, audit.SessionDestroy, (*backend).destroySession},
	"interrupt": {session.Quick, audit.SessionInterrupt, (*backend).interruptSession},
	"reset":     {session.Quick, audit.SessionReset, (*backend).resetSession},

	"checkpoint": {session.Exclusive, audit.SessionCheckpoint, (*backend).checkpointSession},
	"restore":    {session.Exclusive, audit.SessionRestore, (*backend).restoreSession},
	"fork":       {session.Exclusive, audit.SessionFork, (*backend).forkSession},
}

// Session does one action of sandbox_session.
func (e *Engine) Session(ctx context.Context, request api.SessionRequest) (*api.SessionResult, error) {
	return answerWithNote(ctx, e, e.session, request, func(r *api.SessionResult) *[]string { return &r.Notes })
}

func (e *Engine) session(ctx context.Context, request api.SessionRequest) (*api.SessionResult, error) {
	name, err := choice("action", request.Action, api.Choices(request, "Action")...)
	if err != nil {
		return nil, err
	}
	if err := checkOnlyAtStart(name, request); err != nil {
		return nil, err
	}
	if name == "list" {
		sessions, err := e.listSessions(ctx)
		return &api.SessionResult{Success: true, Message: fmt.Sprintf("Sessions: %d.", len(sessions)), Data: sessions}, err
	}
	if name == "fork" {
		defer e.holdForkName(ctx, request)()
	}
	action := sessionActions[name]
	b, ref, leave, err := e.enter(ctx, request.Name, action.order)
	if err != nil {
		return nil, err
	}
	defer leave()
	// Code can always be stopped, and a destroy may be what makes room for the log.
	if action.event != "" && !slices.Contains([]string{"pause", "interrupt", "destroy"}, name) {
		if err := e.needTrail(); err != nil {
			return nil, err
		}
	}
	s, sentence, err := action.do(b, ctx, ref, request)
	if errors.Is(err, sandbox.ErrLost) && s != nil {
		err = lostSandbox(s, err)
	}
	if err != nil {
		return nil, err
	}
	caller := callerOf(ctx)
	if action.event != "" {
		event := subjectOf(&s.Record).event(action.event, sessionDetails(name, s, ref, request))
		event.Duration = api.Milliseconds(time.Since(caller.Since))
		e.record(event)
	}
	result := &api.SessionResult{Success: true, Message: fmt.Sprintf("The session %q %s", s.Name, sentence)}
	if !s.Destroying {
		described := describe(s, caller)
		result.Data = &described
	}
	return result, nil
}

// lostSandbox stops a session's sandbox that did not answer, and says so.
func lostSandbox(s *session.Session, cause error) error {
	_ = s.Box.Close()
	return fault.Wrap(cause, fault.Unavailable, "the session's sandbox did not answer and was stopped; the files remain, and the next call starts a fresh interpreter")
}

func describe(s *session.Session, caller api.Caller) api.Session {
	described := api.Session{
		ID: s.ID, Name: s.Name, Language: subjectOf(&s.Record).language, State: s.State(), ML: s.Runtime == "ml", Packages: s.Packages.Names(),
		CreatedAt: api.Timestamp(s.CreatedAt), LastUsedAt: api.Timestamp(s.LastUsedAt), ExpiresAt: api.Timestamp(s.ExpiresAt),
		Mounts: describeMounts(s.Mounts), Network: s.Hosts, Checkpoints: describeCheckpoints(s.Checkpoints),
	}
	if caller.Admin {
		described.Owner = s.Owner
	}
	return described
}

func (e *Engine) listSessions(ctx context.Context) ([]api.Session, error) {
	caller := callerOf(ctx)
	arrived(ctx)()
	b, err := e.backend(ctx)
	if err != nil {
		return nil, err
	}
	sessions, err := b.sessions.List(ctx, visibleOwner(caller))
	described := make([]api.Session, len(sessions))
	for i, s := range sessions {
		described[i] = describe(s, caller)
	}
	return described, err
}

func (b *backend) createSession(ctx context.Context, ref session.Ref, request api.SessionRequest) (*session.Session, string, error) {
	r, err := runtimeFor(request.Language, request.ML)
	if err != nil {
		return nil, "", err
	}
	record := session.Record{Runtime: r.Name, DiskBytes: b.config.SandboxLimits().WorkspaceBytes}
	if record.TTLSeconds, err = ttlOf(b.config, request.TTL); err != nil {
		return nil, "", err
	}
	if record.Env, err = environment(request.Env); err != nil {
		return nil, "", err
	}
	if record.Reach, err = b.reachFor(ctx, request.Mounts, request.Network); err != nil {
		return nil, "", err
	}
	// A build takes long, and nothing should be locked meanwhile.
	if _, err := b.template(ctx, r); err != nil {
		return nil, "", err
	}
	added, err := b.firstPackages(ctx, subject{owner: callerOf(ctx).Owner}, r, request.Packages)
	if err != nil {
		return nil, "", err
	}
	defer added.Release()
	record.Packages = added.packages
	s, err := b.sessions.Create(ctx, ref, record, b.disks.New)
	if b.lifetime == api.Server {
		b.disks.KeepSpare(b.config.Pool.Disks)
	}
	return s, "is ready. Pass its name as session to sandbox_execute.", err
}

// bootSession takes a sandbox that has never run code out of the pool.
func (b *backend) bootSession(ctx context.Context, record *session.Record) (*sandbox.Sandbox, error) {
	r, err := runtimeFor(record.Runtime, false)
	if err != nil {
		return nil, err
	}
	got, err := b.acquire(ctx, r, record.Packages, subjectOf(record), true, record.Writes())
	if err != nil {
		return nil, err
	}
	// A session whose layer is gone starts without it, and repeating an install brings it back.
	if err = b.attach(ctx, got.Item, record.Packages); fault.Is(err, fault.NotFound) {
		record.Packages.Language.Layer = ""
	} else if err != nil {
		got.Discard()
		return nil, err
	}
	got.Keep()
	return got.Item, nil
}

func (b *backend) getSession(ctx context.Context, ref session.Ref, _ api.SessionRequest) (*session.Session, string, error) {
	s, err := b.sessions.Get(ctx, ref)
	if err != nil {
		return nil, "", err
	}
	return s, "is " + s.State() + ".", nil
}

func (b *backend) pauseSession(ctx context.Context, ref session.Ref, _ api.SessionRequest) (*session.Session, string, error) {
	s, err := b.whileStarted(ctx, ref, (*sandbox.Sandbox).Pause)
	return s, "is paused. It still expires; resume it to go on.", err
}

func (b *backend) resumeSession(ctx context.Context, ref session.Ref, _ api.SessionRequest) (*session.Session, string, error) {
	s, err := b.whileStarted(ctx, ref, (*sandbox.Sandbox).Resume)
	return s, "is active.", err
}

// whileStarted acts on a session's sandbox under its record's lock, after starting it if it has stopped.
func (b *backend) whileStarted(ctx context.Context, ref session.Ref, act func(*sandbox.Sandbox, context.Context) error) (*session.Session, error) {
	return b.sessions.Change(ctx, ref, func(s *session.Session) error {
		if s.State() == api.Stopped {
			if err := b.sessions.Restart(ctx, s); err != nil {
				return err
			}
		}
		b.sessions.Touch(s)
		return act(s.Box, ctx)
	})
}

func (b *backend) extendSession(ctx context.Context, ref session.Ref, request api.SessionRequest) (*session.Session, string, error) {
	seconds, err := ttlOf(b.config, request.TTL)
	if err != nil {
		return nil, "", err
	}
	s, err := b.sessions.Change(ctx, ref, func(s *session.Session) error {
		s.ExpiresAt = s.ExpiresAt.Add(time.Duration(seconds) * time.Second)
		if longest := b.config.Limits.TTL.Std(); time.Until(s.ExpiresAt) > longest {
			return fault.New(fault.TooLarge, "the session would expire more than %.0f seconds from now, which is the limit (limits.ttl); extend it by less", longest.Seconds())
		}
		return b.sessions.Save(ctx, s)
	})
	return s, fmt.Sprintf("expires %d seconds later.", seconds), err
}

func (b *backend) destroySession(ctx context.Context, ref session.Ref, _ api.SessionRequest) (*session.Session, string, error) {
	s, err := b.sessions.Destroy(ctx, ref)
	return s, "is destroyed, with its files.", err
}

func (b *backend) interruptSession(ctx context.Context, ref session.Ref, _ api.SessionRequest) (*session.Session, string, error) {
	var interrupted bool
	s, err := b.sessions.Use(ctx, ref, func(s *session.Session) (err error) {
		interrupted, err = s.Box.Interrupt(ctx, "")
		return err
	})
	if !interrupted {
		return s, "was running no code.", err
	}
	return s, "was interrupted. Unless a call was waiting for it, sandbox_execute with no code returns the rest of its output.", err
}

func (b *backend) resetSession(ctx context.Context, ref session.Ref, _ api.SessionRequest) (*session.Session, string, error) {
	s, err := b.sessions.Use(ctx, ref, func(s *session.Session) error { return s.Box.Reset(ctx) })
	if err == nil && s.StateLost {
		s, err = b.setStateLost(ctx, s, false)
	}
	return s, "has a fresh interpreter. Its files and packages remain.", err
}

// setStateLost stores whether the next call has to report that the interpreter was replaced.
func (b *backend) setStateLost(ctx context.Context, of *session.Session, lost bool) (*session.Session, error) {
	return b.sessions.Change(ctx, of.Ref(), func(s *session.Session) error {
		s.StateLost = lost
		return b.sessions.Save(ctx, s)
	})
}
