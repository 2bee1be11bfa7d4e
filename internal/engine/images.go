package engine

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"golang.org/x/sync/errgroup"

	"ctrbox/images"
	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/params"
	"ctrbox/runtimes"
)

// parallelBuilds lets one image download while another compiles.
const parallelBuilds = 2

// image lists, builds, updates, exports or imports images. Anybody may build one, as any call does that needs it.
func (e *Engine) image(ctx context.Context, caller api.Caller, request api.ImageRequest) (*api.ImageResult, error) {
	action, err := params.Choice(request, "Action", request.Action)
	if err != nil {
		return nil, err
	}
	chosen, err := request.Runtimes()
	if err != nil {
		return nil, err
	}
	if action == "import" && request.Source == nil || action != "import" && action != "list" && request.Sink == nil {
		return nil, api.ErrNoStream
	}
	b, err := e.backend(ctx, caller)
	if err != nil {
		return nil, err
	}
	store, result := b.images, &api.ImageResult{}
	switch action {
	case "list":
		result.Ready, err = store.List(ctx)
	case "build":
		if len(chosen) == 0 {
			chosen = runtimes.Languages()
		}
		err = buildImages(ctx, caller, store, chosen, request.Sink, store.Ensure)
	case "update":
		err = updateImages(ctx, caller, store, chosen, request.Sink)
	case "export":
		err = exportImages(ctx, store, chosen, request.Sink)
	case "import":
		result.Imported, err = importImages(ctx, caller, store, request.Source)
	}
	return result, err
}

type buildImage func(ctx context.Context, runtime *runtimes.Runtime, progress func(string)) (images.Image, error)

func buildImages(ctx context.Context, caller api.Caller, store *images.Store, chosen []*runtimes.Runtime, out io.Writer, build buildImage) error {
	var printing sync.Mutex
	builds, building := errgroup.WithContext(ctx)
	builds.SetLimit(parallelBuilds)
	for _, runtime := range chosen {
		say := func(text string) {
			printing.Lock()
			defer printing.Unlock()
			fmt.Fprintf(out, "%s: %s\n", runtime.Name, text)
		}
		builds.Go(func() error {
			image, err := build(building, runtime, say)
			if err == nil {
				say("ready, " + image.Version)
			}
			return err
		})
	}
	if err := builds.Wait(); err != nil || !caller.Admin {
		return err
	}
	return store.Prune(ctx)
}

func updateImages(ctx context.Context, caller api.Caller, store *images.Store, chosen []*runtimes.Runtime, out io.Writer) error {
	if err := caller.NeedAdmin("update images, since everybody's code runs on them"); err != nil {
		return err
	}
	chosen, err := chosenOrBuilt(ctx, store, chosen)
	if err != nil {
		return err
	}
	began := time.Now()
	return buildImages(ctx, caller, store, chosen, out, func(ctx context.Context, r *runtimes.Runtime, progress func(string)) (images.Image, error) {
		return store.Update(ctx, r, began, progress)
	})
}

func exportImages(ctx context.Context, store *images.Store, chosen []*runtimes.Runtime, archive io.Writer) error {
	chosen, err := chosenOrBuilt(ctx, store, chosen)
	if err != nil {
		return err
	}
	return store.Export(ctx, archive, chosen...)
}

func chosenOrBuilt(ctx context.Context, store *images.Store, chosen []*runtimes.Runtime) ([]*runtimes.Runtime, error) {
	if len(chosen) > 0 {
		return chosen, nil
	}
	ready, err := store.List(ctx)
	for _, image := range ready {
		chosen = append(chosen, runtimes.Find(image.Name))
	}
	if err == nil && len(chosen) == 0 {
		err = fault.New(fault.NotFound, "no image is built yet; run `ctrbox images build`")
	}
	return chosen, err
}

func importImages(ctx context.Context, caller api.Caller, store *images.Store, source io.Reader) ([]string, error) {
	if err := caller.NeedAdmin("import images, since everybody's code runs on them"); err != nil {
		return nil, err
	}
	archive, err := compression.DecompressStream(source)
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "cannot read the archive (%v); give one from `ctrbox images export`", err)
	}
	defer archive.Close()
	return store.Import(ctx, archive)
}
