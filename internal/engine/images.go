package engine

import (
	"context"
	"fmt"
	"io"
	"sync"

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

// image lists, builds, exports or imports images. Anybody may build one, as any call does that needs it.
func (e *Engine) image(ctx context.Context, caller api.Caller, request api.ImageRequest) (*api.ImageResult, error) {
	action, err := params.Choice(request, "Action", request.Action)
	if err != nil {
		return nil, err
	}
	chosen, err := request.Runtimes()
	if err != nil {
		return nil, err
	}
	if action == "import" && request.Source == nil || (action == "build" || action == "export") && request.Sink == nil {
		return nil, errNoStream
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
		err = buildImages(ctx, caller, store, chosen, request.Sink)
	case "export":
		err = exportImages(ctx, store, chosen, request.Sink)
	case "import":
		result.Imported, err = importImages(ctx, caller, store, request.Source)
	}
	return result, err
}

func buildImages(ctx context.Context, caller api.Caller, store *images.Store, chosen []*runtimes.Runtime, out io.Writer) error {
	if len(chosen) == 0 {
		chosen = runtimes.Languages()
	}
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
			image, err := store.Ensure(building, runtime, say)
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

func exportImages(ctx context.Context, store *images.Store, chosen []*runtimes.Runtime, archive io.Writer) error {
	if len(chosen) == 0 {
		ready, err := store.List(ctx)
		if err != nil {
			return err
		}
		for _, image := range ready {
			chosen = append(chosen, runtimes.Find(image.Name))
		}
	}
	if len(chosen) == 0 {
		return fault.New(fault.NotFound, "no image is built yet; run `ctrbox images build`")
	}
	return store.Export(ctx, archive, chosen...)
}

func importImages(ctx context.Context, caller api.Caller, store *images.Store, source io.Reader) ([]string, error) {
	if err := needAdmin(caller, "import images, since everybody's code runs on them"); err != nil {
		return nil, err
	}
	archive, err := compression.DecompressStream(source)
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "cannot read the archive (%v); give one from `ctrbox images export`", err)
	}
	defer archive.Close()
	return store.Import(ctx, archive)
}
