//go:build e2e

package compat

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/typeurl/v2"
	"google.golang.org/protobuf/types/known/anypb"

	"ctrbox/internal/e2e/testbed"
)

// This file saves an installation as fixtures, and restores it in another bed. It spells out stored names, since importing them would hide a change.
//
// The archive has the state folder in "state", and the files of each package layer in "snapshots".
// Where the release stored something of its host, such as a path or an image's digest, the fixtures have a {{placeholder}}.
const (
	archiveFixture    = "files.tar.gz"
	containerdFixture = "containerd.json"
	// sharedPlaceholder is as long as the path that it stands for, since the audit log's index holds offsets.
	sharedPlaceholder = "{{the folder that is on offer}}"
	// userID owns that folder, and one of the sessions.
	userID = 64001
)

// installation is a bed with the settings under which the fixtures are written and read.
type installation struct {
	*testbed.Bed
	t *testing.T
	// names maps each placeholder to its value on this host.
	names map[string]string
}

// containerdObjects is what an installation keeps in containerd, apart from images and the containers of sandboxes.
type containerdObjects struct {
	Records   []storedRecord
	Snapshots []storedSnapshot
}

type storedRecord struct {
	ID, Runtime string
	Labels      map[string]string
	Spec        storedValue
	Extensions  map[string]storedValue
}

type storedValue struct {
	Type  string
	Value json.RawMessage
}

type storedSnapshot struct {
	Name, Parent string
	Labels       map[string]string
}

// newInstallation takes the bed's address as it is configured: a socket, or "private".
func newInstallation(t *testing.T, bed *testbed.Bed, address string) *installation {
	shared := "/var/tmp/ctrbox-shared-" + rand.Text()[:8]
	t.Cleanup(func() { _ = os.RemoveAll(shared) })
	check(t, os.Mkdir(shared, 0o755), os.Chown(shared, userID, userID), os.WriteFile(shared+"/host.txt", []byte("the host's file\n"), 0o644))
	// Nothing may expire, however old the fixtures get.
	bed = bed.With(t, "CTRBOX_LIMITS_TTL=36500d", "CTRBOX_AUDIT_MAX_AGE=36500d", "CTRBOX_MOUNTS="+shared+":rw", "CTRBOX_NETWORK_HOSTS=api.example")
	var images []struct{ Name, Ref, Digest, Snapshot string }
	check(t, json.Unmarshal([]byte(bed.Must("images", "list", "--json")), &images))
	scope := sha256.Sum256(fmt.Appendf(nil, "%q", []string{address}))
	names := map[string]string{sharedPlaceholder: shared, "{{state id}}": bed.ID(), "{{disk scope}}": fmt.Sprintf("%s-%x", testbed.Namespace, scope[:4])}
	for _, image := range images {
		if image.Snapshot != "" {
			prefix := "{{" + image.Name + " image's "
			names[prefix+"ref}}"], names[prefix+"digest}}"], names[prefix+"snapshot}}"] = image.Ref, image.Digest, image.Snapshot
		}
	}
	return &installation{Bed: bed, t: t, names: names}
}

// fill replaces the placeholders with this host's values, and blank does the reverse.
func (in *installation) fill(text []byte) []byte {
	for placeholder, value := range in.names {
		text = bytes.ReplaceAll(text, []byte(placeholder), []byte(value))
	}
	return text
}

func (in *installation) blank(text []byte) []byte {
	for _, placeholder := range slices.Sorted(maps.Keys(in.names)) {
		text = bytes.ReplaceAll(text, []byte(in.names[placeholder]), []byte(placeholder))
	}
	return text
}

func folderPlaceholder(snapshot int) string {
	return fmt.Sprintf("{{folder of snapshot %d}}", snapshot)
}

func (in *installation) tool(name string, args ...string) {
	in.t.Helper()
	outputOf(in.t, exec.Command(name, args...))
}

// rewriteState changes the content of the state folder's JSON files, and neither their modes nor their times.
func (in *installation) rewriteState(folder string, change func([]byte) []byte) {
	check(in.t, filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		if err != nil || !strings.HasPrefix(filepath.Ext(path), ".json") {
			return err
		}
		content, err := os.ReadFile(path)
		check(in.t, err, os.WriteFile(path, change(content), 0))
		return os.Chtimes(path, info.ModTime(), info.ModTime())
	}))
}

// save needs every server to have stopped, and every disk to be unmounted.
func (in *installation) save(r release) {
	t, staging := in.t, in.t.TempDir()
	check(t, os.Mkdir(staging+"/state", 0o711), os.Mkdir(staging+"/snapshots", 0o700))
	objects := in.readContainerd()
	for i, snapshot := range objects.Snapshots {
		in.names[folderPlaceholder(i)] = snapshot.Labels["ctrbox.layer.folder"]
		folder := fmt.Sprintf("%s/snapshots/%d", staging, i)
		in.tool("cp", "-a", in.names[folderPlaceholder(i)], folder)
		// In a system layer, this is dpkg's and apt's account of the image, which another host builds differently.
		check(t, os.RemoveAll(folder+"/var"))
	}
	encoded, err := json.Marshal(objects)
	check(t, err)
	r.writeJSON(t, containerdFixture, json.RawMessage(in.blank(encoded)))

	entries, err := os.ReadDir(in.StateDir)
	check(t, err)
	for _, entry := range entries {
		// These hold sockets, locks and downloaded package indexes, which ctrbox makes again.
		if !slices.Contains([]string{"run", "locks", "apt-lists"}, entry.Name()) {
			in.tool("cp", "-a", filepath.Join(in.StateDir, entry.Name()), staging+"/state")
		}
	}
	in.rewriteState(staging+"/state", in.blank)
	check(t, os.Rename(staging+"/state/disks/"+in.names["{{disk scope}}"], staging+"/state/disks/{{disk scope}}"))
	disks, _ := filepath.Glob(staging + "/state/disks/*/*.ext4")
	for _, disk := range disks {
		in.forgetMountPoint(disk)
	}
	in.tool("tar", "--create", "--gzip", "--sparse", "--format=posix", "--numeric-owner", "--xattrs", "--xattrs-include=trusted.*", "--sort=name",
		"--file", filepath.Join(string(r), archiveFixture), "--directory", staging, "state", "snapshots")
}

