package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/config"
	"ctrbox/internal/engine/dispatch"
	"ctrbox/internal/engine/files"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/engine/render"
	"ctrbox/internal/engine/screen"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
	"ctrbox/runtimes"
)

const (
	defaultTimeout = 30_000
	defaultWait    = 50_000
	mostMaxOutput  = 256 << 10
)

// execution is one call of sandbox_execute, checked.
type execution struct {
	caller  api.Caller
	request api.ExecuteRequest
	input   runtimes.Call
	call    sandbox.Call

	// The rest is filled in on the way.
	shown   render.Execution
	who     audit.Subject
	fetched map[string][]byte
	// started is set once the start has been recorded. destructive is for code that the level lets run, but records as a violation.
	started, destructive bool
}

// execute runs code, in a session or as a one-shot.
func (e *Engine) execute(caller api.Caller, request api.ExecuteRequest) (task, error) {
	x, err := e.newExecution(caller, request)
	switch {
	case err != nil:
		return task{}, err
	case strings.TrimSpace(request.Session) == "":
		return task{do: func(ctx context.Context) (any, error) {
			outcome, err := e.runOneShot(ctx, x)
			return e.finish(ctx, x, outcome, err)
		}}, nil
	case len(request.Mounts) > 0:
		return task{}, fault.New(fault.InvalidArgument, "a session gets its mounts when it is created; leave out the mount, or the session")
	case request.Resources != api.Resources{}:
		return task{}, fault.New(fault.InvalidArgument, "a session has limits of its own; leave resources out, and resize it with sandbox_session")
	case !x.hasCode() && len(request.Stdin)+len(request.Files)+len(request.Env) > 0:
		return task{}, fault.New(fault.InvalidArgument, "stdin, files and env go with code, and a call without code only waits; "+
			"send them together with the code, or have running code read a file that you write with sandbox_file_ops")
	}
	return e.inSession(caller, request.Session, dispatch.Turn, func(ctx context.Context, b *backend, ref session.Ref) (any, error) {
		outcome, err := e.runInSession(ctx, b, ref, x)
		return e.finish(ctx, x, outcome, err)
	})
}

func (e *Engine) newExecution(caller api.Caller, request api.ExecuteRequest) (*execution, error) {
	limits := e.config.Limits
	if size := config.Size(max(len(request.Code), len(request.Tested))); size > limits.Code {
		return nil, fault.New(fault.TooLarge, "the code has %d bytes, and the limit is %s (limits.code); put data in files or stdin", size, limits.Code)
	}
	timeout, badTimeout := params.Quantity{
		Name: "timeout", Unit: "milliseconds", Default: defaultTimeout, Max: limits.Timeout.Std().Milliseconds(), Setting: "limits.timeout",
	}.Of(request.Timeout)
	maxOutput, badMaxOutput := params.Quantity{Name: "maxOutput", Unit: "bytes", Default: render.DefaultMaxOutput, Max: mostMaxOutput}.Of(request.MaxOutput)
	compileTimeout, badCompileTimeout := params.Quantity{
		Name: "the timeout for compiling", Unit: "milliseconds", Max: limits.Timeout.Std().Milliseconds(), Setting: "limits.timeout",
	}.Of(request.CompileTimeout)
	env, badEnv := params.Env(request.Env)
	if err := cmp.Or(badTimeout, badCompileTimeout, badMaxOutput, badEnv, files.CheckOutputs(request.Outputs), files.CheckOutputs(request.Fetch)); err != nil {
		return nil, err
	}
	if request.Wait != nil && *request.Wait < 0 {
		return nil, fault.New(fault.InvalidArgument, "wait is %d; give a number of milliseconds from 0 up, or leave it out for %d", *request.Wait, defaultWait)
	}
	x := &execution{
		caller: caller, request: request, who: audit.Subject{Owner: caller.Owner},
		input: runtimes.Call{Source: params.Source(request.Code), Args: request.Args, Env: env, Optimize: request.Optimize},
		call:  sandbox.Call{Stdin: request.Stdin, Timeout: time.Duration(timeout) * time.Millisecond, MaxOutput: int(maxOutput), Streams: request.Streams},
		shown: render.Execution{
			MaxOutput: int(maxOutput), Streamed: request.Streams != nil && request.Streams.Stdout != nil,
			HostsOnOffer: len(e.config.Network.Hosts) > 0, RegistriesOnOffer: e.config.OffersRegistries(),
		},
	}
	x.call.Measure, x.call.CompileTimeout = request.Usage, time.Duration(compileTimeout)*time.Millisecond
	for _, path := range slices.Sorted(maps.Keys(request.Files)) {
		if err := params.Path(path); err != nil {
			return nil, err
		}
		x.call.Files = append(x.call.Files, sandbox.File{Path: path, Content: []byte(request.Files[path])})
	}
	return x, nil
}

