package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
	"ctrbox/runtimes"
)

// expiryWarning is the lifetime under which a reply warns that the session will soon be gone.
const expiryWarning = time.Minute

var errOverdue = errors.New("the agent has missed its deadline")

// enter finds the backend for a request to a session, in its order of arrival. The returned function lets the next one in.
func (e *Engine) enter(ctx context.Context, name string, order session.Order) (*backend, session.Ref, func(), error) {
	caller := callerOf(ctx)
	ref, err := session.ParseRef(caller, name)
	if err != nil {
		return nil, ref, nil, err
	}
	leave, err := e.lanes.Enter(ctx, ref, order, arrived(ctx))
	if err != nil {
		return nil, ref, nil, err
	}
	b, err := e.backend(ctx)
	if err != nil {
		leave()
		return nil, ref, nil, err
	}
	return b, ref, leave, nil
}

// takeTurn is enter for a request that must also wait for other servers' code.
func (e *Engine) takeTurn(ctx context.Context, name string) (*backend, session.Ref, func(), error) {
	b, ref, leave, err := e.enter(ctx, name, session.Turn)
	if err != nil {
		return nil, ref, nil, err
	}
	endTurn, err := b.sessions.TakeTurn(ctx, ref, callerOf(ctx).Patience)
	if err != nil {
		leave()
		return nil, ref, nil, err
	}
	return b, ref, func() { endTurn(); leave() }, nil
}

func (e *Engine) executeInSession(ctx context.Context, x *execution) (outcome sandbox.Outcome, err error) {
	b, ref, leave, err := e.takeTurn(ctx, x.request.Session)
	if err != nil {
		return outcome, err
	}
	defer leave()
	if len(x.request.Packages) > 0 {
		if _, _, err := b.installInSession(ctx, ref, "", x.request.Packages); err != nil {
			return outcome, err
		}
	}

	var overdue bool
	s, err := b.sessions.Use(ctx, ref, func(s *session.Session) (err error) {
		outcome, overdue, err = b.runInSession(ctx, x, s)
		return err
	})
	switch {
	case s == nil:
		return outcome, err
	case errors.Is(err, sandbox.ErrLost):
		if gone := b.abandon(ctx, s); gone != nil {
			return outcome, gone
		}
		if outcome, err = explainLoss(x, outcome, err, overdue); err == nil {
			s, err = b.sessions.Revive(ctx, ref)
		}
	case s.StateLost && !x.started && fault.Is(err, fault.InvalidArgument) && x.waitsOnly():
		// The code that the caller waits for went with the old sandbox.
		outcome.ExitCode, err = exitKilled, nil
	}
	if err != nil {
		return outcome, err
	}
	if s.StateLost {
		outcome.StateLost = true
		// If this fails, the loss is only reported twice.
		_, _ = b.setStateLost(ctx, s, false)
	}
	x.hosts, x.notes = b.stillOffered(s.Hosts), append(x.notes, b.reachNotes(s)...)
	if left := time.Until(s.ExpiresAt); left < expiryWarning && !outcome.Running {
		x.notes = append(x.notes, fmt.Sprintf("The session expires after %.0f s without use. sandbox_session can extend it.", left.Seconds()))
	}
	return outcome, nil
}

// abandon kills a session's sandbox that cannot be trusted any more. It fails if the session itself is gone.
func (b *backend) abandon(ctx context.Context, lost *session.Session) error {
	// Under the lock, so that a destroy that is under way has finished.
	_, err := b.sessions.Change(ctx, lost.Ref(), func(*session.Session) error { return nil })
	_ = lost.Box.Close()
	if fault.Is(err, fault.NotFound) {
		return fault.New(fault.NotFound, "the session %q was destroyed during this call; create it again", lost.Name)
	}
	return nil
}

func (x *execution) waitsOnly() bool { return strings.TrimSpace(x.source) == "" }

