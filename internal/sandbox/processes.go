package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/guest/wire"
)

const (
	maxProcesses = 64
	maxPorts     = 200
)

// ProcessReport is the agent's account of an action on a named process, made safe.
type ProcessReport struct {
	wire.ProcessReport
	// Denied names the forbidden system calls that were tried since the last reply. MemoryKill is set for a process that has been killed, if memory was short.
	Denied     []string
	MemoryKill MemoryKill
	// OutOfPids says that the sandbox has had a process or a thread refused, at any time.
	OutOfPids bool
}

// Process acts on a session's named processes. Only the actions "attach" and "follow" take streams, and have no deadline.
func (s *Sandbox) Process(ctx context.Context, op wire.ProcessOp, streams *api.Streams) (ProcessReport, error) {
	e := exchange{request: wire.Request{Op: wire.OpProcess, Process: &op}}
	if op.Action == "follow" {
		e.stdout, e.stderr = consumer{streams.Stdout}, consumer{streams.Stderr}
	} else if streams != nil {
		e.stream, e.stdout = cmp.Or[io.Reader](streams.Stdin, strings.NewReader("")), consumer{cmp.Or(streams.Stdout, io.Discard)}
	} else {
		var cancel context.CancelFunc
		// A start waits for any interpreter that is booting.
		ctx, cancel = context.WithTimeout(ctx, op.Wait+BootTime)
		defer cancel()
	}
	reply, err := s.converse(ctx, e)
	if err != nil {
		return ProcessReport{}, err
	}
	if reply.Process == nil || len(reply.Process.All) > maxProcesses {
		return ProcessReport{}, fmt.Errorf("%w: a wrong answer about a process", ErrLost)
	}
	report := ProcessReport{ProcessReport: *reply.Process}
	report.Output, report.Ports = report.Output.Within(wire.MaxProcessOutput), report.Ports[:min(len(report.Ports), maxPorts)]
	for i, one := range report.All {
		report.All[i].Name, report.All[i].Command = clip(one.Name, maxPathBytes), clip(one.Command, maxPathBytes)
	}
	if (op.Action == "read" || op.Action == "follow") && !report.Running && report.ExitCode != 0 {
		counters := s.counters()
		report.Denied, report.OutOfPids = s.factory.denials.Take(s.ID), counters.RefusedForks > 0
		if report.ExitCode == ExitKilled {
			report.MemoryKill = s.TakeMemoryKill()
		}
	}
	return report, nil
}
