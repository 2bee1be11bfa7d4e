package engine

import (
	"cmp"
	"context"
	"io"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/engine/dispatch"
	"ctrbox/internal/engine/files"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/session"
)

var fileEvents = map[string]audit.Type{
	"read": audit.FileRead, "list": audit.FileRead, "write": audit.FileWrite, "edit": audit.FileWrite, "delete": audit.FileDelete,
	"stat": audit.FileRead, "watch": audit.FileRead, "move": audit.FileWrite,
}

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
		writes := fileEvents[call.Operation] == audit.FileWrite
		if writes {
			if err := b.dir.CheckSpace(int64(len(call.Bytes))); err != nil {
				return nil, err
			}
		}
		var result *api.FileResult
		s, err := b.sessions.Use(ctx, ref, func(s *session.Session) (err error) {
			if call.Operation == "export" {
				result, err = e.handover(caller, s.Subject(), request.Handover).Export(ctx, s.Box, call.Path)
			} else {
				result, err = call.Do(ctx, s.Box)
			}
			return err
		})
		// The agent takes any lack of space for a full workspace.
		if err != nil && writes {
			err = cmp.Or(b.dir.CheckSpace(0), err)
		}
		if s != nil && call.Operation != "export" {
			e.events.Record(fileEvent(s.Subject(), call, result, err))
		}
		return result, err
	})
}

// tree does one operation of a TreeRequest. Asking a watcher for its changes is not audited, since it is repeated many times a second.
func (e *Engine) tree(caller api.Caller, request api.TreeRequest) (task, error) {
	if err := cmp.Or(params.Path(cmp.Or(request.Path, ".")), params.Path(cmp.Or(request.To, "."))); err != nil {
		return task{}, err
	}
	return e.inSession(caller, request.Session, dispatch.Quick, func(ctx context.Context, b *backend, ref session.Ref) (any, error) {
		if err := e.events.Require(); err != nil {
			return nil, err
		}
		var result *api.TreeResult
		s, err := b.sessions.Use(ctx, ref, func(s *session.Session) (err error) {
			result, err = files.Tree(ctx, s.Box, request)
			return err
		})
		if s != nil && request.Watcher == 0 {
			call := &files.Call{FileRequest: api.FileRequest{Operation: request.Operation, Path: request.Path}}
			e.events.Record(fileEvent(s.Subject(), call, &api.FileResult{}, err))
		}
		return result, err
	})
}

func (e *Engine) handover(caller api.Caller, who audit.Subject, sink io.Writer) files.Handover {
	return files.Handover{Settings: e.config, Events: e.events, Who: who, Owner: caller.Owner, Sink: sink}
}

func fileEvent(who audit.Subject, call *files.Call, result *api.FileResult, err error) audit.Event {
	details := audit.Details{"operation": call.Operation, "path": call.Path}
	switch {
	case fault.Is(err, fault.Blocked):
		return who.Failure(audit.SecurityViolation, audit.Warn, details, err.Error())
	case err != nil:
		reason, _, _ := strings.Cut(err.Error(), "\n") // Further lines quote the file.
		return who.Failure(fileEvents[call.Operation], audit.Info, details, reason)
	case result.Size != nil:
		details["size"] = *result.Size
	}
	return who.Event(fileEvents[call.Operation], details)
}
