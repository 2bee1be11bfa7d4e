package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/errdefs"
	"go.uber.org/zap"

	"ctrbox/ctr"
	"ctrbox/internal/session"
	"ctrbox/internal/state"
	"ctrbox/oci"
)

const (
	sweepEvery = time.Minute
	// sweepRetry comes sooner, since a sweep mostly fails while containerd is away.
	sweepRetry = 5 * time.Second
)

func (b *backend) keepSweeping(ctx context.Context) {
	for {
		pause := sweepEvery
		// A short-lived process finishes the sweep that it began, or nobody might.
		if err := b.sweep(context.WithoutCancel(ctx)); err != nil {
			b.log.Warn("the sweep left something", zap.Error(err))
			pause = sweepRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// sweep removes expired sessions and what dead servers left, and nothing of another live server's.
func (b *backend) sweep(ctx context.Context) error {
	return errors.Join(
		b.standByForSessions(ctx), b.sweepContainers(ctx), b.sweepOwnCgroups(ctx), b.sandboxes.SweepFolders(),
		b.dir.SweepScratch(), b.sweepSnapshots(ctx), b.sweepLeases(ctx), b.layers.Sweep(ctx))
}

// sweepOwnCgroups removes this server's cgroups that have outlived their containers. A runc that goes on
// after containerd or its shim was killed can make one at any time, also after the container's removal.
func (b *backend) sweepOwnCgroups(ctx context.Context) error {
	var errs []error
	for id, group := range b.cgroup().Children() {
		if state.ServerOf(id) != b.dir.Server {
			continue
		}
		// A record is made before its cgroup, and no id is used twice.
		if _, err := b.client.Containerd().ContainerService().Get(ctx, id); !errdefs.IsNotFound(err) {
			if err != nil {
				return b.client.Explain(err, "look up a container")
			}
			continue
		}
		group.Kill()
		errs = append(errs, group.Remove())
	}
	return errors.Join(errs...)
}

func (b *backend) ours() string { return fmt.Sprintf("labels.%q==%s", state.LabelState, b.dir.ID) }

func (b *backend) orphaned(labels map[string]string) bool {
	server := labels[state.LabelServer]
	return labels[state.LabelState] == b.dir.ID && server != "" && !b.dir.Alive(server)
}

func (b *backend) sweepContainers(ctx context.Context) error {
	found, err := b.client.Containerd().ContainerService().List(ctx, fmt.Sprintf("%s,labels.%q!=%s", b.ours(), state.LabelKind, session.Kind))
	if err != nil {
		return b.client.Explain(err, "list containers")
	}
	// Found dead first and read second, a server cannot give a sandbox to a session in between.
	var orphans []string
	for _, container := range found {
		if b.orphaned(container.Labels) {
			orphans = append(orphans, container.ID)
		}
	}
	held, err := b.sessions.Sweep(ctx)
	if held == nil {
		return err
	}
	errs := []error{err}
	for _, id := range orphans {
		if !held[id] {
			errs = append(errs, b.sandboxes.Adopt(id, oci.Limits{}).Close())
		}
	}
	return errors.Join(errs...)
}

func (b *backend) sweepSnapshots(ctx context.Context) error {
	store := b.client.Containerd().SnapshotService(ctr.Snapshotter)
	var errs []error
	err := store.Walk(ctx, func(ctx context.Context, info snapshots.Info) error {
		if info.Kind != snapshots.KindCommitted && b.orphaned(info.Labels) {
			errs = append(errs, unlessGone(store.Remove(ctx, info.Name)))
		}
		return nil
	}, b.ours())
	return errors.Join(append(errs, unlessGone(err))...)
}

func (b *backend) sweepLeases(ctx context.Context) error {
	store := b.client.Containerd().LeasesService()
	found, err := store.List(ctx, b.ours())
	errs := []error{err}
	for _, lease := range found {
		if b.orphaned(lease.Labels) {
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
