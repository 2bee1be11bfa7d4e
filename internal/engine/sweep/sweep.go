// Package sweep removes what dead servers have left behind, and sessions that have expired.
//
// Everything temporary carries the id of the server that made it. A sweep takes nothing of a live server's, and nothing that a session holds.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/errdefs"
	"go.uber.org/zap"

	"ctrbox/ctr"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/sandbox/cgroup"
	"ctrbox/internal/session"
	"ctrbox/internal/state"
	"ctrbox/oci"
)

const (
	sweepEvery = time.Minute
	// sweepRetry comes sooner, since a sweep mostly fails while containerd is away.
	sweepRetry = 5 * time.Second
)

// Containerd is the part of containerd's client that a sweep uses.
type Containerd interface {
	ContainerService() containers.Store
	SnapshotService(snapshotter string) snapshots.Snapshotter
	LeasesService() leases.Manager
}

// Sessions removes the sessions that are over, and returns the ids of the sandboxes that the others hold.
type Sessions interface {
	Sweep(context.Context) (held map[string]bool, err error)
}

// Sweeper sweeps one state folder's objects in one containerd namespace.
type Sweeper struct {
	Dir        *state.Dir
	Containerd Containerd
	Sandboxes  *sandbox.Factory
	Sessions   Sessions
	Layers     interface{ Sweep(context.Context) error }
}

// Repeat sweeps at once, and then at intervals until ctx ends.
func (s *Sweeper) Repeat(ctx context.Context, log *zap.Logger) {
	for {
		pause := sweepEvery
		// A short-lived process finishes the sweep that it began, or nobody might.
		if err := s.Once(context.WithoutCancel(ctx)); err != nil {
			log.Warn("the sweep left something", zap.Error(err))
			pause = sweepRetry
		}
		if !retry.Sleep(ctx, pause) {
			return
		}
	}
}

// Once goes on after a failure, and returns all the errors.
func (s *Sweeper) Once(ctx context.Context) error {
	return errors.Join(s.sweepContainers(ctx), s.sweepOwnCgroups(ctx), s.Sandboxes.SweepFolders(),
		s.Dir.SweepScratch(), s.sweepSnapshots(ctx), s.sweepLeases(ctx), s.Layers.Sweep(ctx))
}

// sweepOwnCgroups removes this server's cgroups that have outlived their containers. A runc that goes on
// after containerd or its shim was killed can make one at any time, also after the container's removal.
func (s *Sweeper) sweepOwnCgroups(ctx context.Context) error {
	var errs []error
	for id, group := range cgroup.Group(s.Dir.CgroupParent).Children() {
		if state.ServerOf(id) != s.Dir.Server {
			continue
		}
		// A container is made before its cgroup, and no id is used twice.
		if _, err := s.Containerd.ContainerService().Get(ctx, id); !errdefs.IsNotFound(err) {
			if err != nil {
				return err
			}
			continue
		}
		group.Kill()
		errs = append(errs, group.Remove())
	}
	return errors.Join(errs...)
}

func (s *Sweeper) ours() string { return fmt.Sprintf("labels.%q==%s", state.LabelState, s.Dir.ID) }

func (s *Sweeper) orphaned(labels map[string]string) bool {
	server := labels[state.LabelServer]
	return labels[state.LabelState] == s.Dir.ID && server != "" && !s.Dir.Alive(server)
}

func (s *Sweeper) sweepContainers(ctx context.Context) error {
	found, err := s.Containerd.ContainerService().List(ctx, fmt.Sprintf("%s,labels.%q!=%s", s.ours(), state.LabelKind, session.Kind))
	if err != nil {
		return err
	}
	// Servers are found dead before the sessions are read. In the other order, one could give a sandbox to a session in between.
	var orphans []string
	for _, container := range found {
		if s.orphaned(container.Labels) {
			orphans = append(orphans, container.ID)
		}
	}
	held, err := s.Sessions.Sweep(ctx)
	if held == nil {
		return err
	}
	errs := []error{err}
	for _, id := range orphans {
		if !held[id] {
			errs = append(errs, s.Sandboxes.Adopt(id, oci.Limits{}).Close())
		}
	}
	return errors.Join(errs...)
}

func (s *Sweeper) sweepSnapshots(ctx context.Context) error {
	store := s.Containerd.SnapshotService(ctr.Snapshotter)
	var errs []error
	err := store.Walk(ctx, func(ctx context.Context, info snapshots.Info) error {
		if info.Kind != snapshots.KindCommitted && s.orphaned(info.Labels) {
			errs = append(errs, unlessGone(store.Remove(ctx, info.Name)))
		}
		return nil
	}, s.ours())
	return errors.Join(append(errs, unlessGone(err))...)
}

func (s *Sweeper) sweepLeases(ctx context.Context) error {
	store := s.Containerd.LeasesService()
	found, err := store.List(ctx, s.ours())
	errs := []error{err}
	for _, lease := range found {
		if s.orphaned(lease.Labels) {
			errs = append(errs, unlessGone(store.Delete(ctx, lease)))
		}
	}
	return errors.Join(errs...)
}

// unlessGone passes over what another server has swept first.
func unlessGone(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}
