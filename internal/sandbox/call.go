package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
	"ctrbox/runtimes"
)

const (
	// Grace is how long past a deadline the agent has to answer.
	Grace = 6 * time.Second
	// BootTime is added to the deadline of a call that may have to start its own interpreter.
	BootTime = 20 * time.Second
	// ExitKilled is the exit code of a program that SIGKILL has ended.
	ExitKilled   = 137
	exitTimedOut = 124

	maxNotes     = 16
	maxNoteBytes = 1024
	maxImages    = 8
	// maxPathBytes is how much of a path a note shows.
	maxPathBytes = 200
)

// File is a file to write before a call.
type File struct {
	Path    string
	Content []byte
}

// Call is code to run.
type Call struct {
	ID      string
	Program runtimes.Program
	// Driver, if set, runs it in place of the sandbox's own.
	Driver *runtimes.Driver
	// BootEnv gives a one-shot a fresh interpreter with these variables.
	BootEnv []string
	// LimitEnv holds the variables that a resize has changed since the sandbox started.
	LimitEnv []string
	Files    []File
	Stdin    string
	// Streams, if set, replaces Stdin and takes the output.
	Streams       *api.Streams
	Timeout, Wait time.Duration
	// CompileTimeout, if set, is for compiling, and Timeout for running alone.
	CompileTimeout time.Duration
	MaxOutput      int
	// Measure asks for the outcome's Usage.
	Measure bool
}

// Outcome is the agent's account of a call, made safe, and what the kernel saw meanwhile.
type Outcome struct {
	wire.Outcome
	// Sandbox is the id of a session's sandbox that ran the call, which may have been replaced since.
	Sandbox string
	// OutOfMemory and OutOfPids say which limits the call met. KilledEarlier says that a process was killed for memory between calls.
	OutOfMemory, OutOfPids, KilledEarlier bool
	// MemoryKill is the cause of the latest kill.
	MemoryKill MemoryKill
	// WorkspaceFull and ScratchFull say which writable places are full now.
	WorkspaceFull, ScratchFull bool
	// Denied names the forbidden system calls that were tried.
	Denied []string
}

// BlameProgram completes the outcome of a call whose sandbox was lost, and reports whether the program caused that:
// it ran out of memory, or the agent was overdue. Otherwise the outcome is unknown.
func (o *Outcome) BlameProgram(call Call, overdue bool) bool {
	if o.OutOfMemory {
		o.ExitCode = ExitKilled
	} else if overdue {
		o.ExitCode, o.TimedOut, o.Timeout = exitTimedOut, true, call.Timeout
		o.Notes = append(o.Notes, "The sandbox stopped answering and was killed, so its output is lost.")
	}
	return o.OutOfMemory || overdue
}

// Run runs a call until it ends or its Wait runs out. With ErrLost, the outcome still has what the kernel saw.
func (s *Sandbox) Run(ctx context.Context, call Call) (Outcome, error) {
	spec := &wire.Call{
		ID: call.ID, Driver: (*wire.Driver)(call.Driver), BootEnv: call.BootEnv, Timeout: call.Timeout, MaxOutput: call.MaxOutput, Before: s.scrubbed,
		LimitEnv: call.LimitEnv, Measure: call.Measure, CompileTimeout: call.CompileTimeout,
	}
	if !s.pooled {
		spec.Before = s.counters()
	}
	e := exchange{request: wire.Request{Op: wire.OpExec, Call: spec, Wait: call.Wait}}
	for _, file := range call.Files {
		spec.Files, e.bodies = append(spec.Files, file.Path), append(e.bodies, file.Content)
	}
	for name, content := range call.Program.Files {
		spec.CallFiles, e.bodies = append(spec.CallFiles, name), append(e.bodies, content)
	}
	e.bodies = append(e.bodies, call.Program.Request)
	if streams := call.Streams; streams != nil {
		spec.Stream, e.stream = true, streams.Stdin
		e.stdout, e.stderr = consumer{cmp.Or(streams.Stdout, io.Discard)}, consumer{cmp.Or(streams.Stderr, io.Discard)}
		if e.stream == nil {
			e.stream = strings.NewReader(call.Stdin)
		}
	} else {
		e.bodies = append(e.bodies, []byte(call.Stdin))
	}
	outcome, err := s.outcome(ctx, e, spec.Before)
	outcome.Notes = slices.Concat(call.Program.Notes, outcome.Notes)
	return outcome, err
}

// Wait collects more of the call that a session runs, or has ended unseen.
func (s *Sandbox) Wait(ctx context.Context, wait time.Duration) (Outcome, error) {
	return s.outcome(ctx, exchange{request: wire.Request{Op: wire.OpWait, Wait: wait}}, s.counters())
}

