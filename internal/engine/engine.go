// Package engine holds ctrbox's use cases, for MCP and the command line alike. It implements api.Service.
//
// New touches nothing. The state folder and containerd are reached when first needed, and a failure
// to reach them is an answer to that call only.
package engine

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/jobs"
	"ctrbox/internal/audit"
	"ctrbox/internal/config"
	"ctrbox/internal/engine/screen"
	"ctrbox/internal/session"
	"ctrbox/internal/state"
)

// Engine is safe for concurrent use.
type Engine struct {
	config   *config.Config
	log      *zap.Logger
	lifetime api.Lifetime
	screener *screen.Screen
	lanes    *session.Lanes

	connecting *jobs.Group[*backend]
	connected  atomic.Pointer[backend]
	// auditFailed is set while the latest event could not be written.
	auditFailed atomic.Bool
	lostEvents  atomic.Int64
	// subjects maps a sandbox's id to whom it serves, while this server has started and not removed it.
	subjects sync.Map

	mu    sync.Mutex
	local *local
}

var _ api.Service = (*Engine)(nil)

// local is what works without containerd.
type local struct {
	dir   *state.Dir
	trail *audit.Log
}

// New returns an engine, which must be closed. For an api.Server, it starts to warm up in the background.
func New(settings *config.Config, log *zap.Logger, lifetime api.Lifetime) (*Engine, error) {
	screener, err := screen.New(settings.Security, settings.Patterns)
	if err != nil {
		return nil, err
	}
	if err := checkDeniedSyscalls(settings); err != nil {
		return nil, err
	}
	e := &Engine{
		config: settings, log: log, lifetime: lifetime, screener: screener,
		lanes: session.NewLanes(settings.Limits.Queue), connecting: jobs.NewGroup[*backend](),
	}
	if lifetime == api.Server {
		go func() {
			if _, err := e.backend(context.Background()); err != nil && !errors.Is(err, context.Canceled) {
				log.Warn("no code can run yet", zap.Error(err), zap.NamedError("cause", errors.Unwrap(err)))
			}
		}()
	}
	return e, nil
}

// Close removes all that is not a session's. No call may be under way.
func (e *Engine) Close() error {
	e.connecting.Close()
	var errs []error
	if b := e.connected.Swap(nil); b != nil {
		errs = append(errs, b.close(), b.client.Close())
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.local != nil {
		errs = append(errs, e.local.trail.Close(), e.local.dir.Close())
		e.local = nil
	}
	return errors.Join(errs...)
}

func (e *Engine) openLocal() (*local, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.local != nil {
		return e.local, nil
	}
	dir, err := state.Open(e.config.StateDir)
	if err != nil {
		return nil, err
	}
	trail, err := audit.Open(filepath.Join(dir.Path, "audit"),
		audit.Options{MaxFileBytes: int64(e.config.Audit.FileSize), MaxAge: e.config.Audit.MaxAge.Std()})
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	e.local = &local{dir: dir, trail: trail}
	return e.local, nil
}

// answer makes every error fit for a caller, and logs what a caller does not get to see.
func (e *Engine) answer(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var known *fault.Error
	if !errors.As(err, &known) {
		known = &fault.Error{Code: fault.Unavailable, Cause: err, Message: "ctrbox met an unexpected error; repeat the call, and if this lasts, see the server's log"}
	}
	// A reader that has had enough, such as head, is no fault.
	if known.Cause != nil && !isClosedOutput(err) {
		e.log.Warn(known.Message, zap.Error(known.Cause))
	}
	return known
}

// isClosedOutput tells a caller's closed pipe from a broken socket, whose error names no file.
func isClosedOutput(err error) bool {
	var file *fs.PathError
	return errors.As(err, &file) && errors.Is(file.Err, syscall.EPIPE) && (file.Path == os.Stdout.Name() || file.Path == os.Stderr.Name())
}
