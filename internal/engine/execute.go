package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/config"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

const (
	defaultTimeout   = 30_000
	defaultWait      = 50_000
	defaultMaxOutput = 24 << 10
	mostMaxOutput    = 256 << 10
	exitTimedOut     = 124
	exitKilled       = 137
)

// execution is one call of Execute, checked.
type execution struct {
	request api.ExecuteRequest
	began   time.Time
	source  string
	env     []string
	call    sandbox.Call

	// runtime is that of the code, and limits those of the sandbox that ran it.
	runtime *runtimes.Runtime
	limits  oci.Limits
	who     subject
	started bool
	notes   []string

	// shellsHost is the session's own runtime, where the code is Bash beside it.
	shellsHost *runtimes.Runtime
	// reach is a one-shot's, and hosts are those that a session has now.
	reach        session.Reach
	hosts        []string
	hostsOnOffer bool
	// destructive is set for code that the level lets run, and that is audited as a violation.
	destructive bool
}

// Execute runs code, in a session or as a one-shot.
func (e *Engine) Execute(ctx context.Context, request api.ExecuteRequest) (*api.ExecuteResult, error) {
	x, err := e.newExecution(ctx, request)
	if err != nil {
		return nil, err
	}
	run := e.executeOnce
	if x.inSession() {
		run = e.executeInSession
	}
	lost := e.lostEvents.Load()
	outcome, err := run(ctx, x)
	if err = e.answer(ctx, err); err != nil {
		e.recordFailure(x, err)
	} else {
		e.recordEnd(x, outcome)
	}
	notes, err := e.unrecorded(lost, err)
	if err != nil {
		return nil, err
	}
	x.notes = append(x.notes, notes...)
	return x.result(outcome), nil
}

func (x *execution) inSession() bool { return strings.TrimSpace(x.request.Session) != "" }

func (e *Engine) newExecution(ctx context.Context, request api.ExecuteRequest) (*execution, error) {
	caller, limits := callerOf(ctx), e.config.Limits
	if size := config.Size(len(request.Code)); size > limits.Code {
		return nil, fault.New(fault.TooLarge, "the code has %d bytes, and the limit is %s (limits.code); put data in files or stdin", size, limits.Code)
	}
	x := &execution{request: request, began: caller.Since, source: normalizeSource(request.Code), who: subject{owner: caller.Owner}}
	x.hostsOnOffer = len(e.config.Network.Hosts) > 0
	if x.inSession() && len(request.Mounts) > 0 {
		return nil, fault.New(fault.InvalidArgument, "a session gets its mounts when it is created; leave out the mount, or the session")
	}
	longest := limits.Timeout.Std().Milliseconds()
	timeout, badTimeout := quantity{"timeout", "milliseconds", defaultTimeout, longest, "limits.timeout"}.of(request.Timeout)
	maxOutput, badMaxOutput := quantity{"maxOutput", "bytes", defaultMaxOutput, mostMaxOutput, ""}.of(request.MaxOutput)
	var badEnv error
	x.env, badEnv = environment(request.Env)
	for _, err := range []error{badTimeout, badMaxOutput, badEnv} {
		if err != nil {
			return nil, err
		}
	}
	if request.Wait != nil && *request.Wait < 0 {
		return nil, fault.New(fault.InvalidArgument, "wait is %d; give a number of milliseconds from 0 up, or leave it out for %d", *request.Wait, defaultWait)
	}
	x.call = sandbox.Call{Stdin: request.Stdin, Timeout: time.Duration(timeout) * time.Millisecond, MaxOutput: int(maxOutput), Streams: (*sandbox.Streams)(request.Streams)}
	for _, path := range slices.Sorted(maps.Keys(request.Files)) {
		if err := checkPath(path); err != nil {
			return nil, err
		}
		x.call.Files = append(x.call.Files, sandbox.File{Path: path, Content: []byte(request.Files[path])})
	}
	return x, nil
}

