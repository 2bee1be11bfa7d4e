package images

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/errdefs"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"ctrbox/ctr"
	"ctrbox/internal/build/mirrors"
	"ctrbox/runtimes"
)

// build is one run through a plan. Its context has a lease.
type build struct {
	*Store
	plan     plan
	settings mirrors.Settings
	progress func(string)
	// since is when the update began that this build is part of. It is zero in any other build.
	since time.Time
	// doc has the layers of the first done stages.
	doc  document
	done int
}

func (s *Store) build(ctx context.Context, runtime *runtimes.Runtime, since time.Time, progress func(string)) (err error) {
	b := &build{Store: s, plan: s.plan(runtime), settings: mirrors.Read(ctx), progress: progress, since: since}
	for err = b.reuseStages(ctx); err == nil && b.done < len(b.plan.stages); {
		err = b.runNextStage(ctx)
	}
	if err != nil {
		return err
	}
	version, err := s.version(ctx, runtime, b.doc.snapshot(), b.plan.env)
	if err != nil {
		return err
	}
	b.doc.manifest.Annotations = map[string]string{
		annotationRuntime: runtime.Name, annotationRecipe: b.plan.key, annotationVersion: version,
	}
	b.doc.config.Created = new(time.Now().UTC())
	b.doc.config.Config = v1.ImageConfig{Env: b.plan.env, Cmd: []string{"bash"}}
	if err := s.save(ctx, b.plan.ref(), b.doc); err != nil {
		return err
	}
	s.announceChange()
	return s.deleteRecord(ctx, b.plan.unfinishedRef())
}

// runNextStage builds the next stage, unless another build does it first.
func (b *build) runNextStage(ctx context.Context) error {
	index := b.done
	next := b.plan.stages[index]
	title := fmt.Sprintf("%s (%d/%d)", next.Title, index+1, len(b.plan.stages))
	unlock, err := b.lock(ctx, next.key, func() { b.progress("Waiting for another build: " + title) })
	if err != nil {
		return err
	}
	defer unlock()
	if err := b.reuseStages(ctx); err != nil || b.done > index {
		return err
	}
	b.progress(title)
	if index == 0 {
		b.doc, err = b.base(ctx)
	} else {
		b.doc, err = b.step(ctx, next.Step)
	}
	if err != nil {
		return err
	}
	b.doc.markTop(next.key)
	b.done++
	return b.save(ctx, b.plan.unfinishedRef(), b.doc)
}

// reuseStages skips the stages that a stored image has already, by taking over that image's layers.
func (b *build) reuseStages(ctx context.Context) error {
	all, err := b.records.List(ctx)
	if err != nil {
		return err
	}
	slices.SortFunc(all, newestFirst)
	for _, record := range all {
		if !strings.HasPrefix(record.Name, imagePrefix) && !strings.HasPrefix(record.Name, unfinishedPrefix) {
			continue
		}
		doc, err := b.read(ctx, record.Target)
		if err == nil {
			err = b.reuseStagesOf(ctx, doc)
		}
		// An image may be removed at any moment.
		if err != nil && !errdefs.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func (b *build) reuseStagesOf(ctx context.Context, doc document) error {
	for i, layer := range slices.Backward(doc.manifest.Layers) {
		done := 1 + slices.IndexFunc(b.plan.stages, func(s stage) bool { return s.key == layer.Annotations[annotationStep] })
		if done <= b.done || done > 1 && doc.built().Before(b.since) {
			continue
		}
		shared := doc.layers(i + 1)
		if err := b.addToLease(ctx, shared); err != nil {
			return err
		}
		b.doc, b.done = shared, done
		break
	}
	return nil
}

// addToLease adds a document's layers and snapshot to the context's lease, and checks that they exist.
func (s *Store) addToLease(ctx context.Context, doc document) error {
	id, _ := leases.FromContext(ctx)
	service, lease := s.client.Containerd().LeasesService(), leases.Lease{ID: id}
	for _, layer := range doc.manifest.Layers {
		if err := service.AddResource(ctx, lease, leases.Resource{ID: layer.Digest.String(), Type: "content"}); err != nil {
			return err
		}
		if _, err := s.content.Info(ctx, layer.Digest); err != nil {
			return err
		}
	}
	if err := service.AddResource(ctx, lease, leases.Resource{ID: doc.snapshot(), Type: "snapshots/" + ctr.Snapshotter}); err != nil {
		return err
	}
	_, err := s.client.Containerd().SnapshotService(ctr.Snapshotter).Stat(ctx, doc.snapshot())
	return err
}
