package engine

import (
	"context"
	"errors"
	"strings"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/sandbox"
	"ctrbox/runtimes"
)

const (
	// freshBootTime is added to the deadline of a call that starts its own interpreter.
	freshBootTime = 20 * time.Second
	// maxDeadSandboxes bounds how many warm sandboxes one call may find dead.
	maxDeadSandboxes = 64
)

func (e *Engine) executeOnce(ctx context.Context, x *execution) (outcome sandbox.Outcome, err error) {
	arrived(ctx)()
	if x.runtime, err = runtimeFor(x.request.Language, x.request.ML); err != nil {
		return outcome, err
	}
	if strings.TrimSpace(x.source) == "" {
		return outcome, fault.New(fault.InvalidArgument, "code is empty; send the source to run")
	}
	if x.reach, err = e.reachFor(ctx, x.request.Mounts, nil); err != nil {
		return outcome, err
	}
	added, err := e.firstPackages(ctx, x.who, x.runtime, x.request.Packages)
	if err != nil {
		return outcome, err
	}
	defer added.Release()
	if err := e.begin(x, runtimes.Call{Layer: added.packages.Language.Layer}); err != nil {
		return outcome, err
	}
	b, err := e.backend(ctx)
	if err != nil {
		return outcome, err
	}
	x.call.BootEnv = x.env
	for attempt := 1; ; attempt++ {
		got, err := b.acquire(ctx, x.runtime, added.packages, x.who, false, x.reach.Writes())
		if err != nil {
			return outcome, err
		}
		if added.packages.Language.Layer != "" {
			if err := got.Item.AttachPackages(added.Folder); err != nil {
				got.Discard()
				return outcome, err
			}
		}
		if err := b.mountAll(ctx, x.who, x.reach, got.Item); err != nil {
			got.Discard()
			return outcome, err
		}
		var overdue bool
		outcome, overdue, err = b.runLeased(ctx, x, got)
		// A sandbox that died while it waited has run nothing. One that is new and dead shows a lasting fault.
		if errors.Is(err, sandbox.ErrUnreachable) && attempt < maxDeadSandboxes && (got.Hit || got.Reused) {
			continue
		}
		if errors.Is(err, sandbox.ErrLost) {
			return explainLoss(x, outcome, err, overdue)
		}
		return outcome, err
	}
}

// runLeased runs a one-shot, and ends the lease.
func (b *backend) runLeased(ctx context.Context, x *execution, got *lease) (outcome sandbox.Outcome, overdue bool, err error) {
	x.who.sandbox, x.limits = got.Item.ID, got.Item.Limits
	limit := x.call.Timeout + sandbox.Grace
	if len(x.env) > 0 {
		limit += freshBootTime
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	outcome, err = got.Item.Run(ctx, x.call)
	if err == nil && outcome.Running {
		err = sandbox.ErrLost
	}
	if len(x.reach.Mounts) > 0 {
		// Nothing may write to the host's files, or hold a lock on one, after the reply.
		got.Item.Halt()
	}
	trusted := err == nil && !outcome.OutOfMemory && !outcome.TimedOut && len(outcome.Denied) == 0 && len(x.reach.Mounts) == 0 && !x.destructive
	if trusted {
		got.Release()
	} else {
		got.Discard()
	}
	b.record(x.who.event(audit.PoolRelease, details{"replaced": !trusted || !b.config.Reuses()}))
	return outcome, errors.Is(ctx.Err(), context.DeadlineExceeded), err
}
