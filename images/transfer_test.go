//go:build e2e

package images

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	records "github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"ctrbox/internal/api/fault"
	"ctrbox/runtimes"
)

func TestExportAndImport(t *testing.T) {
	s := sharedStore(t)
	one, two := recipe("one", "echo 1 >/one"), recipe("two", "echo 1 >/one", "echo 2 >/two")
	wantFault(t, s.Export(t.Context(), io.Discard, one), fault.NotFound, "ctrbox images build one")
	first, _ := ensure(t, s, one)
	second, _ := ensure(t, s, two)
	var archive bytes.Buffer
	check(t, s.Export(t.Context(), &archive, one, two))
	if int64(archive.Len()) > second.Size+1<<20 {
		t.Errorf("the archive has %d bytes for layers of %d", archive.Len(), second.Size)
	}

	// An image that was built on a bootstrapped base is current for the default base too.
	other := emptyStore(t, Options{})
	other.slimRef = newRegistry(t, s).host + "/absent"
	for _, bad := range [][]byte{nil, []byte("no archive"), archive.Bytes()[:4096]} {
		_, err := other.Import(t.Context(), bytes.NewReader(bad))
		wantFault(t, err, fault.InvalidArgument, "ctrbox images export")
	}
	_, err := other.Find(t.Context(), one)
	wantFault(t, err, fault.NotFound)

	refs, err := other.Import(t.Context(), &archive)
	check(t, err)
	wantList(t, "imported", refs, first.Ref, second.Ref)
	collect(t, other)
	imported, steps := ensure(t, other, two)
	if len(steps) > 0 || imported.Digest != second.Digest || imported.Version != "two 1.0" {
		t.Errorf("imported %+v after the steps %q", imported, steps)
	}
	changed, steps := ensure(t, other, recipe("two", "echo 1 >/one", "echo 3 >/two"))
	wantList(t, "steps after a change", steps, "echo 3 >/two")
	if root := mountImage(t, other, changed); readFile(t, root, "one")+readFile(t, root, "two") != "13" {
		t.Error("the changed image has the wrong files")
	}
	check(t, other.Export(t.Context(), io.Discard, one))
	wantNothingTransient(t, other)
}

// registry serves one image, as "debian:13": the shared store's Debian with a gzipped layer on top.
type registry struct {
	host     string
	requests atomic.Int64
	// mark is the content of /mark in the top layer.
	mark string
}

func newRegistry(t *testing.T, s *Store) *registry {
	t.Helper()
	r := &registry{mark: s.dir.NewName()}
	plain, _ := ensure(t, s, recipe("plain"))
	_, doc := documentOf(t, s, plain)
	doc = doc.layers(1)

	blobs := map[string][]byte{}
	add := func(mediaType string, blob []byte) v1.Descriptor {
		blobs[digest.FromBytes(blob).String()] = blob
		return v1.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(blob), Size: int64(len(blob))}
	}
	var layer, zipped bytes.Buffer
	entries, zipper := tar.NewWriter(&layer), gzip.NewWriter(&zipped)
	check(t, entries.WriteHeader(&tar.Header{Name: "mark", Mode: 0o644, Size: int64(len(r.mark))}))
	_, err := entries.Write([]byte(r.mark))
	check(t, err)
	check(t, entries.Close())
	_, err = zipper.Write(layer.Bytes())
	check(t, err)
	check(t, zipper.Close())

	config, err := json.Marshal(v1.Image{
		Platform: documentPlatform(t, s, plain), Config: v1.ImageConfig{Env: []string{"OPERATOR=yes"}},
		RootFS: v1.RootFS{Type: "layers", DiffIDs: append(doc.config.RootFS.DiffIDs, digest.FromBytes(layer.Bytes()))},
	})
	check(t, err)
	debian := doc.manifest.Layers[0]
	debian.Annotations = nil
	doc.manifest.SchemaVersion, doc.manifest.MediaType = 2, v1.MediaTypeImageManifest
	doc.manifest.Config = add(v1.MediaTypeImageConfig, config)
	doc.manifest.Layers = []v1.Descriptor{debian, add(records.MediaTypeDockerSchema2LayerGzip, zipped.Bytes())}
	manifest, err := json.Marshal(doc.manifest)
	check(t, err)
	add(v1.MediaTypeImageManifest, manifest)
	blobs["13"] = manifest

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.requests.Add(1)
		name := path.Base(request.URL.Path)
		blob := blobs[name]
		if name == debian.Digest.String() {
			blob, _ = content.ReadBlob(request.Context(), s.content, debian)
		}
		if blob == nil || !strings.HasPrefix(request.URL.Path, "/v2/debian/") {
			http.NotFound(w, request)
			return
		}
		w.Header().Set("Content-Type", v1.MediaTypeImageManifest)
		w.Header().Set("Docker-Content-Digest", digest.FromBytes(blob).String())
		http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(blob))
	}))
	t.Cleanup(server.Close)
	r.host = server.Listener.Addr().String()
	return r
}

func documentPlatform(t *testing.T, s *Store, image Image) v1.Platform {
	t.Helper()
	_, doc := documentOf(t, s, image)
	return doc.config.Platform
}