func (s *Sandbox) outcome(ctx context.Context, e exchange, before wire.Counters) (Outcome, error) {
	reply, err := s.converse(ctx, e)
	if err == nil && reply.Outcome == nil {
		err = fmt.Errorf("%w: a reply without an outcome", ErrLost)
	}
	if err != nil && (!errors.Is(err, ErrLost) || errors.Is(err, ErrUnreachable)) {
		return Outcome{}, err
	}
	var outcome Outcome
	if err == nil {
		outcome.Outcome = bounded(*reply.Outcome)
		if e.request.Op != wire.OpExec {
			before = outcome.Before
		}
	}
	now := s.counters()
	outcome.OutOfMemory, outcome.OutOfPids = now.OOMKills > before.OOMKills, now.RefusedForks > before.RefusedForks
	var taken int64
	outcome.MemoryKill, taken = s.takeKills(now.OOMKills)
	outcome.KilledEarlier = before.OOMKills > taken
	margin := int64(fullMargin)
	if outcome.ExitCode != 0 {
		margin += largestFolio // Some libraries do not say that a write failed for want of space.
	}
	outcome.WorkspaceFull, outcome.ScratchFull = !s.pooled && nearlyFull(s.folder.path("workspace"), margin), nearlyFull(string(s.folder), fullMargin)
	outcome.Denied = s.factory.denials.Take(s.ID)
	return outcome, err
}

func (s *Sandbox) counters() wire.Counters {
	return wire.Counters{OOMKills: s.cgroup.OOMKills(), RefusedForks: s.cgroup.RefusedForks()}
}

// bounded holds an outcome to the bounds that an honest agent keeps by itself.
func bounded(outcome wire.Outcome) wire.Outcome {
	outcome.Notes = clipAll(outcome.Notes, maxNoteBytes)
	outcome.Shown, outcome.Written = clipAll(outcome.Shown, maxPathBytes), clipAll(outcome.Written, maxPathBytes)
	outcome.Serving = outcome.Serving[:min(len(outcome.Serving), maxNotes)]
	outcome.Images = outcome.Images[:min(len(outcome.Images), maxImages)]
	outcome.ExitCode &= 0xff
	return outcome
}

// clipAll bounds a list of texts from the agent.
func clipAll(texts []string, limit int) []string {
	texts = texts[:min(len(texts), maxNotes)]
	for i, text := range texts {
		texts[i] = clip(text, limit)
	}
	return texts
}

// File works on the workspace. A write takes content, and a read sends at most op.Limit bytes to sink.
func (s *Sandbox) File(ctx context.Context, op wire.FileOp, content io.Reader, sink io.Writer) (*wire.FileInfo, error) {
	e := exchange{request: wire.Request{Op: wire.OpFile, File: &op}, stream: content}
	if sink != nil {
		e.stdout = &limitedWriter{to: consumer{sink}, left: op.Limit}
	}
	reply, err := s.converse(ctx, e)
	// The agent can only empty a cover. Once that has come off, the rest can go.
	if op.Operation == "delete" && fault.Is(err, fault.Busy) {
		_ = s.Cover()
		if reply, err = s.converse(ctx, e); fault.Is(err, fault.NotFound) {
			return &wire.FileInfo{}, nil
		}
	}
	if err == nil && (reply.File == nil || int64(len(reply.File.Entries)) > op.Limit) {
		err = fmt.Errorf("%w: a wrong answer to a file operation", ErrLost)
	}
	return reply.File, err
}

// Export sends files to sink, in the form that wire.Export describes. Whoever reads that must not trust it.
func (s *Sandbox) Export(ctx context.Context, export wire.Export, sink io.Writer) (*wire.ExportReport, error) {
	// Escapes can make a name's line several times as long as the name.
	const lineBytes = 32 << 10
	limited := &limitedWriter{to: consumer{sink}, left: export.Limit + (wire.MaxParcels+maxImages+1)*lineBytes}
	reply, err := s.converse(ctx, exchange{request: wire.Request{Op: wire.OpExport, Export: &export}, stdout: limited})
	if err != nil {
		return nil, err
	}
	report := cmp.Or(reply.Export, &wire.ExportReport{})
	for _, paths := range []*[]string{&report.Unmatched, &report.Skipped, &report.Matches} {
		*paths = clipAll(*paths, maxPathBytes)
	}
	return report, nil
}

type limitedWriter struct {
	to   io.Writer
	left int64
}

func (w *limitedWriter) Write(p []byte) (int, error) {
	if w.left -= int64(len(p)); w.left < 0 {
		return 0, errors.New("more bytes than were asked for")
	}
	return w.to.Write(p)
}
