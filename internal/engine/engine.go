// Package engine holds ctrbox's use cases, for every front end. It implements api.Service.
//
// A use case checks a request, calls the parts in the folders below and package session, and records what happened.
// Start at Submit.
//
// New touches nothing. The state folder and containerd are reached when first needed, and a failure
// to reach them is an answer to that call only.
package engine

import (
	"context"
	"errors"
	"sync/atomic"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/jobs"
	"ctrbox/internal/config"
	"ctrbox/internal/engine/access"
	"ctrbox/internal/engine/dispatch"
	"ctrbox/internal/engine/events"
	"ctrbox/internal/engine/provision"
	"ctrbox/internal/engine/screen"
	"ctrbox/internal/engine/sweep"
)

// Engine is safe for concurrent use.
type Engine struct {
	shared
	screener   *screen.Screen
	dispatcher *dispatch.Dispatcher

	connecting *jobs.Group[*backend]
	connected  atomic.Pointer[backend]
}

var _ api.Service = (*Engine)(nil)

// shared is what the engine and its backend both work with. None of it needs containerd.
type shared struct {
	config   *config.Config
	log      *zap.Logger
	lifetime api.Lifetime
	folder   *stateFolder
	events   *events.Recorder
	offers   access.Offers
}

// New returns an engine, which must be closed. For an api.Server, it starts to warm up in the background.
func New(settings *config.Config, log *zap.Logger, lifetime api.Lifetime) (*Engine, error) {
	screener, err := screen.New(settings.Security, settings.Patterns)
	if err != nil {
		return nil, err
	}
	if err := provision.CheckDeniedSyscalls(settings); err != nil {
		return nil, err
	}
	folder := &stateFolder{config: settings}
	recorder := events.NewRecorder(settings, log, folder.auditLog)
	e := &Engine{
		shared:   shared{settings, log, lifetime, folder, recorder, access.Offers{Settings: settings, Events: recorder}},
		screener: screener, dispatcher: dispatch.New(settings.Limits.Queue), connecting: jobs.NewGroup[*backend](),
	}
	if lifetime == api.Server {
		go func() {
			if _, err := e.backend(context.Background(), api.Caller{}); err != nil && !errors.Is(err, context.Canceled) {
				log.Warn("no code can run yet", zap.Error(err), zap.NamedError("cause", errors.Unwrap(err)))
			}
		}()
	}
	return e, nil
}

// backend connects to containerd, unless that has been done.
func (e *Engine) backend(ctx context.Context, caller api.Caller) (*backend, error) {
	if b := e.connected.Load(); b != nil {
		return b, nil
	}
	return api.AwaitJob(ctx, caller, "starting containerd", func(ctx context.Context, progress func(string)) (*backend, error) {
		return e.connecting.Do(ctx, "", progress, func(ctx context.Context, _ func(string)) (b *backend, err error) {
			if b = e.connected.Load(); b == nil {
				b, err = connect(ctx, e.shared)
				e.connected.Store(b)
			}
			return b, err
		})
	})
}

// Close removes all that is not a session's. No call may be under way.
func (e *Engine) Close() (err error) {
	e.connecting.Close()
	if b := e.connected.Swap(nil); b != nil {
		err = errors.Join(b.close(), b.client.Close())
	}
	return errors.Join(err, e.folder.close())
}

// Reset removes all that ctrbox made: sessions, images, layers, the audit log, the private containerd
// and the state folder's content. It refuses while another server runs, and closes the engine.
func (e *Engine) Reset(ctx context.Context) error {
	b, err := e.backend(ctx, api.Caller{})
	if err != nil {
		return e.answer(ctx, err)
	}
	if !b.dir.Alone() {
		return fault.New(fault.Busy, "another ctrbox is using %s; stop it, or close the editor that started it, then reset again", b.dir.Path)
	}
	e.connecting.Close()
	e.connected.Store(nil)
	if err := errors.Join(b.close(), b.sweeper.RemoveObjects(ctx, b.client, b.images, b.layers)); err != nil {
		return e.answer(ctx, errors.Join(b.client.Explain(err, "remove everything"), b.client.Close()))
	}
	return errors.Join(b.client.StopDaemon(ctx), e.Close(), sweep.RemoveFolders(b.dir))
}
