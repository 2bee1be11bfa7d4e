package engine

import (
	"context"
	"errors"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/engine/files"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/engine/provision"
	"ctrbox/internal/sandbox"
)

// maxDeadSandboxes bounds how many warm sandboxes one call may find dead.
const maxDeadSandboxes = 64

func (e *Engine) runOneShot(ctx context.Context, x *execution) (outcome sandbox.Outcome, err error) {
	r, err := params.Runtime(x.request.Language, x.request.ML)
	if err != nil {
		return outcome, err
	}
	if !x.hasCode() {
		return outcome, fault.New(fault.InvalidArgument, "code is empty; send the source to run")
	}
	x.shown.Runtime, x.shown.Ceiling, x.who.Language = r, e.ceiling(x.who.Owner, r), r.Language
	needs := sandbox.Needs{Who: x.who, Runtime: r.Name}
	if needs.Access, err = e.offers.Check(x.caller, x.request.Mounts, nil); err != nil {
		return outcome, err
	}
	if x.request.Resources.Disk != "" {
		return outcome, fault.New(fault.InvalidArgument, "a one-shot has no disk, and its files can take half of its memory; ask for memory, or use a session")
	}
	if needs.Resources, err = e.grant(needs, x.request.Resources); err != nil {
		return outcome, err
	}
	added, err := e.firstPackages(ctx, x.caller, needs, x.request.Packages)
	if err != nil {
		return outcome, err
	}
	defer added.Release()
	needs.Packages, x.shown.Mounts = added.Set, needs.Mounts
	if err := e.begin(x, needs); err != nil {
		return outcome, err
	}
	b, err := e.backend(ctx, x.caller)
	if err != nil {
		return outcome, err
	}
	// A one-shot's variables go to a fresh interpreter, which reads them as it starts.
	x.call.BootEnv, x.input.Env, x.input.Layer = x.input.Env, nil, added.Set.Language.Layer
	if len(x.call.BootEnv) == 0 {
		x.input.Imports = b.provider.Imports(needs, x.input.Source)
	}
	// Afterwards, so that preparing for the next such call does not slow this one.
	defer b.provider.Learn(ctx, x.caller, needs, x.input.Imports)
	if x.call.Program = r.Program(x.input); !r.Compiled {
		x.call.CompileTimeout = 0
	}
	for attempt := 1; ; attempt++ {
		lease, err := b.borrow(ctx, x, needs, added)
		if err != nil {
			return outcome, err
		}
		outcome, overdue, err := e.runLeased(ctx, x, lease, len(needs.Mounts) > 0)
		switch {
		case errors.Is(err, sandbox.ErrUnreachable) && attempt < maxDeadSandboxes && (lease.Hit || lease.Reused):
			// A sandbox that died while it waited has run nothing. One that is new and dead shows a lasting fault.
		case !errors.Is(err, sandbox.ErrLost):
			return outcome, err
		case outcome.BlameProgram(x.call, overdue):
			return outcome, nil
		default:
			return outcome, fault.Wrap(err, fault.Unavailable, "the sandbox ended during the call, so its outcome is unknown; repeat the call")
		}
	}
}

// borrow takes a sandbox from the pool, and attaches the call's packages and mounts.
func (b *backend) borrow(ctx context.Context, x *execution, needs sandbox.Needs, added *provision.Addition) (*provision.Lease, error) {
	lease, err := b.provider.Borrow(ctx, x.caller, needs, x.input.Imports)
	if err != nil {
		return nil, err
	}
	if added.Set.Language.Layer != "" {
		err = lease.Item.AttachPackages(sandbox.Layer{Key: added.Key, Folder: added.Folder})
	}
	if err == nil {
		err = b.granter.Mount(x.caller, needs, lease.Item)
	}
	if err != nil {
		lease.Discard()
	}
	return lease, err
}

// runLeased runs a one-shot, and ends the lease. The sandbox is reused only if nothing about the call gives cause for doubt.
func (e *Engine) runLeased(ctx context.Context, x *execution, lease *provision.Lease, hasMounts bool) (outcome sandbox.Outcome, overdue bool, err error) {
	x.who.Sandbox, x.shown.Limits = lease.Item.ID, lease.Item.Limits
	limit := x.call.CompileTimeout + x.call.Timeout + sandbox.Grace
	if len(x.call.BootEnv) > 0 {
		limit += sandbox.BootTime
	}
	running, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	outcome, err = lease.Item.Run(running, x.call)
	if overdue = errors.Is(running.Err(), context.DeadlineExceeded); err == nil && outcome.Running {
		err = sandbox.ErrLost
	}
	sound := err == nil && e.handover(x.caller, x.who, x.request.Handover).Outputs(ctx, lease.Item, x.request.Outputs, &outcome) == nil
	if sound && len(x.request.Fetch) > 0 {
		x.fetched, err = files.Fetch(ctx, lease.Item, x.request.Fetch, int64(e.config.Limits.Request))
		sound = err == nil
	}
	if hasMounts {
		// Nothing may write to the host's files, or hold a lock on one, after the reply.
		if unhalted := lease.Item.Halt(); unhalted != nil {
			err = fault.Wrap(unhalted, fault.Unavailable,
				"the code ran, but its processes could not be seen to end, and may still write to the mounted folders; check those, and the server's log")
		}
	}
	trusted := sound && !outcome.OutOfMemory && !outcome.TimedOut && len(outcome.Denied) == 0 && !hasMounts && !x.destructive
	if trusted {
		lease.Release()
	} else {
		lease.Discard()
	}
	e.events.Record(x.who.Event(audit.PoolRelease, audit.Details{"replaced": !trusted || !e.config.Reuses()}))
	return outcome, overdue, err
}