func (b *backend) runInSession(ctx context.Context, x *execution, s *session.Session) (outcome sandbox.Outcome, overdue bool, err error) {
	x.who, x.limits = subjectOf(&s.Record), s.Box.Limits
	if err := b.settlePackages(ctx, s); err != nil {
		return outcome, false, err
	}
	if x.runtime, x.call.Shell, err = sessionRuntime(s, x.request); err != nil {
		return outcome, false, err
	}
	if x.call.Shell {
		x.shellsHost = runtimes.Find(s.Runtime)
	}
	x.who.language = x.runtime.Language
	call := runtimes.Call{Session: true, Env: x.env, Layer: s.Packages.Language.Layer}
	if x.started {
		// The session was revived since, and may have lost its layer.
		x.prepare(call)
	} else if !x.waitsOnly() {
		if err := b.dir.CheckSpace(0); err != nil {
			return outcome, false, err
		}
		if err := b.begin(x, call); err != nil {
			return outcome, false, err
		}
	}
	x.call.ID, x.call.Wait = b.dir.NewName(), x.wait(callerOf(ctx))

	watched, stop := watch(ctx, s.Box, x.call, b.longestRun(x))
	defer stop()
	if x.waitsOnly() {
		x.call.ID = ""
		outcome, err = s.Box.Wait(watched, x.call.Wait)
	} else {
		outcome, err = s.Box.Run(watched, x.call)
	}
	switch {
	case err == nil:
		return outcome, false, nil
	case errors.Is(context.Cause(watched), errOverdue) && s.Box.Paused():
		x.notes = append(x.notes, "The session was paused during this call. Resume it, then wait again.")
		outcome.Running = true
		return outcome, false, nil
	case errors.Is(context.Cause(watched), errOverdue):
		return outcome, true, sandbox.ErrLost
	case ctx.Err() != nil && !errors.Is(context.Cause(ctx), api.ErrDetached):
		_, _ = s.Box.Interrupt(context.WithoutCancel(ctx), x.call.ID)
		// Nobody wants the rest, and it would turn up in the next reply.
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if rest, err := s.Box.Wait(drain, time.Millisecond); err == nil && rest.StateLost {
			_, _ = b.setStateLost(drain, s, true)
		}
	}
	return outcome, false, err
}

// wait is how long the agent holds its answer. 0 means until the call ends.
func (x *execution) wait(caller api.Caller) time.Duration {
	switch {
	case x.call.Streams != nil:
		return 0
	case x.request.Wait != nil:
		return time.Duration(min(max(*x.request.Wait, 1), 1<<40)) * time.Millisecond
	case caller.Patience > 0:
		// The time in the queue counts, or the client would give up first.
		return max(caller.Remaining(), 5*time.Second)
	default:
		return 0
	}
}

// longestRun is the most that a call's code may take. One that only waits does not know the timeout of what runs.
func (b *backend) longestRun(x *execution) time.Duration {
	if x.waitsOnly() {
		return b.config.Limits.Timeout.Std()
	}
	return x.call.Timeout
}

// watch returns a context that ends with errOverdue once the agent is late: it does not answer a check
// when the timeout or the wait is over, or it answers checks and never the call. A pause stretches a timeout.
func watch(ctx context.Context, box *sandbox.Sandbox, call sandbox.Call, longest time.Duration) (context.Context, func()) {
	// An interpreter may have had to boot first, and the agent's clocks began only then.
	const tick, slack = time.Second, sandbox.Grace + freshBootTime
	watched, cancel := context.WithCancelCause(ctx)
	began, due := time.Now(), call.Timeout
	if call.Wait > 0 {
		due = min(due, call.Wait)
	}
	check := time.AfterFunc(tick, func() {
		for ran := tick; watched.Err() == nil; {
			paused, waited := box.Paused(), time.Since(began)
			waitIsOver := call.Wait > 0 && (waited > call.Wait+slack || paused && waited > call.Wait+sandbox.Grace)
			if waitIsOver || ran > longest+slack || !paused && waited > due+sandbox.Grace && box.Check(watched) != nil && !box.Paused() {
				cancel(errOverdue)
			}
			if !paused {
				ran += tick
			}
			select {
			case <-watched.Done():
			case <-time.After(tick):
			}
		}
	})
	return watched, func() { check.Stop(); cancel(nil) }
}

// sessionRuntime returns the runtime of a call's code, and whether it runs in the session's second interpreter, bash.
func sessionRuntime(s *session.Session, request api.ExecuteRequest) (*runtimes.Runtime, bool, error) {
	own, err := runtimeFor(s.Runtime, false)
	if err != nil {
		return nil, false, err
	}
	if request.ML && own.Name != "ml" {
		return nil, false, fault.New(fault.InvalidArgument, "the session %q was created without ml; create one with ml set, or leave ml out", s.Name)
	}
	if strings.TrimSpace(request.Language) == "" {
		return own, false, nil
	}
	asked, err := runtimeFor(request.Language, false)
	switch {
	case err != nil:
		return nil, false, err
	case asked.Language == own.Language:
		return own, false, nil
	case asked.Language == "bash":
		return asked, true, nil
	}
	return nil, false, fault.New(fault.InvalidArgument,
		"the session %q runs %s and bash, not %s; leave language out, or create a %[3]s session", s.Name, own.Language, asked.Language)
}
