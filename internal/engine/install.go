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
	project, specs, err := runtimes.SplitProject(strings.TrimSpace(request.Project), request.Packages)
	if err != nil {
		return task{}, err
	}
	return e.inSession(caller, request.Session, dispatch.Turn, func(ctx context.Context, b *backend, ref session.Ref) (any, error) {
		turn, err := b.sessions.TakeTurn(ctx, ref)
		if err != nil {
			return nil, err
		}
		defer turn.End()
		s, result, err := b.installInSession(ctx, caller, turn, provision.Wanted{Manager: request.Manager, Specs: specs, Project: project}, true)
		if err != nil {
			return nil, err
		}
		result.InstalledPackages = append([]string{}, request.Packages...)
		if strings.TrimSpace(request.Project) != "" {
			result.InstalledPackages = append(result.InstalledPackages, "project:"+project.Folder)
		}
		result.StateLost, result.Duration = b.sessions.TakeStateLost(ctx, s), caller.Elapsed()
		if s.MemoryKill != "" {
			var shown render.Execution
			e.describeSession(ctx, b, s, request.Session, &shown)
			result.Notes = append(result.Notes, shown.MemoryNote(s.MemoryKill, true))
			e.logMemoryKill(s.Subject(), s.MemoryKill)
		}
		return result, nil
	})
}

// installInSession gives a session what is wanted, with one restart at most. With renew, it also drops what the session
// has written over a layer that it has already. That mends removed or damaged packages.
func (b *backend) installInSession(
	ctx context.Context, caller api.Caller, turn *session.Turn, wanted provision.Wanted, renew bool,
) (*session.Session, *api.InstallResult, error) {
	s, done, err := turn.BeginInstall(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer done()
	wanted.Workspace = s.Box
	change, err := b.provider.PrepareChange(ctx, caller, s.Needs(), wanted)
	if err != nil {
		return nil, nil, err
	}
	defer change.Release()
	for _, layer := range change.Layers {
		if renew {
			err = errors.Join(err, s.Box.ForgetWrites(layer))
		}
	}
	if err == nil && (change.Changed || s.Box.PackagesInDoubt()) {
		s, err = turn.SwitchPackages(ctx, s, change.Set)
	}
	result := &api.InstallResult{Success: true, Cached: change.Cached, Resolved: change.Versions, Notes: change.Notes}
	if err != nil || change.SetUp == nil {
		return s, result, err
	}
	s, err = turn.Use(ctx, func(s *session.Session) (err error) {
		if err = s.Uncovered; err == nil {
			result.Notes, err = b.provider.SetUpProjects(ctx, caller, s.Needs(), s.Box, change.SetUp, s.Env)
		}
		return err
	})
	if wanted.Project != nil {
		result.Notes = slices.Concat(change.Notes, result.Notes)
	} else if failure, ok := errors.AsType[*fault.Error](err); ok && failure.Code == fault.InstallFailed {
		// This caller asked for no project, and has what it asked for.
		result.Notes, err = []string{failure.Message}, nil
	}
	return s, result, err
}

// firstPackages installs a language's packages for a sandbox that is still to come. With no specs it does nothing.
func (e *Engine) firstPackages(ctx context.Context, caller api.Caller, needs sandbox.Needs, specs []string) (*provision.Addition, error) {
	if len(specs) == 0 {
		return &provision.Addition{Set: needs.Packages}, nil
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
