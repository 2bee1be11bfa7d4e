package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox"
)

// boot gives a session a new sandbox with its disk, and does not save that.
func (m *Manager) boot(ctx context.Context, s *Session) error {
	disk, err := m.Disks.Mount(ctx, s.Disk)
	if err != nil {
		return s.explainDamage(err)
	}
	if err := m.Disks.Hold(s.Disk, s.DiskBytes); err != nil {
		return s.explainDamage(err)
	}
	for began := time.Now(); ; {
		box, err := m.Provider.NewSandbox(ctx, s.caller, s.Needs(), disk)
		if err != nil {
			return err
		}
		if err = m.equip(ctx, s, box); err == nil {
			s.Box, s.current = box, true
			s.Sandbox = Placement{
				ID: box.ID, Assets: m.Sandboxes.AssetsID(), Protocol: wire.Version,
				MemoryBytes: box.Limits.MemoryBytes, CPUs: box.Limits.CPUs, Pids: box.Limits.Pids,
			}
			box.Limits = s.limits()
			m.writeLabel(s.Record)
			return nil
		}
		_ = box.Close()
		// Any number may have died while they waited in the pool. One that is new and dead shows a lasting fault.
		if waited := !box.StartedAt.IsZero() && box.StartedAt.Before(began); !waited || ctx.Err() != nil || fault.Known(err) {
			return m.Store.explain(err, "start the session's sandbox")
		}
	}
}

// equip gives a new sandbox the session's packages, mounts, hosts and variables. A session that exists already
// starts without a layer or a folder that is gone, since its own files would otherwise be out of reach too.
func (m *Manager) equip(ctx context.Context, s *Session, box *sandbox.Sandbox) (err error) {
	if s.Packages, err = m.Provider.AttachPackages(ctx, box, s.Needs()); err != nil {
		return err
	}
	if !s.CreatedAt.IsZero() {
		s.Mounts = m.Granter.Remount(s.caller, s.Needs(), box, func(sandbox.Mount) bool { return true })
	} else if err := m.Granter.Mount(s.caller, s.Needs(), box); err != nil {
		return err
	}
	s.Uncovered = box.Cover()
	env, err := m.Granter.Connect(ctx, s.caller, s.Needs(), box)
	if err != nil {
		return err
	}
	return box.Keep(ctx, append(env, s.Env...))
}

// reviewMounts takes away the folders that are no longer on offer, and brings back the absent ones that can be opened again.
func (m *Manager) reviewMounts(ctx context.Context, s *Session) (*Session, error) {
	refusal := m.Granter.Withdrawn(s.Needs())
	switch {
	case refusal == nil && !slices.ContainsFunc(s.Mounts, sandbox.Mount.IsAbsent):
		return s, nil
	case refusal != nil && !m.Serving:
		// A command may simply lack the server's settings, which is no reason to cost the session its variables.
		return nil, refusal
	}
	return m.change(ctx, s.ref(), func(s *Session) error {
		// Only a new sandbox is sure to have no file of the folder open.
		if m.Granter.Withdrawn(s.Needs()) != nil || s.State() == api.Stopped {
			return m.restart(ctx, s)
		}
		before := s.Mounts
		if s.Mounts = m.Granter.Remount(s.caller, s.Needs(), s.Box, sandbox.Mount.IsAbsent); slices.Equal(before, s.Mounts) {
			return nil
		}
		// A sandbox must not keep a folder that its record calls absent.
		if err := m.save(ctx, s); err != nil {
			return errors.Join(err, s.Box.Close())
		}
		return nil
	})
}
