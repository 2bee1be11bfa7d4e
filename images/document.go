package images

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	records "github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"ctrbox/ctr"
	"ctrbox/internal/build/builder"
)

// Annotations travel with an exported image.
const (
	// annotationStep is on a layer: the key of the stage that ends with it.
	annotationStep = "ctrbox.step"
	// annotationBuilt is on a layer too: when its stage ended.
	annotationBuilt = "ctrbox.built"
	// The others are on the manifest.
	annotationRuntime = "ctrbox.runtime"
	annotationRecipe  = "ctrbox.recipe"
	annotationVersion = "ctrbox.version"
)

// document is an image's description: its manifest and its configuration.
type document struct {
	manifest v1.Manifest
	config   v1.Image
}

func (d document) snapshot() string { return identity.ChainID(d.config.RootFS.DiffIDs).String() }

// layers returns a document with the first n layers, and nothing else.
func (d document) layers(n int) document {
	var first document
	first.manifest.Layers = slices.Clone(d.manifest.Layers[:n])
	first.config.RootFS.DiffIDs = slices.Clone(d.config.RootFS.DiffIDs[:n])
	return first
}

// markTop records that the top layer ends the stage with this key.
func (d document) markTop(key string) {
	d.manifest.Layers[len(d.manifest.Layers)-1].Annotations = map[string]string{annotationStep: key, annotationBuilt: time.Now().UTC().Format(time.RFC3339Nano)}
}

// built returns the age of an image's packages: when its first step after the base ran. Later steps may be much newer, as that one is shared.
// Where the step has no time, it is when the image was made, or else zero.
func (d document) built() time.Time {
	steps := slices.DeleteFunc(slices.Clone(d.manifest.Layers), func(layer v1.Descriptor) bool { return layer.Annotations[annotationStep] == "" })
	if len(steps) > 1 {
		if when, err := time.Parse(time.RFC3339Nano, steps[1].Annotations[annotationBuilt]); err == nil {
			return when
		}
	}
	return *cmp.Or(d.config.Created, new(time.Time))
}

// hostOnly matches no other platform than the host's own. containerd's default also takes 32-bit images, whose every system call the seccomp profile refuses.
var (
	hostPlatform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}
	hostOnly     = platforms.OnlyStrict(hostPlatform)
)

// read returns the document of an image, for the host's platform.
func (s *Store) read(ctx context.Context, target v1.Descriptor) (doc document, err error) {
	if doc.manifest, err = records.Manifest(ctx, s.content, target, hostOnly); err != nil {
		return doc, err
	}
	text, err := content.ReadBlob(ctx, s.content, doc.manifest.Config)
	if err != nil {
		return doc, err
	}
	if err := json.Unmarshal(text, &doc.config); err != nil {
		return doc, err
	}
	if n := len(doc.manifest.Layers); n == 0 || n != len(doc.config.RootFS.DiffIDs) {
		return doc, fmt.Errorf("image %s has %d layers, and its configuration %d", target.Digest, n, len(doc.config.RootFS.DiffIDs))
	}
	return doc, nil
}

// save stores a document as the image ref, with the labels that keep its layers and snapshots.
func (s *Store) save(ctx context.Context, ref string, doc document) (err error) {
	doc.config.Platform, doc.config.RootFS.Type = hostPlatform, "layers"
	doc.manifest.Versioned, doc.manifest.MediaType = specs.Versioned{SchemaVersion: 2}, v1.MediaTypeImageManifest
	doc.manifest.Config, err = s.writeJSON(ctx, v1.MediaTypeImageConfig, doc.config,
		map[string]string{"containerd.io/gc.ref.snapshot." + ctr.Snapshotter: doc.snapshot()})
	if err != nil {
		return err
	}
	children := map[string]string{"containerd.io/gc.ref.content.config": doc.manifest.Config.Digest.String()}
	for i, layer := range doc.manifest.Layers {
		children[fmt.Sprintf("containerd.io/gc.ref.content.l.%d", i)] = layer.Digest.String()
	}
	target, err := s.writeJSON(ctx, v1.MediaTypeImageManifest, doc.manifest, children)
	if err != nil {
		return err
	}
	return s.record(ctx, ref, target)
}

// record names an image. Callers do so last, so that a name always stands for a whole image.
func (s *Store) record(ctx context.Context, ref string, target v1.Descriptor) error {
	target.Annotations = nil
	record := records.Image{Name: ref, Target: target}
	_, err := s.records.Create(ctx, record)
	if errdefs.IsAlreadyExists(err) {
		_, err = s.records.Update(ctx, record, "target")
	}
	return err
}

func (s *Store) writeJSON(ctx context.Context, mediaType string, value any, labels map[string]string) (v1.Descriptor, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return v1.Descriptor{}, err
	}
	blob := v1.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(text), Size: int64(len(text))}
	if err := content.WriteBlob(ctx, s.content, s.dir.NewName(), bytes.NewReader(text), blob); err != nil {
		return blob, err
	}
	// The blob may have been there already, without these labels.
	var fields []string
	for name := range maps.Keys(labels) {
		fields = append(fields, "labels."+name)
	}
	_, err = s.content.Update(ctx, content.Info{Digest: blob.Digest, Labels: labels}, fields...)
	return blob, err
}

// commit adds a Root's changes to a document. The layer is not compressed, and the Root itself
// becomes its snapshot, so nothing is unpacked.
func (s *Store) commit(ctx context.Context, doc document, root *builder.Root) (document, error) {
	writer, err := content.OpenWriter(ctx, s.content, content.WithRef(s.dir.NewName()))
	if err != nil {
		return doc, err
	}
	defer writer.Close()
	// Each write is a round trip to containerd.
	buffered := bufio.NewWriterSize(writer, 2<<20)
	if err := root.WriteLayer(buffered); err != nil {
		return doc, err
	}
	if err := buffered.Flush(); err != nil {
		return doc, err
	}
	status, err := writer.Status()
	if err != nil {
		return doc, err
	}
	layer := v1.Descriptor{MediaType: v1.MediaTypeImageLayer, Digest: writer.Digest(), Size: status.Offset}
	if err := writer.Commit(ctx, layer.Size, layer.Digest); err != nil && !errdefs.IsAlreadyExists(err) {
		return doc, err
	}
	doc = doc.layers(len(doc.manifest.Layers))
	doc.manifest.Layers = append(doc.manifest.Layers, layer)
	doc.config.RootFS.DiffIDs = append(doc.config.RootFS.DiffIDs, layer.Digest)
	err = root.Commit(ctx, doc.snapshot(), nil)
	if errdefs.IsAlreadyExists(err) {
		err = s.addToLease(ctx, doc)
	}
	return doc, err
}

// unpack makes the snapshots of an image whose content is in the store.
func (s *Store) unpack(ctx context.Context, target v1.Descriptor) error {
	image := containerd.NewImageWithPlatform(s.client.Containerd(), records.Image{Target: target}, hostOnly)
	return image.Unpack(ctx, ctr.Snapshotter)
}