// forgetMountPoint removes this host's path from a disk. ext4 notes it in the superblock, and the empty journal still has old copies of that.
func (in *installation) forgetMountPoint(disk string) {
	in.tool("/sbin/tune2fs", "-M", "", disk)
	content, err := os.ReadFile(disk)
	check(in.t, err, os.WriteFile(disk, bytes.ReplaceAll(content, []byte(in.StateDir), make([]byte, len(in.StateDir))), 0))
	in.tool("/sbin/e2fsck", "-f", "-n", disk)
	in.tool("fallocate", "--dig-holes", disk)
}

func (in *installation) readContainerd() (objects containerdObjects) {
	t, ours := in.t, `labels."ctrbox.state"==`+in.ID()
	client, err := in.Containerd()
	check(t, err)
	defer client.Close()
	records, err := client.Containerd().ContainerService().List(t.Context(), ours+`,labels."ctrbox.kind"==session`)
	check(t, err)
	value := func(stored typeurl.Any) storedValue { return storedValue{stored.GetTypeUrl(), stored.GetValue()} }
	for _, record := range records {
		extensions := map[string]storedValue{}
		for name, extension := range record.Extensions {
			extensions[name] = value(extension)
		}
		objects.Records = append(objects.Records, storedRecord{record.ID, record.Runtime.Name, record.Labels, value(record.Spec), extensions})
	}
	check(t, client.Containerd().SnapshotService("overlayfs").Walk(t.Context(), func(_ context.Context, info snapshots.Info) error {
		objects.Snapshots = append(objects.Snapshots, storedSnapshot{info.Name, info.Parent, info.Labels})
		return nil
	}, ours+`,labels."ctrbox.kind"==layer`))
	return objects
}

// restore leaves the bed as the release's host would be after a reboot.
func (in *installation) restore(r release) {
	t, staging := in.t, filepath.Join(in.StateDir, "staging")
	check(t, os.Mkdir(staging, 0o700))
	defer os.RemoveAll(staging)
	in.tool("tar", "--extract", "--numeric-owner", "--xattrs", "--xattrs-include=trusted.*", "--warning=no-timestamp",
		"--file", filepath.Join(string(r), archiveFixture), "--directory", staging)
	client, err := in.Containerd()
	check(t, err)
	defer client.Close()
	var objects containerdObjects
	check(t, json.Unmarshal(in.fill(r.read(t, containerdFixture)), &objects))

	store := client.Containerd().SnapshotService("overlayfs")
	for i, snapshot := range objects.Snapshots {
		mounts, err := store.Prepare(t.Context(), snapshot.Name+"-draft", snapshot.Parent, snapshots.WithLabels(snapshot.Labels))
		check(t, err)
		folder := writableFolder(mounts[0])
		in.names[folderPlaceholder(i)], snapshot.Labels["ctrbox.layer.folder"] = folder, folder
		in.tool("cp", "-a", fmt.Sprintf("%s/snapshots/%d/.", staging, i), folder)
		check(t, store.Commit(t.Context(), snapshot.Name, snapshot.Name+"-draft", snapshots.WithLabels(snapshot.Labels)))
	}
	value := func(stored storedValue) typeurl.Any { return &anypb.Any{TypeUrl: stored.Type, Value: stored.Value} }
	for _, record := range objects.Records {
		container := containers.Container{
			ID: record.ID, Labels: record.Labels, Runtime: containers.RuntimeInfo{Name: record.Runtime},
			Spec: value(record.Spec), Extensions: map[string]typeurl.Any{},
		}
		for name, extension := range record.Extensions {
			container.Extensions[name] = value(extension)
		}
		_, err := client.Containerd().ContainerService().Create(t.Context(), container)
		check(t, err)
	}

	in.rewriteState(staging+"/state", in.fill)
	check(t, os.Rename(staging+"/state/disks/{{disk scope}}", staging+"/state/disks/"+in.names["{{disk scope}}"]))
	// Listing the images has made the current ctrbox write to the state folder. Only its containerd may stay.
	entries, err := os.ReadDir(in.StateDir)
	check(t, err)
	for _, entry := range entries {
		if !slices.Contains([]string{"staging", "run", "locks", "containerd", "containerd.log"}, entry.Name()) {
			check(t, os.RemoveAll(filepath.Join(in.StateDir, entry.Name())))
		}
	}
	in.tool("cp", "-a", staging+"/state/.", in.StateDir)
}

// writableFolder returns the host's folder that takes an active snapshot's changes.
func writableFolder(m mount.Mount) string {
	for _, option := range m.Options {
		if folder, found := strings.CutPrefix(option, "upperdir="); found {
			return folder
		}
	}
	return m.Source
}
