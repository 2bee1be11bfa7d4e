package images

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/build/builder"
	"ctrbox/runtimes"
)

// Update builds a runtime's image again, with today's packages, and then makes that the current one. Of the stored layers it reuses only
// the base and those built after since, so the images of one update share their steps. Containers and sessions keep the old image's files.
// An operator's own image is left as it is.
func (s *Store) Update(ctx context.Context, runtime *runtimes.Runtime, since time.Time, progress func(step string)) (Image, error) {
	if s.options.Overrides[runtime.Name] != "" {
		progress("left as it is, since images.use names it")
		return s.Ensure(ctx, runtime, progress)
	}
	if err := s.rebuild(ctx, runtime, since, progress); err != nil {
		return Image{}, s.explain(ctx, err, "update the "+runtime.Name+" image")
	}
	return s.Find(ctx, runtime)
}

func (s *Store) rebuild(ctx context.Context, runtime *runtimes.Runtime, since time.Time, progress func(string)) error {
	unlock, err := s.lock(ctx, s.plan(runtime).ref(), func() { progress("Waiting for another build of this image") })
	if err != nil {
		return err
	}
	defer unlock()
	ctx, release, err := builder.Lease(ctx, s.client, s.dir)
	if err != nil {
		return err
	}
	defer release()
	return s.build(ctx, runtime, since, progress)
}

// Changed returns when a server of this state folder last built, updated or imported an image. It is cheap enough for every call.
func (s *Store) Changed() time.Time {
	info, err := os.Stat(s.changeFile())
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// announceChange only logs a failure, since the image is whole. Running servers then stay on the old one.
func (s *Store) announceChange() {
	err := os.WriteFile(s.changeFile(), nil, 0o600)
	if err == nil {
		err = os.Chtimes(s.changeFile(), time.Time{}, time.Now()) // The filesystem's own clock is coarser.
	}
	if err != nil {
		s.options.Log.Warn("running servers will not notice the new image", zap.Error(err))
	}
}

func (s *Store) changeFile() string { return filepath.Join(s.dir.Path, "images-changed") }