// begin screens the code, records the start, and prepares the program.
func (e *Engine) begin(x *execution, call runtimes.Call) error {
	sum := sha256.Sum256([]byte(x.request.Code))
	about := details{"codeHash": hex.EncodeToString(sum[:]), "codeLength": len(x.request.Code), "timeout": x.call.Timeout.Milliseconds()}
	addReach(about, x.reach)
	x.who.language = x.runtime.Language
	if err := e.screen(x, about); err != nil {
		return err
	}
	if !e.record(x.who.event(audit.ExecuteStart, about)) && e.config.Security == oci.Strict {
		if _, err := e.openLocal(); err != nil {
			return err
		}
		return errUnrecorded
	}
	x.started = true
	x.prepare(call)
	x.notes = append(x.notes, x.call.Program.Notes...)
	return nil
}

func (x *execution) prepare(call runtimes.Call) {
	call.Source, call.Args = x.source, x.request.Args
	x.call.Program = x.runtime.Prepare(call)
}

// screen applies the level's patterns. What it lets pass, it notes in the start event's details.
func (e *Engine) screen(x *execution, about details) error {
	level, verdict := e.config.Security, e.screener.Check(x.runtime, x.source)
	if found := verdict.Refused; found != nil {
		refusal := fault.New(fault.Blocked, "line %d uses %s, which the security level %s refuses; rewrite the code without it", found.Line, found.Construct, level)
		about["construct"], about["line"], about["level"] = found.Construct, found.Line, level
		e.record(x.who.failure(audit.ExecuteBlocked, audit.Warn, about, refusal.Error()))
		return refusal
	}
	for _, found := range verdict.Noted {
		about["constructs"] = verdict.Noted
		if found.Destructive {
			x.destructive = true
			e.record(x.who.failure(audit.SecurityViolation, audit.Warn, details{"construct": found.Construct, "line": found.Line, "level": level},
				fmt.Sprintf("line %d uses %s, which the level %s lets run", found.Line, found.Construct, level)))
		}
	}
	return nil
}

// explainLoss turns the loss of a sandbox into the program's result where the program caused it.
func explainLoss(x *execution, outcome sandbox.Outcome, cause error, overdue bool) (sandbox.Outcome, error) {
	switch {
	case outcome.OutOfMemory:
		outcome.ExitCode = exitKilled
	case overdue:
		outcome.ExitCode, outcome.TimedOut, outcome.Timeout = exitTimedOut, true, x.call.Timeout
		x.notes = append(x.notes, "The sandbox stopped answering and was killed, so its output is lost.")
	case x.inSession():
		return outcome, fault.Wrap(cause, fault.Unavailable,
			"the session's sandbox ended during the call, so its outcome is unknown; the files remain, and the next call starts a fresh interpreter")
	default:
		return outcome, fault.Wrap(cause, fault.Unavailable, "the sandbox ended during the call, so its outcome is unknown; repeat the call")
	}
	outcome.StateLost = x.inSession()
	return outcome, nil
}

func (e *Engine) recordEnd(x *execution, outcome sandbox.Outcome) {
	if outcome.Running {
		return // Whichever call collects the end records it.
	}
	about := details{"exitCode": outcome.ExitCode, "stdoutBytes": outcome.Stdout.Size, "stderrBytes": outcome.Stderr.Size}
	event := x.who.event(audit.ExecuteEnd, about)
	event.Success = outcome.ExitCode == 0
	if outcome.TimedOut {
		event = x.who.failure(audit.ExecuteTimeout, audit.Warn, about, "the timeout stopped the code")
	}
	if outcome.OutOfMemory {
		event.Severity, about["oomKilled"] = audit.Warn, true
	}
	event.Duration = api.Milliseconds(time.Since(x.began))
	e.record(event)
}

func (e *Engine) recordFailure(x *execution, err error) {
	if !x.started {
		return
	}
	if fault.Is(err, fault.Blocked) {
		e.record(x.who.failure(audit.SecurityViolation, audit.Warn, details{"operation": "write"}, err.Error()))
	}
	// Only the class: the message may quote what the interpreter printed.
	reason := "cancelled"
	if known := new(fault.Error); errors.As(err, &known) {
		reason = string(known.Code)
	}
	event := x.who.failure(audit.ExecuteError, audit.Error, nil, reason)
	event.Duration = api.Milliseconds(time.Since(x.began))
	e.record(event)
}
