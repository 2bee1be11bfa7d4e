package engine

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/engine/render"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
)

// expiryWarning is the lifetime under which a reply warns that the session will soon be gone.
const expiryWarning = time.Minute

func (e *Engine) runInSession(ctx context.Context, b *backend, ref session.Ref, x *execution) (outcome sandbox.Outcome, err error) {
	turn, err := b.sessions.TakeTurn(ctx, ref)
	if err != nil {
		return outcome, err
	}
	defer turn.End()
	if len(x.request.Packages) > 0 {
		if _, _, err := b.installInSession(ctx, x.caller, turn, api.InstallRequest{Packages: x.request.Packages}, false); err != nil {
			return outcome, err
		}
	}
	s, err := turn.Open(ctx)
	if err != nil {
		return outcome, err
	}
	if err := x.chooseInterpreter(s); err != nil {
		return outcome, err
	}
	x.who, x.call.Wait = s.Subject(), x.wait()
	x.who.Language = x.shown.Runtime.Language
	code := session.Code{Input: x.input, Call: x.call}
	if x.hasCode() {
		if err := b.dir.CheckSpace(0); err != nil {
			return outcome, err
		}
		if err := e.begin(x, sandbox.Needs{}); err != nil {
			return outcome, err
		}
		code.Runtime = x.shown.Runtime
	}
	if s, outcome, err = turn.Run(ctx, s, code); err != nil {
		return outcome, err
	}
	x.who.Sandbox, x.shown.Session, x.shown.Limits = outcome.Sandbox, x.request.Session, s.Box.Limits
	x.shown.Network = e.offers.StillOffered(s.Access).Network()
	x.shown.StateDiskFull = b.dir.CheckSpace(0) != nil
	x.shown.Mounts = s.Mounts
	outcome.Notes = append(outcome.Notes, b.granter.Notes(s.Needs(), s.Box)...)
	if s.Uncovered != nil {
		outcome.Notes = append(outcome.Notes, render.UncoveredNote(s.Uncovered))
	}
	if left := time.Until(s.ExpiresAt); left < expiryWarning && !outcome.Running {
		outcome.Notes = append(outcome.Notes, fmt.Sprintf("The session expires after %.0f s without use. sandbox_session can extend it.", left.Seconds()))
	}
	return outcome, nil
}

// chooseInterpreter sends the code to the session's own interpreter, or to the Bash beside it.
func (x *execution) chooseInterpreter(s *session.Session) error {
	own, err := params.Runtime(s.Runtime, false)
	if err != nil {
		return err
	}
	if x.request.ML && own.Name != "ml" {
		return fault.New(fault.InvalidArgument, "the session %q was created without ml; create one with ml set, or leave ml out", s.Name)
	}
	switch asked, err := params.Runtime(cmp.Or(strings.TrimSpace(x.request.Language), own.Language), false); {
	case err != nil:
		return err
	case asked.Language == own.Language:
		x.shown.Runtime = own
	case asked.Language == "bash":
		x.shown.Runtime, x.shown.SessionRuntime, x.call.Shell = asked, own, true
	default:
		return fault.New(fault.InvalidArgument,
			"the session %q runs %s and bash, not %s; leave language out, or create a %[3]s session", s.Name, own.Language, asked.Language)
	}
	return nil
}

// wait is how long the agent holds its answer. 0 means until the code ends.
func (x *execution) wait() time.Duration {
	switch {
	case x.call.Streams != nil:
		return 0
	case x.request.Wait != nil:
		return time.Duration(min(max(*x.request.Wait, 1), 1<<40)) * time.Millisecond
	case x.caller.Patience > 0:
		// The time in the queue counts, or the client would give up first.
		return max(x.caller.Remaining(), 5*time.Second)
	default:
		return 0
	}
}