func TestOperatorsImage(t *testing.T) {
	r := newRegistry(t, sharedStore(t))
	ref := r.host + "/debian:13"
	s := emptyStore(t, Options{Overrides: map[string]string{
		"own": ref, "lacking": ref, "absent": r.host + "/absent:1", "malformed": "Not A Reference",
	}})
	own := recipe("own", "exit 1")
	own.Version = []string{"cat", "/mark"}
	image, steps := ensure(t, s, own)
	wantList(t, "steps", steps, "Getting "+ref)
	wantList(t, "variables", image.Env, "OPERATOR=yes", defaultPath)
	collect(t, s)
	if image.Version != r.mark || readFile(t, mountImage(t, s, image), "mark") != r.mark {
		t.Errorf("got %+v, want the registry's image", image)
	}
	asked := r.requests.Load()
	if _, steps := ensure(t, s, own); len(steps) > 0 || r.requests.Load() != asked {
		t.Error("the registry was asked again")
	}

	_, err := s.Ensure(t.Context(), &runtimes.Runtime{Name: "lacking", Version: []string{"rustc", "--version"}}, nil)
	wantFault(t, err, fault.Unavailable, "rustc in its PATH")
	_, err = s.Ensure(t.Context(), recipe("absent"), nil)
	wantFault(t, err, fault.Unavailable, "cannot pull "+r.host+"/absent:1", "ctrbox images import")
	_, err = s.Ensure(t.Context(), recipe("malformed"), nil)
	wantFault(t, err, fault.InvalidArgument, "Not A Reference")
	wantNothingTransient(t, s)

	// It travels to a host that cannot reach the registry.
	var archive bytes.Buffer
	check(t, s.Export(t.Context(), &archive, own))
	offline := emptyStore(t, s.options)
	asked = r.requests.Load()
	_, err = offline.Import(t.Context(), &archive)
	check(t, err)
	if copied, _ := ensure(t, offline, own); copied.Digest != image.Digest || r.requests.Load() != asked {
		t.Errorf("got %+v, with %d requests", copied, r.requests.Load()-asked)
	}
}

func TestOnlyTheHostsExactPlatformIsTaken(t *testing.T) {
	s := sharedStore(t)
	plain, _ := ensure(t, s, recipe("plain"))
	target, _ := documentOf(t, s, plain)
	for architecture, taken := range map[string]bool{"386": false, "arm": false, hostPlatform.Architecture: true} {
		target.Platform = &v1.Platform{OS: "linux", Architecture: architecture}
		index, err := s.writeJSON(t.Context(), v1.MediaTypeImageIndex, v1.Index{Manifests: []v1.Descriptor{target}},
			map[string]string{"containerd.io/gc.root": "test"})
		check(t, err)
		if _, err := s.read(t.Context(), index); (err == nil) != taken {
			t.Errorf("an image for %s gave %v", architecture, err)
		}
		check(t, s.content.Delete(t.Context(), index.Digest))
	}
}

func TestAnImageIsBuiltWhereNoneIsPrebuilt(t *testing.T) {
	s := sharedStore(t)
	r := newRegistry(t, s)
	s.options.Prebuilt = r.host + "/team"
	image, steps := ensure(t, s, recipe("unpublished", "echo 1 >/unpublished"))
	wantList(t, "steps", steps, "Getting "+r.host+"/team/"+strings.TrimPrefix(image.Ref, imagePrefix), "echo 1 >/unpublished")
	wantNothingTransient(t, s)
}

func TestDefaultBaseIsPulledWhereARegistryAnswers(t *testing.T) {
	r := newRegistry(t, sharedStore(t))
	s := emptyStore(t, Options{})
	s.slimRef = r.host + "/debian:13"
	image, _ := ensure(t, s, recipe("pulled", "cp /mark /copy"))
	if got := readFile(t, mountImage(t, s, image), "copy"); got != r.mark {
		t.Errorf("the base has the mark %q", got)
	}
	if _, doc := documentOf(t, s, image); doc.manifest.Layers[1].MediaType != v1.MediaTypeImageLayerGzip {
		t.Errorf("the base's layer is %s", doc.manifest.Layers[1].MediaType)
	}
}

func TestDefaultBaseIsBootstrappedWhereNoneDoes(t *testing.T) {
	r := newRegistry(t, sharedStore(t))
	// The mirror is this registry, so that the bootstrap shows itself and ends at once.
	t.Setenv("CTRBOX_DEBIAN_MIRROR", "http://"+r.host+"/mirror")
	s := emptyStore(t, Options{})
	s.slimRef = r.host + "/absent:13"
	_, err := s.Ensure(t.Context(), recipe("plain"), nil)
	wantFault(t, err, fault.Unavailable, `"Debian 13"`, r.host+"/mirror", "mmdebstrap")
	wantNothingTransient(t, s)

	// A base that the operator names has no substitute.
	s.options.Base = s.slimRef
	_, err = s.Ensure(t.Context(), recipe("plain"), nil)
	wantFault(t, err, fault.Unavailable, "cannot pull "+s.slimRef)
}