func (x *execution) hasCode() bool { return strings.TrimSpace(x.input.Source) != "" }

// begin screens the code, and records its start.
func (e *Engine) begin(x *execution, granted sandbox.Needs) (err error) {
	details := audit.Details{"timeout": x.call.Timeout.Milliseconds()}
	granted.AddTo(details)
	granted.Resources.AddTo(details)
	code := screen.Code{Runtime: x.shown.Runtime, Sent: cmp.Or(x.request.Tested, x.request.Code), Source: cmp.Or(x.request.Tested, x.input.Source)}
	x.destructive, err = e.screener.Admit(e.events, x.who.Event(audit.ExecuteStart, details), code)
	x.started = err == nil
	return err
}

// finish records how the call ended, and renders its result.
func (e *Engine) finish(ctx context.Context, x *execution, outcome sandbox.Outcome, err error) (*api.ExecuteResult, error) {
	if err != nil {
		e.recordFailure(ctx, x, asFault(err))
		return nil, err
	}
	if outcome.KilledEarlier || outcome.OutOfMemory && !outcome.Running {
		e.logMemoryKill(x.who, outcome.MemoryKill)
	}
	// Code that is still running has its end recorded by the call that collects it.
	if !outcome.Running {
		e.recordEnd(x, outcome)
	}
	result := x.shown.Result(outcome)
	result.Duration, result.Fetched = x.caller.Elapsed(), x.fetched
	if x.request.CompileTimeout != nil {
		result.Phases = &api.Phases{Started: true, Run: outcome.Took}
		if compiled := outcome.CompiledAfter; x.shown.Runtime.Compiled {
			result.Phases = &api.Phases{Compiles: true, Started: compiled > 0, Compile: cmp.Or(compiled, outcome.Took), Run: outcome.Took - compiled}
		}
	}
	return result, nil
}

func (e *Engine) recordEnd(x *execution, outcome sandbox.Outcome) {
	details := audit.Details{"exitCode": outcome.ExitCode, "stdoutBytes": outcome.Stdout.Size, "stderrBytes": outcome.Stderr.Size}
	event := x.who.Event(audit.ExecuteEnd, details)
	event.Success = outcome.ExitCode == 0
	if outcome.TimedOut {
		event = x.who.Failure(audit.ExecuteTimeout, audit.Warn, details, "the timeout stopped the code")
	}
	if outcome.OutOfMemory || outcome.KilledEarlier {
		event.Severity, details["oomKilled"], details["memoryLimit"] = audit.Warn, outcome.OutOfMemory, outcome.MemoryKill
	}
	event.Duration = x.caller.Elapsed()
	e.events.Record(event)
}

func (e *Engine) logMemoryKill(who audit.Subject, cause sandbox.MemoryKill) {
	level := zap.InfoLevel
	if cause == sandbox.SharedLimit {
		level = zap.WarnLevel // Only the operator can mend this one.
	}
	e.log.Log(level, "a process was killed for lack of memory",
		zap.String("limit", string(cause)), zap.String("owner", who.Owner), zap.String("session", who.Session))
}

func (e *Engine) recordFailure(ctx context.Context, x *execution, failure *fault.Error) {
	// A session's code goes on when its caller has merely gone. The call that collects it records its end.
	if !x.started || x.who.Session != "" && errors.Is(context.Cause(ctx), api.ErrDetached) {
		return
	}
	// Only the code is recorded, since the message may quote what the interpreter printed.
	reason := string(failure.Code)
	if ctx.Err() != nil {
		reason = "cancelled"
	} else if failure.Code == fault.Blocked {
		e.events.Record(x.who.Failure(audit.SecurityViolation, audit.Warn, audit.Details{"operation": "write"}, failure.Error()))
	}
	event := x.who.Failure(audit.ExecuteError, audit.Error, nil, reason)
	event.Duration = x.caller.Elapsed()
	e.events.Record(event)
}
