package engine

import (
	"cmp"
	"context"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/engine/dispatch"
	"ctrbox/internal/engine/files"
	"ctrbox/internal/session"
)

var fileEvents = map[string]audit.Type{"read": audit.FileRead, "list": audit.FileRead, "write": audit.FileWrite, "delete": audit.FileDelete}

// file does one operation of sandbox_file_ops.
func (e *Engine) file(caller api.Caller, request api.FileRequest) (task, error) {
	call, err := files.Parse(request)
	if err != nil {
		return task{}, err
	}
	return e.inSession(caller, request.Session, dispatch.Quick, func(ctx context.Context, b *backend, ref session.Ref) (any, error) {
		if err := e.events.Require(); err != nil {
			return nil, err
		}
		if call.Operation == "write" {
			if err := b.dir.CheckSpace(int64(len(call.Bytes))); err != nil {
				return nil, err
			}
		}
		var result *api.FileResult
		s, err := b.sessions.Use(ctx, ref, func(s *session.Session) (err error) {
			result, err = call.Do(ctx, s.Box)
			return err
		})
		// The agent takes any lack of space for a full workspace.
		if err != nil && call.Operation == "write" {
			err = cmp.Or(b.dir.CheckSpace(0), err)
		}
		if s != nil {
			e.events.Record(fileEvent(s.Subject(), call, result, err))
		}
		return result, err
	})
}

func fileEvent(who audit.Subject, call *files.Call, result *api.FileResult, err error) audit.Event {
	details := audit.Details{"operation": call.Operation, "path": call.Path}
	switch {
	case fault.Is(err, fault.Blocked):
		return who.Failure(audit.SecurityViolation, audit.Warn, details, err.Error())
	case err != nil:
		return who.Failure(fileEvents[call.Operation], audit.Info, details, err.Error())
	case result.Size != nil:
		details["size"] = *result.Size
	}
	return who.Event(fileEvents[call.Operation], details)
}
