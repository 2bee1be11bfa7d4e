package images

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"ctrbox/runtimes"
)

// adoptPrebuilt pulls a runtime's image from Options.Prebuilt, and reports whether it is ready. After any failure the image is built instead.
func (s *Store) adoptPrebuilt(ctx context.Context, runtime *runtimes.Runtime, progress func(string)) bool {
	if s.options.Prebuilt == "" {
		return false
	}
	p := s.plan(runtime)
	ref := s.options.Prebuilt + "/" + p.name + ":" + p.key
	progress("Getting " + ref)
	if err := s.pullAs(ctx, ref, p); err != nil {
		s.options.Log.Warn("there is no prebuilt image, so it is built here", zap.String("image", p.name), zap.Error(err))
		return false
	}
	s.announceChange()
	return true
}

func (s *Store) pullAs(ctx context.Context, ref string, p plan) error {
	record, err := s.pull(ctx, ref, shortWait)
	if err != nil {
		return err
	}
	// The context's lease keeps the content.
	if err := s.deleteRecord(ctx, ref); err != nil {
		return err
	}
	doc, err := s.read(ctx, record.Target)
	if err != nil {
		return err
	}
	if says := doc.manifest.Annotations; says[annotationRuntime] != p.name || says[annotationRecipe] != p.key || len(doc.manifest.Layers) < len(p.stages) {
		return fmt.Errorf("%s was not made from this recipe", ref)
	}
	if err := s.unpack(ctx, record.Target); err != nil {
		return err
	}
	// A tool that compresses layers drops their annotations, by which other recipes find the steps that they share. Each step is one layer.
	ends := doc.manifest.Layers[len(doc.manifest.Layers)-len(p.stages):]
	for i, stage := range p.stages {
		ends[i].Annotations = map[string]string{annotationStep: stage.key}
	}
	return s.save(ctx, p.ref(), doc)
}
