// Package images turns runtimes' recipes into OCI images, and pulls, imports and exports them.
//
// An image is the base, Debian 13 slim, and one layer for each step of its recipe. A step's key is a hash
// of the step and all before it, and its layer carries that key as an annotation. So a build can reuse
// the layers of any stored image, built or imported, whose recipe begins with the same steps. A build
// in progress records its finished steps as an "unfinished" image, which no container runs.
//
// containerd holds all state. Processes take turns at a step through the state folder's locks.
//
// Open returns a Store. The text of its errors begins with a class, such as "not_found: " or "unavailable: ".
package images

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	records "github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"go.uber.org/zap"

	"ctrbox/ctr"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/api/stored"
	"ctrbox/internal/build/builder"
	"ctrbox/internal/state"
	"ctrbox/runtimes"
)

// Bootstrap is the Options.Base that is made with mmdebstrap, and asks no image registry.
const Bootstrap = "bootstrap"

// Options holds the operator's choices.
type Options struct {
	// Overrides maps a runtime's name to the reference of an image that replaces its recipe.
	Overrides map[string]string
	// Base is the reference of a Debian 13 image on which recipes build, or Bootstrap. By default
	// Debian's slim image is pulled where its registry answers quickly, and else bootstrapped.
	Base string
	// Prebuilt, such as "registry.example/team/ctrbox", is where an image is looked for before it is built, as PREBUILT/NAME:HASH.
	Prebuilt string
	Log      *zap.Logger
}

// Image is an unpacked image, ready to run: a container starts on a view of its Snapshot, with its Env.
type Image = stored.Image

// Store keeps the images of one containerd namespace. It is safe for concurrent use.
type Store struct {
	client  *ctr.Client
	dir     *state.Dir
	options Options
	records records.Store
	content content.Store
	// slimRef is where the default base is looked for.
	slimRef string
}

// Open returns a Store on a state folder, and a function that closes that folder. It needs root, and does not talk to containerd.
func Open(client *ctr.Client, stateDir string, options Options) (*Store, func() error, error) {
	dir, err := state.Open(stateDir)
	if err != nil {
		return nil, nil, err
	}
	return New(client, dir, options), dir.Close, nil
}

// New is for ctrbox itself, which has the state folder open already. Other programs use Open.
func New(client *ctr.Client, dir *state.Dir, options Options) *Store {
	options.Log = cmp.Or(options.Log, zap.NewNop())
	return &Store{
		client: client, dir: dir, options: options, slimRef: "debian:13-slim",
		records: client.Containerd().ImageService(), content: client.Containerd().ContentStore(),
	}
}

// Find returns a runtime's current image, or an error of the class not_found. It builds and pulls nothing.
func (s *Store) Find(ctx context.Context, runtime *runtimes.Runtime) (Image, error) {
	ref, err := s.ref(runtime)
	if err != nil {
		return Image{}, err
	}
	image, err := s.load(ctx, runtime.Name, ref)
	if errdefs.IsNotFound(err) {
		return Image{}, fault.New(fault.NotFound, "the %s image is not built yet; run `ctrbox images build %[1]s`", runtime.Name)
	}
	return image, s.explain(ctx, err, "read the "+runtime.Name+" image")
}

// Ensure returns a runtime's current image, and builds or pulls it first where needed.
// progress, if not nil, is told of each step as it begins. Cancelling keeps the finished steps.
func (s *Store) Ensure(ctx context.Context, runtime *runtimes.Runtime, progress func(step string)) (Image, error) {
	if image, err := s.Find(ctx, runtime); !fault.Is(err, fault.NotFound) {
		return image, err
	}
	report := func(step string) {
		s.options.Log.Info("building an image", zap.String("image", runtime.Name), zap.String("step", step))
		if progress != nil {
			progress(step)
		}
	}
	if err := s.buildOrPull(ctx, runtime, report); err != nil {
		return Image{}, s.explain(ctx, err, "build the "+runtime.Name+" image")
	}
	if err := s.Prune(ctx); err != nil {
		s.options.Log.Warn("old images remain", zap.Error(err))
	}
	return s.Find(ctx, runtime)
}

