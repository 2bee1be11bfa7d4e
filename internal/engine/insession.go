package engine

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/engine/project"
	"ctrbox/internal/engine/provision"
	"ctrbox/internal/engine/render"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
	"ctrbox/runtimes"
)

// expiryWarning is the lifetime under which a reply warns that the session will soon be gone.
const expiryWarning = time.Minute

func (e *Engine) runInSession(ctx context.Context, b *backend, ref session.Ref, x *execution) (outcome sandbox.Outcome, err error) {
	turn, err := b.sessions.TakeTurn(ctx, ref)
	if err != nil {
		return outcome, err
	}
	defer turn.End()
	s, err := turn.Open(ctx)
	if err != nil {
		return outcome, err
	}
	if err := x.chooseInterpreter(s); err != nil {
		return outcome, err
	}
	if len(x.request.Packages) > 0 {
		if s, err = b.installForCode(ctx, turn, x); err != nil {
			return outcome, err
		}
	}
	x.who = s.Subject()
	x.who.Language = x.shown.Runtime.Language
	code := session.Code{Input: x.input, Call: x.call, Context: x.request.Context}
	if x.hasCode() {
		if err := b.dir.CheckSpace(0); err != nil {
			return outcome, err
		}
		if err := e.begin(x, sandbox.Needs{}); err != nil {
			return outcome, err
		}
		if code.Runtime = x.shown.Runtime; !b.provider.Runs(s.Needs(), code.Runtime) {
			if s, _, err = b.installInSession(ctx, x.caller, turn, provision.Wanted{Language: code.Runtime}, false); err != nil {
				return outcome, err
			}
		}
	}
	if code.Call.Wait = x.wait(); code.Runtime == x.shown.SessionRuntime && len(s.Env) == 0 {
		code.Input.Imports = b.provider.Imports(s.Needs(), code.Input.Source)
	}
	if s, outcome, err = turn.Run(ctx, s, code); err != nil {
		return outcome, err
	}
	if x.who.Sandbox = outcome.Sandbox; outcome.First {
		b.provider.Learn(ctx, x.caller, s.Needs(), code.Input.Imports)
	}
	// The session's next use finds out if the sandbox is lost.
	_ = e.handover(x.caller, x.who, x.request.Handover).Outputs(ctx, s.Box, x.request.Outputs, &outcome)
	e.describeSession(ctx, b, s, x.request.Session, &x.shown)
	outcome.Notes = append(outcome.Notes, b.granter.Notes(s.Needs(), s.Box)...)
	if s.Uncovered != nil {
		outcome.Notes = append(outcome.Notes, render.UncoveredNote(s.Uncovered))
	}
	if left := time.Until(s.ExpiresAt); left < expiryWarning && !outcome.Running {
		outcome.Notes = append(outcome.Notes, fmt.Sprintf("The session expires after %.0f s without use. sandbox_session can extend it.", left.Seconds()))
	}
	return outcome, nil
}

// describeSession fills in what notes need to know of a session, which the caller knows by this name.
func (e *Engine) describeSession(ctx context.Context, b *backend, s *session.Session, name string, shown *render.Execution) {
	own, needs := runtimes.Find(s.Runtime), s.Needs()
	shown.Session, shown.SessionRuntime, shown.Host, shown.CanMove = name, own, needs.Host(), b.provider.CanMove(needs)
	shown.Limits, shown.Ceiling, shown.StateDiskFull = s.Box.Limits, e.ceiling(s.Owner, needs.Host()), b.dir.CheckSpace(0) != nil
	shown.Mounts, shown.Network = s.Mounts, e.offers.StillOffered(s.Access).Network()
	shown.FindProject = func(r *runtimes.Runtime, name string) (string, bool) {
		folder, installed := project.Find(ctx, s.Box, r.Installer, name), s.Packages.Of(own, own.ForManager(r.Installer.Name)).Project
		return folder, installed != nil && installed.Folder == folder
	}
}

// chooseInterpreter sends the code to the session's own interpreter, or to that of another language beside it.
func (x *execution) chooseInterpreter(s *session.Session) error {
	own, err := params.Runtime(s.Runtime, false)
	if err != nil {
		return err
	}
	if x.request.ML && own.Name != "ml" {
		return fault.New(fault.InvalidArgument, "the session %q was created without ml; create one with ml set, or leave ml out", s.Name)
	}
	x.shown.Runtime, x.shown.SessionRuntime = own, own
	asked, err := params.Runtime(cmp.Or(strings.TrimSpace(x.request.Language), own.Language), false)
	if err == nil && asked.Language != own.Language {
		x.shown.Runtime = runtimes.Find(asked.Language)
	}
	return err
}

// installForCode installs a call's packages with its language's installer. Those of Bash code are the session's language's.
func (b *backend) installForCode(ctx context.Context, turn *session.Turn, x *execution) (s *session.Session, err error) {
	var wanted provision.Wanted
	if wanted.Project, wanted.Specs, err = runtimes.SplitProject("", x.request.Packages); err != nil {
		return nil, err
	}
	if r := x.shown.Runtime; r != x.shown.SessionRuntime && !r.Installer.System {
		wanted.Manager = r.Installer.Manager()
	}
	s, _, err = b.installInSession(ctx, x.caller, turn, wanted, false)
	return s, err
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
