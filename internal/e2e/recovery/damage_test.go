//go:build e2e

package recovery

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/typeurl/v2"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/anypb"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/mounts"
	"ctrbox/oci"
)

func listedSessions(t *testing.T, bed *testbed.Bed) map[string]testbed.Session {
	t.Helper()
	var sessions []testbed.Session
	recoveryCheck(t, json.Unmarshal([]byte(bed.Must("sessions", "list", "--json")), &sessions))
	byName := map[string]testbed.Session{}
	for _, session := range sessions {
		byName[session.Name] = session
	}
	return byName
}

// newDisk returns the image that the step adds.
func newDisk(bed *testbed.Bed, step func()) string {
	before := testbed.DiskFiles(bed)
	step()
	return slices.DeleteFunc(testbed.DiskFiles(bed), func(disk string) bool { return slices.Contains(before, disk) })[0]
}

func mountPointOf(bed *testbed.Bed, disk string) string {
	return filepath.Join(bed.StateDir, "run", "disks", strings.TrimSuffix(filepath.Base(disk), ".ext4"))
}

func TestALostStateFileIsRebuilt(t *testing.T) {
	t.Parallel()
	// A neighbour in the same containerd and namespace must not be taken for this state folder.
	lifetimeSeed(testbed.New(t).Serve(), "neighbour")
	bed := testbed.New(t)
	path := filepath.Join(bed.StateDir, "state.json")
	// The range of ids is not the one that a new folder would get, so it has to come from a disk.
	whole := fmt.Sprintf(`{"format":1,"id":%q,"firstId":%d}`, state.RandomID(6), 0x7000_0000+3*oci.IDCount)
	recoveryCheck(t, os.WriteFile(path, []byte(whole), 0o600))
	server := bed.Serve()
	lifetimeSeed(server, "s")
	server.Act("checkpoint", "s", testbed.WithCheckpoint("saved"))
	server.Stop()

	for _, left := range []string{"nothing", "", whole[:20], `{}`} {
		if recoveryCheck(t, os.Remove(path)); left != "nothing" {
			recoveryCheck(t, os.WriteFile(path, []byte(left), 0o600))
		}
		away := bed.With(t, "CONTAINERD_ADDRESS="+filepath.Join(bed.StateDir, "none.sock")).Run(nil, "sessions")
		testbed.Contains(t, away.Stderr, "state.json is lost", "Nothing was deleted", "start containerd")
		other := bed.With(t, "CTRBOX_NAMESPACE=ctrbox-test-empty").Run(nil, "sessions")
		testbed.Contains(t, other.Stderr, "another containerd or namespace", "settings")

		listed := listedSessions(t, bed)
		if rebuilt, err := os.ReadFile(path); string(rebuilt) != whole || len(listed) != 1 || len(testbed.DiskFiles(bed)) != 2 {
			t.Fatalf("from %q came %s (%v), with the sessions %v", left, rebuilt, err, listed)
		}
	}
	server = bed.Serve()
	lifetimeHasEverything(server, "s")
	server.Act("restore", "s", testbed.WithCheckpoint("saved"))
}

func TestSessionsComeBackFromTheirDisksWhenContainerdLosesEverything(t *testing.T) {
	t.Parallel()
	bed := testbed.Private(t, []string{"python", "bash"}, "CTRBOX_POOL_DISKS=0")
	server := bed.Serve()
	lifetimeSeed(server, "s")
	checkpoint := newDisk(bed, func() { server.Act("checkpoint", "s", testbed.WithCheckpoint("saved")) })
	// The first release wrote no label on its disks.
	unlabelled := newDisk(bed, func() { lifetimeSeed(server, "old") })
	recoveryCheck(t, os.Remove(filepath.Join(mountPointOf(bed, unlabelled), "session.json")))
	server.Create("empty", "python")
	server.Kill()
	bed.Reboot()
	recoveryCheck(t, os.RemoveAll(filepath.Join(bed.StateDir, "containerd")), os.Remove(filepath.Join(bed.StateDir, "state.json")))

	listed := listedSessions(t, bed)
	if len(listed) != 3 || len(testbed.DiskFiles(bed)) != 3 || listed["s"].Language != "python" || listed["s"].ExpiresAt.Year() < time.Now().Year()+50 {
		t.Fatalf("the sessions are %+v, and the disks %v", listed, testbed.DiskFiles(bed))
	}
	bed.CopyImages("python", "bash")
	server = bed.Serve()
	lifetimeHasItsFiles(server, "s")
	server.Stop()
	for _, disk := range []string{checkpoint, unlabelled} {
		name, target := "rescued-"+filepath.Base(mountPointOf(bed, disk)), filepath.Join(t.TempDir(), "f")
		bed.Must("cp", name+":f", target)
		if content, err := os.ReadFile(target); string(content) != "kept" {
			t.Errorf("%s gave %q: %v", name, content, err)
		}
		bed.Must("sessions", "remove", name)
	}
	bed.Must("sessions", "remove", "s")
	bed.Settles(nil)
}