func (s *Store) buildOrPull(ctx context.Context, runtime *runtimes.Runtime, progress func(string)) error {
	ref, err := s.ref(runtime)
	if err != nil {
		return err
	}
	unlock, err := s.lock(ctx, ref, func() { progress("Waiting for another build of this image") })
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := s.load(ctx, runtime.Name, ref); !errdefs.IsNotFound(err) {
		return err
	}
	ctx, release, err := builder.Lease(ctx, s.client, s.dir)
	if err != nil {
		return err
	}
	defer release()
	if s.options.Overrides[runtime.Name] != "" {
		return s.adoptOverride(ctx, runtime, ref, progress)
	}
	if s.adoptPrebuilt(ctx, runtime, progress) {
		return nil
	}
	return s.build(ctx, runtime, time.Time{}, progress)
}

// List returns the current image of each runtime that has one.
func (s *Store) List(ctx context.Context) ([]Image, error) {
	var all []Image
	for _, runtime := range runtimes.All() {
		image, err := s.Find(ctx, runtime)
		if err == nil {
			all = append(all, image)
		} else if !fault.Is(err, fault.NotFound) {
			return nil, err
		}
	}
	return all, nil
}

// Extends reports whether an image is another with more layers on top. It is false where containerd cannot tell.
func (s *Store) Extends(ctx context.Context, image, other Image) bool {
	for name := image.Snapshot; name != other.Snapshot; {
		info, err := s.client.Containerd().SnapshotService(ctr.Snapshotter).Stat(ctx, name)
		if name = info.Parent; err != nil || name == "" {
			return false
		}
	}
	return true
}

// ref is the name in containerd of a runtime's current image.
func (s *Store) ref(runtime *runtimes.Runtime) (string, error) {
	if override := s.options.Overrides[runtime.Name]; override != "" {
		return normaliseRef(override)
	}
	return s.plan(runtime).ref(), nil
}

// load reads the image ref. One that is not unpacked, or has no version yet, counts as not found.
func (s *Store) load(ctx context.Context, name, ref string) (Image, error) {
	record, err := s.records.Get(ctx, ref)
	if err != nil {
		return Image{}, err
	}
	doc, err := s.read(ctx, record.Target)
	if err != nil {
		return Image{}, err
	}
	image := Image{
		Name: name, Ref: ref, Digest: record.Target.Digest, Snapshot: doc.snapshot(),
		Env: withPath(doc.config.Config.Env), Created: record.CreatedAt, Built: doc.built(),
	}
	for _, layer := range doc.manifest.Layers {
		image.Size += layer.Size
	}
	if doc.manifest.Annotations[annotationRuntime] == name {
		image.Version = doc.manifest.Annotations[annotationVersion]
	} else if image.Version = record.Labels[versionLabel(name, record.Target.Digest)]; image.Version == "" {
		return Image{}, errdefs.ErrNotFound
	}
	_, err = s.client.Containerd().SnapshotService(ctr.Snapshotter).Stat(ctx, image.Snapshot)
	return image, err
}

// lock takes a lock across processes, and calls waiting first if another holds it.
func (s *Store) lock(ctx context.Context, name string, waiting func()) (unlock func(), err error) {
	name = "image " + s.client.Namespace() + " " + name
	if waiting != nil && s.dir.Held(name) {
		waiting()
	}
	return s.dir.Lock(ctx, name)
}

// explain turns any error but a cancellation into one with a class and a remedy.
func (s *Store) explain(ctx context.Context, err error, doing string) error {
	var known *fault.Error
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.As(err, &known):
		return known
	}
	return s.client.Explain(err, doing)
}

func withPath(env []string) []string {
	if slices.ContainsFunc(env, func(pair string) bool { return strings.HasPrefix(pair, "PATH=") }) {
		return env
	}
	return append(slices.Clip(env), defaultPath)
}
