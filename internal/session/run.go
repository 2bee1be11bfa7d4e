package session

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/sandbox"
	"ctrbox/runtimes"
)

var errOverdue = errors.New("the agent has missed its deadline")

// Code is what Run runs.
type Code struct {
	// Runtime prepares the program from Input. Without one, Run only collects more of the code that is running already.
	Runtime *runtimes.Runtime
	Input   runtimes.Call
	Call    sandbox.Call
	// Context, if set, names one of several interpreters of the runtime.
	Context string
}

// Run runs code in the session that Open has returned, until it ends or Call.Wait is over. It also returns the session as it is afterwards.
// If ctx is cancelled the code is stopped, unless the cause is api.ErrDetached.
func (t *Turn) Run(ctx context.Context, s *Session, code Code) (_ *Session, outcome sandbox.Outcome, err error) {
	m := t.m
	s, err = m.try(ctx, s, func(s *Session) (err error) {
		outcome, err = m.run(ctx, s, code)
		outcome.Sandbox = s.Box.ID
		return err
	})
	switch {
	case s == nil:
	case errors.Is(err, sandbox.ErrLost):
		overdue := errors.Is(err, errOverdue)
		if err = m.handleLoss(ctx, s, err); errors.Is(err, sandbox.ErrLost) && outcome.BlameProgram(code.Call, overdue) {
			outcome.StateLost = true
			s, err = m.revive(ctx, s.ref())
		}
	case s.StateLost && code.Runtime == nil && fault.Is(err, fault.InvalidArgument):
		// The code that the caller waits for went with the old sandbox.
		outcome.ExitCode, err = sandbox.ExitKilled, nil
	}
	if err == nil && m.TakeStateLost(ctx, s) {
		outcome.StateLost = true
		if s.MemoryKill != "" {
			outcome.KilledEarlier, outcome.MemoryKill = true, s.MemoryKill
		}
	}
	return s, outcome, err
}

func (m *Manager) run(ctx context.Context, s *Session, code Code) (outcome sandbox.Outcome, err error) {
	// A call that only waits does not know the timeout of what runs.
	call, longest := code.Call, m.Limits.Timeout.Std()
	if code.Runtime != nil {
		// The layers are read only now, since a revived session may have lost one.
		code.Input.Layer, call.Driver = strings.Join(s.Packages.Layers(), "+"), new(code.Runtime.Driver)
		if code.Context != "" {
			call.Driver.Env = append(slices.Clip(call.Driver.Env), "CTRBOX_CONTEXT="+code.Context)
		}
		code.Input.Session, code.Input.Registries = true, m.Granter.StillOffered(s.Access).Registries
		code.Input.LimitEnv, call.LimitEnv = s.Sandbox.Env, s.Sandbox.Env
		code.Input.Env = append(s.projectEnv(code.Input.Env), code.Input.Env...)
		call.ID, call.Program, longest = m.Dir.NewName(), code.Runtime.Program(code.Input), call.Timeout
	}
	watched, stop := watch(ctx, s.Box, call, longest)
	defer stop()
	if code.Runtime != nil {
		outcome, err = s.Box.Run(watched, call)
	} else {
		outcome, err = s.Box.Wait(watched, call.Wait)
	}
	switch overdue := errors.Is(context.Cause(watched), errOverdue); {
	case err == nil:
	case overdue && s.Box.Paused():
		outcome.Running, outcome.Notes = true, append(outcome.Notes, "The session was paused during this call. Resume it, then wait again.")
		return outcome, nil
	case overdue:
		return outcome, errors.Join(sandbox.ErrLost, errOverdue)
	case ctx.Err() != nil && !errors.Is(context.Cause(ctx), api.ErrDetached):
		m.cancel(context.WithoutCancel(ctx), s, call.ID)
	}
	return outcome, err
}

// cancel stops a call, and drops the rest of its output, which would otherwise turn up in the next reply.
func (m *Manager) cancel(ctx context.Context, s *Session, call string) {
	_, _ = s.Box.Interrupt(ctx, call)
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if rest, err := s.Box.Wait(ctx, time.Millisecond); err == nil && rest.StateLost {
		if !rest.OutOfMemory && !rest.KilledEarlier {
			rest.MemoryKill = ""
		}
		m.setStateLost(ctx, s, true, rest.MemoryKill)
	}
}

// watch returns a context that ends with errOverdue once the agent is late. That is when it fails a check after the
// timeout or the wait is over, or when it passes the checks but never answers the call. Time spent paused does not count.
func watch(ctx context.Context, box *sandbox.Sandbox, call sandbox.Call, longest time.Duration) (context.Context, func()) {
	// An interpreter may have had to boot first, and the agent's clocks began only then.
	const tick, slack = time.Second, sandbox.Grace + sandbox.BootTime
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
			retry.Sleep(watched, tick)
		}
	})
	return watched, func() { check.Stop(); cancel(nil) }
}
