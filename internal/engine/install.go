package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
	"ctrbox/runtimes"
)

// Install adds packages to a session.
func (e *Engine) Install(ctx context.Context, request api.InstallRequest) (*api.InstallResult, error) {
	return answerWithNote(ctx, e, e.install, request, func(r *api.InstallResult) *[]string { return &r.Notes })
}

func (e *Engine) install(ctx context.Context, request api.InstallRequest) (*api.InstallResult, error) {
	if len(request.Packages) == 0 {
		return nil, fault.New(fault.InvalidArgument, `packages is empty; name at least one, as in ["requests"]`)
	}
	b, ref, leave, err := e.takeTurn(ctx, request.Session)
	if err != nil {
		return nil, err
	}
	defer leave()
	s, done, err := b.installInSession(ctx, ref, request.Manager, request.Packages)
	if err != nil {
		return nil, err
	}
	result := &api.InstallResult{
		Success: true, Cached: done.Cached, InstalledPackages: request.Packages, Resolved: map[string]string{}, StateLost: s.StateLost,
	}
	for _, member := range slices.Backward(done.Resolved) {
		result.Resolved[member.Name] = member.Version
	}
	if s.StateLost {
		// If this fails, the loss is only reported twice.
		_, _ = b.setStateLost(ctx, s, false)
	}
	result.Duration = api.Milliseconds(time.Since(callerOf(ctx).Since))
	return result, nil
}

// installerFor takes "apt", or any name by which a caller may know the language's own installer.
func installerFor(r *runtimes.Runtime, manager string) (*runtimes.Installer, error) {
	switch {
	case runtimes.SystemInstaller().AnswersTo(manager):
		return runtimes.SystemInstaller(), nil
	case strings.TrimSpace(manager) == "" || r.Installer.AnswersTo(manager):
		return r.Installer, nil
	}
	return nil, fault.New(fault.InvalidArgument,
		"a %s session cannot install with %.40q; leave manager out for the language's own packages, or give apt for system packages", r.Language, manager)
}

// installInSession needs the session's turn, which keeps its packages from changing meanwhile.
func (b *backend) installInSession(ctx context.Context, ref session.Ref, manager string, specs []string) (*session.Session, *addition, error) {
	var idle time.Duration
	s, err := b.sessions.Use(ctx, ref, func(s *session.Session) (err error) {
		idle, err = s.Box.Activity(ctx)
		return err
	})
	if errors.Is(err, sandbox.ErrLost) && s != nil {
		return nil, nil, lostSandbox(s, err)
	}
	if err != nil {
		return nil, nil, err
	}
	r, err := runtimeFor(s.Runtime, false)
	if err != nil {
		return nil, nil, err
	}
	installer, err := installerFor(r, manager)
	if err != nil {
		return nil, nil, err
	}
	if idle == 0 {
		return nil, nil, fault.New(fault.Busy, "the session %q is still running code; wait for it or interrupt it, then install", s.Name)
	}
	stop := b.holdExpiry(*s)
	added, err := b.addPackages(ctx, subjectOf(&s.Record), r, installer, s.Packages, specs)
	stop()
	if err != nil {
		return nil, nil, err
	}
	defer added.Release()
	if added.changed {
		s, err = b.sessions.Change(ctx, s.Ref(), func(s *session.Session) error { return b.switchPackages(ctx, s, added) })
	}
	return s, added, err
}

// switchPackages gives a session its new layer. If that fails, its next code runs with the one on record.
func (b *backend) switchPackages(ctx context.Context, s *session.Session, added *addition) error {
	old := s.Packages
	s.Packages = added.packages
	if s.Packages.Base != old.Base || s.State() == api.Stopped {
		return b.sessions.Restart(ctx, s)
	}
	if s.Packages.Language.Layer == old.Language.Layer {
		return b.sessions.Save(ctx, s)
	}
	return s.Box.SwitchPackages(func() error {
		if err := s.Box.AttachPackages(added.Folder); err != nil {
			return err
		}
		return b.sessions.Save(ctx, s)
	})
}

// settlePackages attaches the layer on record again after a switch that did not finish. It needs the session's turn.
func (b *backend) settlePackages(ctx context.Context, s *session.Session) error {
	if !s.Box.PackagesInDoubt() {
		return nil
	}
	_, err := b.sessions.Change(ctx, s.Ref(), func(latest *session.Session) error {
		s.Packages = latest.Packages
		return s.Box.SwitchPackages(func() error { return errors.Join(s.Box.DetachPackages(), b.attach(ctx, s.Box, s.Packages)) })
	})
	return err
}

// holdExpiry counts a session as in use until stop.
func (b *backend) holdExpiry(s session.Session) (stop func()) {
	done, ticker := make(chan struct{}), time.NewTicker(s.TTL()/4)
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				b.sessions.Touch(&s)
			}
		}
	}()
	return func() { close(done) }
}
