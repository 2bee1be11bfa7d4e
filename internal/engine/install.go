package engine

import (
	"context"
	"slices"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/dispatch"
	"ctrbox/internal/engine/provision"
	"ctrbox/internal/engine/render"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
	"ctrbox/runtimes"
)

// install adds packages to a session.
func (e *Engine) install(caller api.Caller, request api.InstallRequest) (task, error) {
	if len(request.Packages) == 0 {
		return task{}, fault.New(fault.InvalidArgument, `packages is empty; name at least one, as in ["requests"]`)
	}
	return e.inSession(caller, request.Session, dispatch.Turn, func(ctx context.Context, b *backend, ref session.Ref) (any, error) {
		turn, err := b.sessions.TakeTurn(ctx, ref)
		if err != nil {
			return nil, err
		}
		defer turn.End()
		s, added, err := b.installInSession(ctx, caller, turn, request.Manager, request.Packages)
		if err != nil {
			return nil, err
		}
		result := &api.InstallResult{
			Success: true, Cached: added.Cached, InstalledPackages: request.Packages, Resolved: map[string]string{},
			StateLost: b.sessions.TakeStateLost(ctx, s), Duration: caller.Elapsed(),
		}
		if s.MemoryKill != "" {
			shown := render.Execution{Session: request.Session, Limits: s.Box.Limits, Ceiling: e.ceiling(s.Owner, runtimes.Find(s.Runtime))}
			result.Notes = []string{shown.MemoryNote(s.MemoryKill, true)}
			e.logMemoryKill(s.Subject(), s.MemoryKill)
		}
		for _, member := range slices.Backward(added.Resolved) {
			result.Resolved[member.Name] = member.Version
		}
		return result, nil
	})
}

func (b *backend) installInSession(
	ctx context.Context, caller api.Caller, turn *session.Turn, manager string, specs []string,
) (*session.Session, *provision.Addition, error) {
	s, done, err := turn.BeginInstall(ctx)
	if err != nil {
		return nil, nil, err
	}
	added, err := b.provider.AddPackages(ctx, caller, s.Needs(), manager, specs)
	done()
	if err != nil {
		return nil, nil, err
	}
	defer added.Release()
	if added.Changed {
		s, err = turn.SwitchPackages(ctx, s, added.Set, added.Folder)
	}
	return s, added, err
}

// firstPackages installs a language's packages for a sandbox that is still to come. With no specs it does nothing.
func (e *Engine) firstPackages(ctx context.Context, caller api.Caller, needs sandbox.Needs, specs []string) (*provision.Addition, error) {
	if len(specs) == 0 {
		return &provision.Addition{}, nil
	}
	b, err := e.backend(ctx, caller)
	if err != nil {
		return nil, err
	}
	return b.provider.AddPackages(ctx, caller, needs, "", specs)
}
