package snapshots

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/build/builder"
)

const (
	// refreshTimeout bounds a resolution when an older layer can serve if it fails.
	refreshTimeout = 20 * time.Second
	// retryAfter is how long that layer then serves before the registry is asked again.
	retryAfter = 5 * time.Minute
)

// refresh resolves a request whose pointer is missing or old, unless another process does so first.
// If that fails and the request has an older layer, it returns that one.
func (s *Store) refresh(ctx context.Context, p plan, progress func(string)) (*Hold, error) {
	unlock, err := s.lockAndReport(ctx, "request", p.pointer, progress)
	if err != nil {
		return nil, err
	}
	defer unlock()
	old, fresh := s.lookUp(ctx, p)
	if fresh {
		return old, nil
	}
	hold, err := s.install(ctx, p, old != nil, progress)
	if err != nil && old != nil && ctx.Err() == nil {
		s.options.Log.Warn("an older layer stands in", zap.Strings("packages", p.Packages), zap.Error(err))
		s.index.setPointerTime(p.pointer, time.Now().Add(min(retryAfter-s.options.Refresh, 0)))
		return old, nil
	}
	old.Release()
	if err != nil {
		return nil, err
	}
	if err := s.index.point(p.pointer, hold.Key); err != nil {
		hold.Release()
		return nil, err
	}
	if _, err := s.Prune(ctx, Keep{Bytes: s.options.BudgetBytes}); err != nil {
		s.options.Log.Warn("the package cache is over its budget", zap.Error(err))
	}
	return hold, nil
}

func (s *Store) lockAndReport(ctx context.Context, purpose, key string, progress func(string)) (unlock func(), err error) {
	name := s.lockName(purpose, key)
	if s.dir.Held(name) {
		progress("Waiting for another install of the same packages")
	}
	return s.dir.Lock(ctx, name)
}

// install resolves a request, and builds its layer unless that exists.
func (s *Store) install(ctx context.Context, p plan, refreshing bool, progress func(string)) (*Hold, error) {
	if len(s.builders) == cap(s.builders) {
		progress("Waiting for other installs")
	}
	select {
	case s.builders <- struct{}{}:
		defer func() { <-s.builders }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, release, err := builder.Lease(ctx, s.client, s.dir)
	if err != nil {
		return nil, err
	}
	defer release()
	inst, err := s.newInstallation(ctx, p)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err := inst.close(ctx); err != nil {
			s.options.Log.Warn("a builder's remains are left to the sweep", zap.Error(err))
		}
	}()

	progress("Resolving " + p.subject())
	resolving := ctx
	if refreshing {
		var cancel context.CancelFunc
		resolving, cancel = context.WithTimeout(ctx, refreshTimeout)
		defer cancel()
	}
	resolved, err := inst.resolve(resolving)
	if err != nil {
		return nil, err
	}
	if err := s.checkResolved(p.Installer, resolved.packages); err != nil {
		return nil, err
	}
	return s.build(ctx, inst, resolved, progress)
}

func (s *Store) build(ctx context.Context, inst *installation, resolved resolution, progress func(string)) (*Hold, error) {
	key := inst.plan.key(resolved)
	unlock, err := s.lockAndReport(ctx, "build", key, progress)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if hold, err := s.Open(ctx, key); !fault.Is(err, fault.NotFound) {
		return hold, err
	}
	layer := Layer{
		Key: key, Runtime: inst.plan.Runtime.Name, Manager: inst.plan.Installer.Name, Snapshot: s.snapshotName(key),
		Packages: inst.plan.Packages, Resolved: resolved.packages, Redundant: resolved.redundant,
	}
	// Code that ran while resolving may have left packages out of the list.
	if resolved.ranCode {
		inst.dropEarlier()
	} else {
		layer.Inputs = inst.plan.inputs
	}
	if manifests := inst.plan.Manifests; manifests != nil {
		layer.Project, layer.Direct, layer.Notes, layer.Redundant = manifestsDigest(manifests), resolved.direct, inst.notes(), false
	}
	reused, err := s.reuseSnapshot(ctx, &layer)
	if err == nil && !reused {
		err = s.fetchAndBuild(ctx, inst, &layer, progress)
	}
	if err != nil {
		return nil, err
	}
	layer.Size, layer.Created = diskUsage(layer.Folder), time.Now().UTC()
	if err := s.index.add(layer); err != nil {
		return nil, errors.Join(err, s.discard(ctx, layer.Snapshot))
	}
	hold, err := s.Open(ctx, key)
	if err == nil {
		hold.Cached = reused
	}
	return hold, err
}

func (s *Store) fetchAndBuild(ctx context.Context, inst *installation, layer *Layer, progress func(string)) error {
	if layer.Redundant {
		inst.dropEarlier()
	} else {
		inst.keepEarlierFor(layer.Resolved)
		progress(fmt.Sprintf("Downloading the packages, %d in all", len(layer.Resolved)))
		if err := inst.run(ctx, phaseFetch); err != nil {
			return err
		}
		if err := s.admitFetched(inst, layer); err != nil {
			return err
		}
		if err := inst.startFromEarlier(); err != nil {
			return err
		}
		progress(fmt.Sprintf("Building the packages, %d in all", len(layer.Resolved)))
		if err := inst.run(ctx, phaseBuild); err != nil {
			return err
		}
	}
	progress("Saving the layer")
	return s.commit(ctx, inst, layer)
}

func summary(specs []string) string {
	const shown = 4
	if len(specs) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(specs[:shown], ", "), len(specs)-shown)
	}
	return strings.Join(specs, ", ")
}
