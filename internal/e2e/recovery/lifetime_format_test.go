//go:build e2e

package recovery

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/typeurl/v2"
	"google.golang.org/protobuf/types/known/anypb"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/state"
)

// The files in testdata/format-1 are what users' hosts hold, so they never change. Neither do the names
// that this file spells out. A new format gets a folder of its own.
func lifetimeFixture(t *testing.T, name string) []byte {
	content, err := os.ReadFile(filepath.Join("testdata", "format-1", name))
	recoveryCheck(t, err)
	return content
}

// lifetimeStore puts a session's record into containerd.
func lifetimeStore(t *testing.T, bed *testbed.Bed, record []byte) (containerID string) {
	var fields struct{ ID string }
	recoveryCheck(t, json.Unmarshal(record, &fields))
	key, _, _ := strings.Cut(fields.ID, "-")
	client, err := bed.Containerd()
	recoveryCheck(t, err)
	defer client.Close()
	stored, err := client.Containerd().ContainerService().Create(t.Context(), containers.Container{
		ID:         "session-" + bed.ID() + "-" + key,
		Labels:     map[string]string{"ctrbox.state": bed.ID(), "ctrbox.kind": "session"},
		Runtime:    containers.RuntimeInfo{Name: "none"},
		Spec:       &anypb.Any{TypeUrl: "types.containerd.io/opencontainers/runtime-spec/1/Spec", Value: []byte("{}")},
		Extensions: map[string]typeurl.Any{"ctrbox.session": &anypb.Any{TypeUrl: "ctrbox.session", Value: record}},
	})
	recoveryCheck(t, err)
	return stored.ID
}

// lifetimeStoreDisk makes the disk of the fixture's plain session, and returns its path.
func lifetimeStoreDisk(t *testing.T, bed *testbed.Bed) string {
	const user = 1879113728 + 1000
	tree, folder := t.TempDir(), filepath.Join(bed.StateDir, "disks", testbed.Namespace+"-"+state.Digest(4, bed.Address))
	recoveryCheck(t, os.MkdirAll(folder, 0o700), os.Mkdir(tree+"/workspace", 0o755), os.Mkdir(tree+"/home", 0o755),
		os.WriteFile(tree+"/workspace/f", []byte("kept"), 0o600))
	for _, name := range []string{"workspace", "home", "workspace/f"} {
		recoveryCheck(t, os.Chown(filepath.Join(tree, name), user, user))
	}
	disk := filepath.Join(folder, "00112233aa-2.ext4")
	recoveryRun(t, "/sbin/mkfs.ext4", "-q", "-b", "4096", "-d", tree, disk, "32M")
	return disk
}

func TestLifetimeOfTheStoredFormat(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	// An id of its own keeps this bed apart from other runs of this test.
	identity := bytes.Replace(lifetimeFixture(t, "state.json"), []byte("0123456789ab"), []byte(state.RandomID(6)), 1)
	identityFile := filepath.Join(bed.StateDir, "state.json")
	recoveryCheck(t, os.WriteFile(identityFile, identity, 0o600))
	var records []json.RawMessage
	recoveryCheck(t, json.Unmarshal(lifetimeFixture(t, "sessions.json"), &records))
	for _, record := range records {
		lifetimeStore(t, bed, record)
	}
	disk := lifetimeStoreDisk(t, bed)

	server := bed.Serve()
	got := server.Act("get", "plain")
	want := testbed.Session{
		ID: got.ID, Name: "plain", Language: "python", State: "stopped", CreatedAt: time.Date(2026, 1, 2, 3, 4, 5, 678e6, time.UTC),
		LastUsedAt: time.Date(2026, 1, 2, 4, 4, 5, 0, time.UTC), ExpiresAt: time.Date(2126, 1, 2, 6, 4, 5, 0, time.UTC),
		Resources: testbed.Resources{Memory: "512MiB", CPUs: 1, Pids: 100, Disk: "32MiB"},
	}
	if !reflect.DeepEqual(got, want) || !bytes.Contains(records[0], []byte(got.ID)) {
		t.Errorf("want %+v, got %+v", want, got)
	}
	lifetimeHasItsFiles(server, "plain")
	if got := server.Act("get", "with packages"); !reflect.DeepEqual(got.Packages, []string{"six==1.16.0", "apt:jq"}) {
		t.Errorf("the packages are %v", got.Packages)
	}
	server.Refused("sandbox_session", testbed.Args{"action": "get", "name": "half destroyed"}, "not_found")
	server.Act("destroy", "with packages")
	server.Stop()

	// What a later ctrbox wrote is refused, and nothing that it may name is swept.
	client, err := bed.Containerd()
	recoveryCheck(t, err)
	defer client.Close()
	store := client.Containerd().ContainerService()
	recoveryCheck(t, store.Delete(t.Context(), bed.Census()["records"][0]))
	later := lifetimeStore(t, bed, bytes.Replace(records[0], []byte(`"format": 1`), []byte(`"format": 99`), 1))
	testbed.Contains(t, bed.Run(nil, "sessions", "list").Stderr, "newer ctrbox", "upgrade")
	_, err = os.Stat(disk)
	recoveryCheck(t, err, store.Delete(t.Context(), later))

	recoveryCheck(t, os.WriteFile(identityFile, bytes.Replace(identity, []byte(`"format":1`), []byte(`"format":99`), 1), 0o600))
	testbed.Contains(t, bed.Run(nil, "sessions", "list").Stderr, "newer ctrbox", "upgrade")
	recoveryCheck(t, os.WriteFile(identityFile, identity, 0o600))
}
