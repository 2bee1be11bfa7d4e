package engine

import (
	"context"
	"errors"
	"slices"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/dispatch"
	"ctrbox/internal/engine/provision"
	"ctrbox/internal/engine/render"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
	"ctrbox/runtimes"
)

// install adds packages, a project or both to a session.
func (e *Engine) install(caller api.Caller, request api.InstallRequest) (task, error) {
	if len(request.Packages) == 0 && strings.TrimSpace(request.Project) == "" {
		return task{}, fault.New(fault.InvalidArgument, `packages is empty; name at least one, as in ["requests"], or give a folder as project`)
	}
	return e.inSession(caller, request.Session, dispatch.Turn, func(ctx context.Context, b *backend, ref session.Ref) (any, error) {
		turn, err := b.sessions.TakeTurn(ctx, ref)
		if err != nil {
			return nil, err
		}
		defer turn.End()
		s, result, err := b.installInSession(ctx, caller, turn, request, true)
		if err != nil {
			return nil, err
		}
		result.StateLost, result.Duration = b.sessions.TakeStateLost(ctx, s), caller.Elapsed()
		if s.MemoryKill != "" {
			shown := render.Execution{Session: request.Session, Limits: s.Box.Limits, Ceiling: e.ceiling(s.Owner, runtimes.Find(s.Runtime))}
			result.Notes = append(result.Notes, shown.MemoryNote(s.MemoryKill, true))
			e.logMemoryKill(s.Subject(), s.MemoryKill)
		}
		return result, nil
	})
}

// installInSession, with renew, also drops what the session has written over a layer that it has already. That mends removed or damaged packages.
func (b *backend) installInSession(
	ctx context.Context, caller api.Caller, turn *session.Turn, request api.InstallRequest, renew bool,
) (*session.Session, *api.InstallResult, error) {
	project, specs, err := runtimes.SplitProject(strings.TrimSpace(request.Project), request.Packages)
	if err != nil {
		return nil, nil, err
	}
	s, done, err := turn.BeginInstall(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer done()
	added, err := b.provider.AddPackages(ctx, caller, s.Needs(), provision.Wanted{Manager: request.Manager, Specs: specs, Project: project, Workspace: s.Box})
	if err != nil {
		return nil, nil, err
	}
	defer added.Release()
	if renew {
		if err := s.Box.ForgetWrites(added.Key); err != nil {
			return nil, nil, err
		}
	}
	if added.Changed = added.Changed || s.Box.PackagesInDoubt(); added.Changed {
		if s, err = turn.SwitchPackages(ctx, s, added.Set); err != nil {
			return nil, nil, err
		}
	}
	result := &api.InstallResult{Success: true, Cached: added.Cached, InstalledPackages: append([]string{}, request.Packages...), Resolved: added.Versions()}
	if project == nil && (added.Project == "" || !added.Changed) {
		return s, result, nil
	}
	s, err = turn.Use(ctx, func(s *session.Session) (err error) {
		if err = s.Uncovered; err == nil {
			result.Notes, err = b.provider.SetUpProject(ctx, caller, s.Needs(), s.Box, s.Env)
		}
		return err
	})
	if project != nil {
		result.Notes = slices.Concat(added.Notes, result.Notes)
	} else if failure, ok := errors.AsType[*fault.Error](err); ok && failure.Code == fault.InstallFailed {
		// This caller asked only for packages, and has them.
		result.Notes, err = []string{failure.Message}, nil
	}
	return s, result, err
}

// firstPackages installs a language's packages for a sandbox that is still to come. With no specs it does nothing.
func (e *Engine) firstPackages(ctx context.Context, caller api.Caller, needs sandbox.Needs, specs []string) (*provision.Addition, error) {
	if len(specs) == 0 {
		return &provision.Addition{}, nil
	}
	if project, _, _ := runtimes.SplitProject("", specs); project != nil {
		return nil, fault.New(fault.InvalidArgument,
			"a project is installed from a session's files; create a session, put the project there, and call sandbox_install with project")
	}
	b, err := e.backend(ctx, caller)
	if err != nil {
		return nil, err
	}
	return b.provider.AddPackages(ctx, caller, needs, provision.Wanted{Specs: specs})
}
