package session

import (
	"context"
	"errors"
	"slices"
	"strings"

	"ctrbox/ctr"
	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/sandbox"
	"ctrbox/oci"
)

// Resize gives a session the limits that asked sets. Its processes go on, unless it had stopped or its disk needs a larger filesystem.
// It then gets a new sandbox, with StateLost set. A paused session stays paused.
func (m *Manager) Resize(ctx context.Context, ref Ref, asked sandbox.Resources) (*Session, error) {
	return m.change(ctx, ref, func(s *Session) error {
		if err := m.undoResize(ctx, s); err != nil {
			return err
		}
		limits := oci.Limits(asked.Over(sandbox.Resources(s.limits())))
		if err := s.checkGrows(limits.WorkspaceBytes); err != nil {
			return err
		}
		m.touch(s)
		switch {
		case limits.WorkspaceBytes > s.DiskBytes && !m.Disks.Fits(s.Disk, limits.WorkspaceBytes):
			return m.moveToLargerDisk(ctx, s, asked)
		case s.State() == api.Stopped || m.Disks.Failed(s.Disk):
			s.Resources, s.DiskBytes = asked.Over(s.Resources), limits.WorkspaceBytes
			return m.restart(ctx, s)
		}
		return m.resizeLive(ctx, s, asked, limits)
	})
}

func (r *Record) checkGrows(diskBytes int64) error {
	if diskBytes < r.DiskBytes {
		return fault.New(fault.InvalidArgument, "a disk only grows, and that of %q has %s; ask for more, or leave disk out", r.Name, api.SizeText(r.DiskBytes))
	}
	return nil
}

// resizeLive marks the record before it changes the kernel's limits. So if this server is killed, the next one puts the recorded limits back.
func (m *Manager) resizeLive(ctx context.Context, s *Session, asked sandbox.Resources, limits oci.Limits) error {
	if err := s.Box.CheckFits(limits); err != nil {
		return err
	}
	s.Sandbox.Resizing = true
	if err := m.save(ctx, s); err != nil {
		return err
	}
	before := s.Record
	s.Resources, s.DiskBytes, s.Sandbox.Resizing = asked.Over(s.Resources), limits.WorkspaceBytes, false
	s.Sandbox.MemoryBytes, s.Sandbox.CPUs, s.Sandbox.Pids = limits.MemoryBytes, limits.CPUs, limits.Pids
	if r := s.Needs().Host(); r != nil {
		s.Sandbox.Env = s.limitEnvWith(sandbox.ChangedEnv(r, before.limits(), limits))
	}
	err := m.applyLimits(ctx, s)
	if err == nil {
		return nil
	}
	if !errors.As(err, new(*fault.Error)) {
		err = fault.Wrap(err, fault.Busy, "the kernel did not take the new limits, so the old ones stay; if you lowered memory, free more of it and resize again")
	}
	s.Record = before
	return errors.Join(err, m.undoResize(context.WithoutCancel(ctx), s))
}

// limitEnvWith adds changed variables to those of earlier resizes. It leaves out those that the session's own env sets.
func (r *Record) limitEnvWith(changed []string) []string {
	setBy := func(others []string) func(string) bool {
		return func(variable string) bool {
			name, _, _ := strings.Cut(variable, "=")
			return slices.ContainsFunc(others, func(other string) bool { return strings.HasPrefix(other, name+"=") })
		}
	}
	earlier := slices.DeleteFunc(slices.Clone(r.Sandbox.Env), setBy(changed))
	return slices.DeleteFunc(append(earlier, changed...), setBy(r.Env))
}

// applyLimits makes the kernel hold the record's limits, and then saves the record.
func (m *Manager) applyLimits(ctx context.Context, s *Session) error {
	if err := s.Box.Resize(s.limits()); err != nil {
		return err
	}
	if err := m.holdDisk(ctx, s); err != nil {
		return err
	}
	return m.save(ctx, s)
}

func (m *Manager) holdDisk(ctx context.Context, s *Session) error {
	if _, err := m.Disks.Mount(ctx, s.Disk); err != nil {
		return err
	}
	m.writeLabel(s.Record)
	return m.Disks.Hold(s.Disk, s.DiskBytes)
}

// undoResize puts the recorded limits back after a resize that did not finish. A sandbox that has outgrown them is replaced.
func (m *Manager) undoResize(ctx context.Context, s *Session) error {
	if !s.Sandbox.Resizing {
		return nil
	}
	s.Sandbox.Resizing = false
	if s.State() != api.Stopped && !m.Disks.Failed(s.Disk) && m.applyLimits(ctx, s) == nil {
		return nil
	}
	return m.restart(ctx, s)
}

// settleResize is undoResize for those who do not hold the record lock. It waits for a resize that is under way.
func (m *Manager) settleResize(ctx context.Context, s *Session) (*Session, error) {
	if !s.Sandbox.Resizing {
		return s, nil
	}
	return m.change(ctx, s.ref(), func(s *Session) error { return m.undoResize(ctx, s) })
}

// moveToLargerDisk replaces a session's disk with an enlarged copy, as Restore does. Until one write of the record switches over, nothing is lost.
func (m *Manager) moveToLargerDisk(ctx context.Context, s *Session, asked sandbox.Resources) error {
	// What the session wrote after the copy would be lost, so it is paused.
	state := s.State()
	pause := state != api.Paused && s.Box.Status() != ctr.Stopped
	if pause {
		if err := s.Box.SetPaused(ctx, true); err != nil {
			return err
		}
	}
	copied, err := m.copyDisk(ctx, s, Checkpoint{Disk: s.Disk}, asked.WorkspaceBytes)
	if err != nil {
		if pause {
			err = errors.Join(err, s.Box.SetPaused(ctx, false))
		}
		return err
	}
	old := s.Disk
	s.Disk, s.DiskBytes, s.Resources = copied, asked.WorkspaceBytes, asked.Over(s.Resources)
	if err := m.switchDisks(ctx, s, copied, old, m.restart); err != nil || state != api.Paused {
		return err
	}
	return s.Box.SetPaused(ctx, true)
}