func damageRecord(t *testing.T, bed *testbed.Bed, session testbed.Session) {
	client, err := bed.Containerd()
	recoveryCheck(t, err)
	defer client.Close()
	key, _, _ := strings.Cut(session.ID, "-")
	_, err = client.Containerd().ContainerService().Update(t.Context(), containers.Container{
		ID:         "session-" + bed.ID() + "-" + key,
		Extensions: map[string]typeurl.Any{"ctrbox.session": &anypb.Any{TypeUrl: "ctrbox.session", Value: []byte(`{"format":1,"id":"`)}},
	}, "extensions")
	recoveryCheck(t, err)
}

func TestADamagedRecordCostsOnlyItself(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t, "CTRBOX_LIMITS_RECOVER_FOR=0s")
	server := bed.Serve()
	lifetimeSeed(server, "bystander")
	damaged := []testbed.Session{lifetimeSeed(server, "rebuilt"), server.Create("empty", "bash")}
	for _, name := range []string{"by name", "by id"} {
		disk := newDisk(bed, func() { damaged = append(damaged, server.Create(name, "bash")) })
		recoveryCheck(t, os.Remove(filepath.Join(mountPointOf(bed, disk), "session.json")))
	}
	server.Create("expiring", "bash", testbed.Args{"ttl": 1})
	server.Stop()
	for _, session := range damaged {
		damageRecord(t, bed, session)
	}

	// The two empty disks without a label are swept, so nothing is left to rebuild their records from.
	testbed.Eventually(t, "a session has expired", func() bool {
		bed.Must("sessions")
		return len(testbed.DiskFiles(bed)) == 3
	})
	server = bed.Serve()
	server.Do("sandbox_inspect", nil, nil)
	lifetimeHasEverything(server, "bystander")
	lifetimeHasItsFiles(server, "rebuilt")
	server.Refused("sandbox_execute", testbed.Args{"session": "by name", "code": "true"}, "unavailable", "is damaged", "destroy it")
	server.Act("destroy", "by name")
	left := listedSessions(t, bed)["(damaged)"]
	if left.State != "damaged" {
		t.Fatalf("the damaged session is listed as %+v", left)
	}
	for _, name := range []string{left.ID, "bystander", "rebuilt", "empty"} {
		server.Act("destroy", name)
	}
	server.Stop()
	bed.Must("sessions")
	bed.Settles(nil)
}

func TestADamagedDiskImageIsNamedAndRestoreMendsIt(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	server := bed.Serve()
	present := newDisk(bed, func() { lifetimeSeed(server, "s") })
	gone := newDisk(bed, func() { lifetimeSeed(server, "gone") })
	server.Act("checkpoint", "s", testbed.WithCheckpoint("good"))
	bad := newDisk(bed, func() { server.Act("checkpoint", "s", testbed.WithCheckpoint("bad")) })
	wipeSuperblock := func(disk string) {
		file, err := os.OpenFile(disk, os.O_WRONLY, 0)
		recoveryCheck(t, err)
		// The lock is free once the last mount has gone, which would write the superblock again.
		recoveryCheck(t, unix.Flock(int(file.Fd()), unix.LOCK_EX))
		_, err = file.Write(make([]byte, 4096))
		recoveryCheck(t, err, file.Close())
	}
	wipeSuperblock(bad)
	server.Refused("sandbox_session", testbed.Args{"action": "restore", "name": "s", "checkpoint": "bad"}, "unavailable", `checkpoint "bad"`, "damaged", `"good"`)
	lifetimeHasEverything(server, "s")

	server = testbed.RebootSessions(t, bed, server)
	for _, disk := range []string{present, gone} {
		recoveryCheck(t, os.Remove(mountPointOf(bed, disk)))
	}
	for _, name := range state.Names(filepath.Join(bed.StateDir, "run", "sandboxes")) {
		recoveryCheck(t, mounts.RemovePoint(filepath.Join(bed.StateDir, "run", "sandboxes", name)))
	}
	wipeSuperblock(present)
	recoveryCheck(t, os.Remove(gone))
	server.Refused("sandbox_execute", testbed.Args{"session": "s", "code": "1"}, "unavailable", present+" is damaged", "restore", `"good"`)
	server.Refused("sandbox_execute", testbed.Args{"session": "gone", "code": "1"}, "unavailable", gone+" is missing", "destroy it")
	server.Act("destroy", "gone")
	server.Act("restore", "s", testbed.WithCheckpoint("good"))
	if got := testbed.ReadText(server, "s", "f"); got != "kept" {
		t.Errorf("the file holds %q", got)
	}
}
