package engine

import (
	"context"
	"errors"
	"syscall"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/engine/dispatch"
	"ctrbox/internal/engine/processes"
	"ctrbox/internal/engine/render"
	"ctrbox/internal/engine/screen"
	"ctrbox/internal/session"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

// piped does one action on a piped process. A follow lasts as long as the process, so it holds up no later request.
func (e *Engine) piped(caller api.Caller, request api.PipedRequest) (task, error) {
	call, err := processes.ParsePiped(request)
	if err != nil {
		return task{}, err
	}
	return e.inSession(caller, request.Session, dispatch.Quick, func(ctx context.Context, b *backend, ref session.Ref) (any, error) {
		act := func() (any, error) {
			s, report, err := e.actOnProcess(ctx, b, ref, call, call.Act)
			if err != nil {
				return nil, err
			}
			result := processes.Piped(report.ProcessReport)
			if result.ExitCode != 0 {
				shown := render.Execution{Runtime: runtimes.Find("bash")}
				e.describeSession(ctx, b, s, request.Session, &shown)
				result.Notes = shown.ProcessNotes(report)
			}
			return result, nil
		}
		if request.Action == "follow" {
			return outOfLine(act), nil
		}
		return act()
	})
}

// connectTo opens a connection to a session's port.
func (e *Engine) connectTo(caller api.Caller, request api.ConnectRequest) (task, error) {
	if request.Python == nil && e.config.Security == oci.Strict {
		return task{}, fault.New(fault.Blocked, "the security level strict exposes no port; reach it from code in the session")
	} else if request.Python != nil && len(*request.Python) > int(e.config.Limits.Code) {
		return task{}, fault.New(fault.TooLarge, "the code is larger than the limit of %s (limits.code); put data in files", e.config.Limits.Code)
	}
	return e.inSession(caller, request.Session, dispatch.Quick, func(ctx context.Context, b *backend, ref session.Ref) (any, error) {
		result := &api.ConnectResult{}
		s, err := b.sessions.Use(ctx, ref, func(s *session.Session) (err error) {
			result.Conn, err = s.Box.DialLoopback(request.Port)
			return err
		})
		if errors.Is(err, syscall.ECONNREFUSED) {
			return nil, fault.Wrap(api.ErrNotListening, fault.Unavailable, "nothing listens on port %d; start the program first", request.Port)
		} else if err != nil {
			return nil, err
		}
		if request.Python == nil {
			err = e.events.RecordFirst(s.Subject().Event(audit.PortExpose, audit.Details{"port": request.Port, "connections": 1}))
		} else {
			code := screen.Code{Runtime: runtimes.Find("python"), Sent: *request.Python, Source: *request.Python}
			_, err = e.screener.Admit(e.events, s.Subject().Event(audit.ExecuteStart, audit.Details{"port": request.Port}), code)
		}
		if err != nil {
			_ = result.Conn.Close()
			return nil, err
		}
		return result, nil
	})
}
