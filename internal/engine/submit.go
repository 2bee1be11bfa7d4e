package engine

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/dispatch"
	"ctrbox/internal/engine/events"
	"ctrbox/internal/session"
)

// task is a request that has been checked.
type task struct {
	// places says which sessions' earlier requests it waits for.
	places []dispatch.Place
	do     func(context.Context) (any, error)
}

// outOfLine, as the result of a task, is more work that holds up no later request.
type outOfLine func() (any, error)

// Submit checks a request, and puts it in line. The returned function does the work.
func (e *Engine) Submit(ctx context.Context, caller api.Caller, request any) api.Pending {
	caller.Since = cmp.Or(caller.Since, time.Now())
	t, err := e.taskFor(caller, request)
	if err != nil {
		return func() (any, error) { return nil, err }
	}
	pending := dispatch.Do(ctx, e.dispatcher, caller, t.places, func() (any, error) { return t.do(ctx) })
	return func() (any, error) {
		lost := e.events.Lost(caller.Owner)
		result, err := pending()
		if rest, ok := result.(outOfLine); ok {
			result, err = rest()
		}
		if err = e.answer(ctx, err); e.events.Lost(caller.Owner) > lost {
			err = noteLostEvent(result, err)
		}
		return result, err
	}
}

// taskFor chooses the use case. One that concerns a session checks its request first, so that a mistake is answered without waiting.
func (e *Engine) taskFor(caller api.Caller, request any) (task, error) {
	if caller.Owner == "" {
		return task{}, fault.New(fault.Blocked, "the request has no owner")
	}
	switch request := request.(type) {
	case api.ExecuteRequest:
		return e.execute(caller, request)
	case api.SessionRequest:
		return e.session(caller, request)
	case api.InstallRequest:
		return e.install(caller, request)
	case api.FileRequest:
		return e.file(caller, request)
	case api.ProcessRequest:
		return e.process(caller, request)
	case api.PipedRequest:
		return e.piped(caller, request)
	case api.TreeRequest:
		return e.tree(caller, request)
	case api.ConnectRequest:
		return e.connectTo(caller, request)
	case api.InspectRequest:
		return unordered(e.inspect, caller, request), nil
	case api.SecurityRequest:
		return unordered(e.events.Security, caller, request), nil
	case api.AuditRequest:
		return unordered(e.events.Audit, caller, request), nil
	case api.ImageRequest:
		return unordered(e.image, caller, request), nil
	case api.CacheRequest:
		return unordered(e.cache, caller, request), nil
	case api.DrainRequest:
		return task{}, fault.New(fault.InvalidArgument,
			"only a replica of a cluster can be drained; run this in its pod, or name its daemon's socket in CTRBOX_SOCKET")
	}
	return task{}, fault.New(fault.InvalidArgument, "%T is not a request", request)
}

// unordered is the task of a request that waits for no other.
func unordered[Request, Result any](useCase func(context.Context, api.Caller, Request) (Result, error), caller api.Caller, request Request) task {
	return task{do: func(ctx context.Context) (any, error) { return useCase(ctx, caller, request) }}
}

// inSession is the task of a request to the named session.
func (e *Engine) inSession(caller api.Caller, name string, order dispatch.Order, do func(context.Context, *backend, session.Ref) (any, error)) (task, error) {
	ref, err := session.ParseRef(caller, name)
	return task{places: []dispatch.Place{{Key: ref.Key, Order: order}}, do: func(ctx context.Context) (any, error) {
		b, err := e.backend(ctx, caller)
		if err != nil {
			return nil, err
		}
		return do(ctx, b, ref)
	}}, err
}

// answer makes every error fit for a caller, and logs what a caller does not get to see.
func (e *Engine) answer(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	known := asFault(err)
	// A reader that has had enough, such as head, is no fault.
	if known.Cause != nil && !isClosedOutput(err) && !errors.Is(err, api.ErrNotListening) && !errors.Is(err, api.ErrFull) {
		e.log.Warn(known.Message, zap.Error(known.Cause))
	}
	return known
}

func asFault(err error) *fault.Error {
	known, _ := errors.AsType[*fault.Error](err)
	return cmp.Or(known, &fault.Error{
		Code: fault.Unavailable, Cause: err, Message: "ctrbox met an unexpected error; repeat the call, and if this lasts, see the server's log",
	})
}

// isClosedOutput tells a caller's closed pipe from a broken socket, whose error names no file.
func isClosedOutput(err error) bool {
	var file *fs.PathError
	return errors.As(err, &file) && errors.Is(file.Err, syscall.EPIPE) && (file.Path == os.Stdout.Name() || file.Path == os.Stderr.Name())
}

// noteLostEvent tells a caller that an event was not recorded: in the error, or else in the result's notes.
func noteLostEvent(result any, err error) error {
	if known, ok := errors.AsType[*fault.Error](err); ok && !errors.Is(err, events.ErrUnrecorded) {
		return fault.New(known.Code, "%s. %s", known.Message, events.LostNote)
	}
	if err != nil {
		return err
	}
	api.AddNote(result, events.LostNote)
	return nil
}

// seesHost reports whether a caller may know what others make of the pool and the cache.
func seesHost(caller api.Caller) bool { return caller.Admin || caller.Owner == api.RootOwner }
