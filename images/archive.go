package images

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"regexp"

	"github.com/containerd/containerd/v2/core/content"
	records "github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/images/archive"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"go.uber.org/zap"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/build/builder"
	"ctrbox/runtimes"
)

// Export writes the current images of some runtimes as one OCI archive, with each layer once.
func (s *Store) Export(ctx context.Context, w io.Writer, which ...*runtimes.Runtime) error {
	options := []archive.ExportOpt{archive.WithPlatform(hostOnly)}
	for _, runtime := range which {
		image, err := s.Find(ctx, runtime)
		if err != nil {
			return err
		}
		options = append(options, archive.WithImage(s.records, image.Ref))
	}
	buffered := bufio.NewWriterSize(w, 1<<20)
	err := archive.Export(ctx, s.content, buffered, options...)
	if err == nil {
		err = buffered.Flush()
	}
	if err != nil && ctx.Err() == nil {
		return fault.Wrap(err, fault.Unavailable, "cannot export the images (%v); check that the destination has room", err)
	}
	return err
}

// Import stores and unpacks the images of an uncompressed OCI or Docker archive, and returns
// their references. One of ctrbox's own is current if its recipe is, and else still supplies steps.
// Any other can be named as an override or as the base.
func (s *Store) Import(ctx context.Context, r io.Reader) ([]string, error) {
	refs, err := s.importArchive(ctx, r)
	if len(refs) > 0 {
		s.announceChange()
	}
	if err != nil {
		return refs, s.explain(ctx, err, "import images")
	}
	if err := s.Prune(ctx); err != nil {
		s.options.Log.Warn("old images remain", zap.Error(err))
	}
	return refs, nil
}

func (s *Store) importArchive(ctx context.Context, r io.Reader) (refs []string, err error) {
	if err := s.dir.CheckSpace(0); err != nil {
		return nil, err
	}
	ctx, release, err := builder.Lease(ctx, s.client, s.dir)
	if err != nil {
		return nil, err
	}
	defer release()
	index, err := s.readArchive(ctx, r)
	if errdefs.IsUnavailable(err) {
		return nil, err
	}
	if err != nil {
		return nil, badArchive(err, "cannot be read ("+err.Error()+")")
	}
	for _, target := range index.Manifests {
		ref, err := s.importImage(ctx, target)
		if err != nil {
			return refs, err
		}
		refs = append(refs, ref)
	}
	if len(refs) == 0 {
		return nil, badArchive(nil, "holds no image")
	}
	return refs, nil
}

func (s *Store) readArchive(ctx context.Context, r io.Reader) (index v1.Index, err error) {
	top, err := archive.ImportIndex(ctx, s.content, bufio.NewReaderSize(r, 1<<20))
	if err != nil {
		return index, err
	}
	text, err := content.ReadBlob(ctx, s.content, top)
	if err != nil {
		return index, err
	}
	return index, json.Unmarshal(text, &index)
}

var plainWord = regexp.MustCompile(`^[a-z0-9]+([_-][a-z0-9]+)*$`)

func (s *Store) importImage(ctx context.Context, target v1.Descriptor) (string, error) {
	incomplete := "has an image that is incomplete, or not for " + platforms.Format(hostPlatform)
	doc, err := s.read(ctx, target)
	if err != nil {
		return "", badArchive(err, incomplete)
	}
	ref := target.Annotations[records.AnnotationImageName]
	// ctrbox's images keep their identity through tools and registries that rename them.
	name, key := doc.manifest.Annotations[annotationRuntime], doc.manifest.Annotations[annotationRecipe]
	if plainWord.MatchString(name) && plainWord.MatchString(key) {
		ref = plan{name: name, key: key}.ref()
	}
	if ref == "" {
		ref = "localhost/imported@" + target.Digest.String()
	}
	if ref, err = normaliseRef(ref); err != nil {
		return "", err
	}
	children := records.LimitManifests(records.FilterPlatforms(records.ChildrenHandler(s.content), hostOnly), hostOnly, 1)
	if err := records.Walk(ctx, records.SetChildrenLabels(s.content, children), target); err != nil {
		return "", badArchive(err, incomplete)
	}
	for _, layer := range doc.manifest.Layers {
		if _, err := s.content.Info(ctx, layer.Digest); err != nil {
			return "", badArchive(err, incomplete)
		}
	}
	if err := s.unpack(ctx, target); err != nil {
		return "", err
	}
	return ref, s.record(ctx, ref, target)
}

func badArchive(cause error, what string) error {
	return fault.Wrap(cause, fault.InvalidArgument,
		"the archive %s; give a whole tar file from `ctrbox images export`, `ctr images export` or `docker save`", what)
}
