//go:build e2e

package packages

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/protobuf/types/known/anypb"

	"ctrbox/ctr"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/state"
)

func namespaceClient(t *testing.T, address, namespace string) *containerd.Client {
	t.Helper()
	client, err := ctr.Connect(t.Context(), ctr.Options{Address: address, Namespace: namespace})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client.Containerd()
}

// namespaceObjects lists every object in the client's namespace.
func namespaceObjects(t *testing.T, client *containerd.Client) (found []string) {
	t.Helper()
	ctx := t.Context()
	boxes, noBoxes := client.ContainerService().List(ctx)
	for _, box := range boxes {
		found = append(found, "container "+box.ID)
	}
	records, noRecords := client.ImageService().List(ctx)
	for _, record := range records {
		found = append(found, "image "+record.Name)
	}
	held, noLeases := client.LeasesService().List(ctx)
	for _, lease := range held {
		found = append(found, "lease "+lease.ID)
	}
	if err := errors.Join(noBoxes, noRecords, noLeases,
		client.ContentStore().Walk(ctx, func(info content.Info) error {
			found = append(found, "content "+info.Digest.String())
			return nil
		}),
		client.SnapshotService(ctr.Snapshotter).Walk(ctx, func(_ context.Context, info snapshots.Info) error {
			found = append(found, "snapshot "+info.Name)
			return nil
		})); err != nil {
		t.Fatal(err)
	}
	slices.Sort(found)
	return found
}

// namespaceDecoys makes one object of each kind, named and labelled as a dead server of this state folder would have.
func namespaceDecoys(t *testing.T, client *containerd.Client, stateID string) {
	t.Helper()
	const name, text = "0000000000-1", "somebody else's"
	labels := map[string]string{state.LabelState: stateID, state.LabelServer: state.ServerOf(name), state.LabelKind: "sandbox"}
	_, noLease := client.LeasesService().Create(t.Context(), leases.WithID(name), leases.WithLabels(labels))
	ctx := leases.WithLease(t.Context(), name)
	blob := v1.Descriptor{MediaType: v1.MediaTypeImageConfig, Digest: digest.FromString(text), Size: int64(len(text))}
	noBlob := content.WriteBlob(ctx, client.ContentStore(), name, strings.NewReader(text), blob)
	_, noImage := client.ImageService().Create(ctx, images.Image{Name: "localhost/ctrbox/python:decoy", Target: blob, Labels: labels})
	_, noSnapshot := client.SnapshotService(ctr.Snapshotter).Prepare(ctx, name, "", snapshots.WithLabels(labels))
	_, noContainer := client.ContainerService().Create(ctx, containers.Container{
		ID: name, Labels: labels, Runtime: containers.RuntimeInfo{Name: "io.containerd.runc.v2"}, Spec: &anypb.Any{TypeUrl: "decoy", Value: []byte("{}")},
	})
	if err := errors.Join(noLease, noBlob, noImage, noSnapshot, noContainer); err != nil {
		t.Fatal(err)
	}
}

func TestResetOnASystemsContainerdRemovesAllOfOursAndNothingElse(t *testing.T) {
	// One bed's daemon stands for the system's, and the other reaches it by its socket.
	system := testbed.Private(t, nil)
	system.Must("images", "list")
	shared, registry := testbed.NewWithRegistry(t)
	archive := filepath.Join(t.TempDir(), "python.tar")
	shared.Must("images", "export", "--output", archive, "python")
	bed := shared.With(t, "CONTAINERD_ADDRESS="+system.Address, "CTRBOX_NAMESPACE=ours")
	bed.Must("images", "import", archive)
	_ = os.Remove(archive)

	ours, other := namespaceClient(t, system.Address, "ours"), namespaceClient(t, system.Address, "other")
	namespaceDecoys(t, other, bed.ID())
	before := namespaceObjects(t, other)

	server := bed.Serve()
	server.Create("layered", "python", testbed.WithPackages("a"))
	server.Create("paused", "python")
	server.Act("pause", "paused")
	testbed.PrintsExactly("ran\n")(t, server.Run("python", "print('ran')"))
	server.Kill()
	registry.Close()
	bed.Must("cache", "prune")
	testbed.Contains(t, strings.Join(namespaceObjects(t, ours), "\n"), "container ", "image ", "content ", "snapshot ")

	bed.Must("reset", "--yes")
	if left := namespaceObjects(t, ours); len(left) > 0 {
		t.Errorf("reset left %q", left)
	}
	if after := namespaceObjects(t, other); len(before) != 5 || !slices.Equal(before, after) {
		t.Errorf("the other namespace had %q, and has %q", before, after)
	}
	if names, err := other.NamespaceService().List(t.Context()); err != nil || slices.Contains(names, "ours") {
		t.Errorf("the namespaces are %q: %v", names, err)
	}
}
