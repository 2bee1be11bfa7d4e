package engine

import (
	"context"

	"ctrbox/internal/api"
	"ctrbox/internal/audit"
	"ctrbox/internal/engine/dispatch"
	"ctrbox/internal/engine/processes"
	"ctrbox/internal/engine/render"
	"ctrbox/internal/engine/screen"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
	"ctrbox/runtimes"
)

// process does one action of sandbox_process. It waits for output only after it has left its place in line.
func (e *Engine) process(caller api.Caller, request api.ProcessRequest) (task, error) {
	call, err := processes.Parse(request)
	if err != nil {
		return task{}, err
	}
	return e.inSession(caller, request.Session, dispatch.Quick, func(ctx context.Context, b *backend, ref session.Ref) (any, error) {
		s, report, err := e.actOnProcess(ctx, b, ref, call, call.Act)
		switch {
		case err != nil:
			return nil, err
		case call.Action == "expose":
			url, err := b.sessions.Expose(ctx, ref, int(call.Port))
			return call.Exposed(url, report.Ports, e.lifetime != api.Server), err
		case call.Action == "unexpose":
			return call.Unexposed(), b.sessions.Unexpose(ctx, ref, int(call.Port))
		case call.Await == nil:
			return processes.List(report.ProcessReport, s.Describe().Ports), nil
		case call.Action == "write":
			call.Await.After = &report.Mark
		}
		return outOfLine(func() (any, error) {
			s, report, err := e.actOnProcess(ctx, b, ref, call, call.Await)
			if err != nil {
				return nil, err
			}
			result, shown := call.Result(report.ProcessReport), render.Execution{Runtime: runtimes.Find("bash")}
			e.describeSession(ctx, b, s, request.Session, &shown)
			result.Notes = append(result.Notes, shown.ProcessNotes(report)...)
			return result, nil
		}), nil
	})
}

// actOnProcess does nothing for a nil op. A command is screened as Bash.
func (e *Engine) actOnProcess(
	ctx context.Context, b *backend, ref session.Ref, call *processes.Call, op *wire.ProcessOp,
) (s *session.Session, report sandbox.ProcessReport, err error) {
	if op == nil {
		return nil, report, nil
	}
	s, err = b.sessions.Use(ctx, ref, func(s *session.Session) (err error) {
		sent := *op
		switch who, details := s.Subject(), (audit.Details{"name": call.Name}); {
		case op.Command != "":
			details["terminal"], sent.Env = op.Terminal, s.ProcessEnv(op.Env)
			code := screen.Code{Runtime: runtimes.Find("bash"), Sent: op.Command, Source: op.Command}
			_, err = e.screener.Admit(e.events, who.Event(audit.ProcessStart, details), code)
		case op.Action == "write":
			details["length"] = len(op.Input)
			err = e.events.RecordFirst(who.Event(audit.ProcessInput, details))
		case op.Action == "signal":
			details["signal"] = op.Signal
			e.events.Record(who.Event(audit.ProcessSignal, details))
		case call.Action == "expose":
			err = e.events.Require()
		}
		if err == nil {
			report, err = s.Box.Process(ctx, sent, call.Streams)
		}
		return err
	})
	return s, report, err
}
