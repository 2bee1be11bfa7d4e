//go:build e2e

package sessions

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

func checkpointArgs(action, name string) testbed.Args {
	return testbed.Args{"action": action, "name": "s", "checkpoint": name}
}

func TestCheckpointRestoresFilesAndPackages(t *testing.T) {
	bed, _ := testbed.NewWithRegistry(t)
	server := bed.Serve()
	server.Create("s", "python", testbed.WithPackages("a"), testbed.Args{"env": map[string]string{"M": "kept"}})
	server.Eval("s", "k = 1; open('f', 'w').write('one'); open('/home/sandbox/h', 'w').write('home')")
	reply := server.Do("sandbox_session", checkpointArgs("checkpoint", "good"), nil)
	testbed.Contains(t, reply.Text(), "Variables and mounted folders are not part of it")
	testbed.WantShown(t, server.Eval("s", "open('f', 'w').write('two'); open('extra', 'w').close(); k"), "1")
	server.Install("s", "b")
	bed.Must("cache", "clear")

	server = testbed.RebootSessions(t, bed, server)
	if got := server.Act("get", "s").Checkpoints; len(got) != 1 || got[0].Name != "good" {
		t.Errorf("get lists %v", got)
	}
	const look = "import a, os, importlib.util as u; " +
		"open('f').read(), open('/home/sandbox/h').read(), os.listdir(), u.find_spec('b'), os.environ['M'], 'k' in dir()"
	for range 2 {
		if got := server.Act("restore", "s", testbed.WithCheckpoint("good")).Packages; !slices.Equal(got, []string{"a"}) {
			t.Errorf("the restored session has %v", got)
		}
		testbed.WantShown(t, server.Eval("s", look), "('one', 'home', ['f'], None, 'kept', False)")
		server.Eval("s", "k = 2; os.remove('f')")
	}
	if disks := testbed.DiskFiles(bed); len(disks) != 2 {
		t.Errorf("a session and one checkpoint have the disks %v", disks)
	}
	testbed.Contains(t, server.Do("sandbox_security", testbed.Args{"action": "events", "count": 100}, nil).Text(), "SESSION_CHECKPOINT", "SESSION_RESTORE")
	server.Act("destroy", "s")
	if disks := testbed.DiskFiles(bed); len(disks) != 0 {
		t.Errorf("destroy left %v", disks)
	}
}

func TestCheckpointLimitAndNames(t *testing.T) {
	bed := testbed.New(t, "CTRBOX_LIMITS_CHECKPOINTS=2", "CTRBOX_LIMITS_WORKSPACE=8GiB")
	server := bed.Serve()
	server.Create("s", "bash")
	server.Refused("sandbox_session", checkpointArgs("checkpoint", " "), "invalid_argument", "checkpoint must be a name")
	server.Refused("sandbox_session", checkpointArgs("checkpoint", "../x"), "invalid_argument")
	server.Act("checkpoint", "s", testbed.WithCheckpoint("a"))
	server.Act("pause", "s")
	server.Act("checkpoint", "s", testbed.WithCheckpoint("żółw 1"))
	server.Act("resume", "s")
	server.Refused("sandbox_session", checkpointArgs("checkpoint", "c"), "too_large", "limits.checkpoints", `"a", "żółw 1"`)
	server.Eval("s", "echo new > f; k=1")
	server.Refused("sandbox_session", checkpointArgs("restore", "c"), "not_found", `"a", "żółw 1"`)
	testbed.WantShown(t, server.Eval("s", "echo $k"), "1")
	testbed.Contains(t, server.Do("sandbox_session", checkpointArgs("checkpoint", "a"), nil).Text(), "in place of")
	server.Act("restore", "s", testbed.WithCheckpoint("żółw 1"))
	testbed.WantShown(t, server.Eval("s", "ls"), "")
	server.Act("restore", "s", testbed.WithCheckpoint("a"))
	testbed.WantShown(t, server.Eval("s", "cat f"), "new")

	disks := testbed.DiskFiles(bed)
	if len(disks) != 3 {
		t.Errorf("a session and two checkpoints have the disks %v", disks)
	}
	for _, disk := range disks {
		var info unix.Stat_t
		if err := unix.Stat(disk, &info); err != nil || info.Blocks*512 > 16<<20 {
			t.Errorf("one of %d nearly empty disks takes %d bytes: %v", len(disks), info.Blocks*512, err)
		}
	}
}

func TestCheckpointIsOfOneInstant(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "python")
	// The ballast lies between the two counters on the disk, so a copy that let writes go on would find them apart.
	server.Eval("s", `
import os, threading
def count(first, second):
    n = 0
    while True:
        n += 1
        for fd in first, second:
            os.pwrite(fd, b"%09d" % n, 0); os.fsync(fd)
def make(name, content):
    fd = os.open(name, os.O_CREAT | os.O_WRONLY); os.write(fd, content); os.fsync(fd)
    return fd
first, _, second = make("first", b"0"), make("ballast", b"x" * (30 << 20)), make("second", b"0")
threading.Thread(target=count, args=(first, second), daemon=True).start()`)
	server.Act("fork", "s", testbed.Args{"to": "copy"})
	testbed.WantShown(t, server.Eval("copy",
		"int(open('first').read()) - int(open('second').read()) in (0, 1), open('ballast').read().count('x') >> 20"), "(True, 30)")
}

func TestForkIsIndependent(t *testing.T) {
	bed, _ := testbed.NewWithRegistry(t)
	server := bed.Serve()
	server.Create("s", "python", testbed.WithPackages("a"))
	server.Eval("s", "k = 1; open('f', 'w').write('early')")
	server.Act("checkpoint", "s", testbed.WithCheckpoint("early"))
	server.Eval("s", "open('f', 'w').write('late')")

	forking := server.Begin("sandbox_session", testbed.Args{"action": "fork", "name": "s", "to": "late"})
	testbed.WantShown(t, server.Eval("late", "import a; open('f').read(), 'k' in dir()"), "('late', False)")
	testbed.Contains(t, server.Finish(forking).Text(), "Variables and mounted folders are not part of it")
	server.Eval("late", "open('f', 'w').write('changed')")
	testbed.WantShown(t, server.Eval("s", "open('f').read(), k"), "('late', 1)")

	server.Act("fork", "s", testbed.Args{"to": "early"}, testbed.WithCheckpoint("early"))
	server.Refused("sandbox_session", testbed.Args{"action": "fork", "name": "s"}, "invalid_argument", "to is missing")
	for _, taken := range []string{"s", "late"} {
		server.Refused("sandbox_session", testbed.Args{"action": "fork", "name": "s", "to": taken}, "already_exists")
	}
	server.Act("destroy", "s")
	testbed.WantShown(t, server.Eval("early", "import a; open('f').read()"), "'early'")
}

// checkpointKillMidway kills a server once its call has begun to fill one more disk.
func checkpointKillMidway(bed *testbed.Bed, server *testbed.Server, args mcpclient.Args) {
	before := testbed.DiskFiles(bed)
	server.Begin("sandbox_session", args)
	defer server.Kill()
	for deadline := time.Now().Add(testbed.Patience); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		for _, disk := range testbed.DiskFiles(bed) {
			if info, err := os.Stat(disk); err == nil && info.Size() > 0 && !slices.Contains(before, disk) {
				return
			}
		}
	}
	bed.T.Fatal("no copy began")
}

func TestCheckpointAndRestoreSurviveAKilledServer(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	server.Create("s", "bash")
	server.Eval("s", "head -c 60M /dev/zero > ballast; echo old | tee a > b")
	server.Act("checkpoint", "s", testbed.WithCheckpoint("old"))

	checkpointKillMidway(bed, server, checkpointArgs("checkpoint", "cut"))
	// With no server left to sweep, only the freeze's own guard can let this write through.
	written := make(chan error, 1)
	go func() { written <- os.WriteFile(filepath.Join(testbed.DiskMountPoints(bed)[0], "probe"), nil, 0o600) }()
	select {
	case err := <-written:
		if err != nil {
			t.Fatal(err)
		}
	case <-time.After(testbed.Patience):
		t.Error("the disk stayed frozen")
	}

	// As if the guard had been killed too. That leaves it to the next server's sweep.
	if output, err := exec.Command("fsfreeze", "--freeze", testbed.DiskMountPoints(bed)[0]).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	server = bed.Serve()
	testbed.WantShown(t, server.Eval("s", "echo new | tee a > b"), "")
	checkpointKillMidway(bed, server, checkpointArgs("restore", "old"))
	server = bed.Serve()
	if got := strings.Fields(server.Eval("s", "cat a b; wc -c < ballast").Stdout); len(got) != 3 || got[0] != got[1] || got[2] != "62914560" {
		t.Errorf("the workspace is neither the old nor the new one: %q", got)
	}
	named := 1 + len(server.Act("get", "s").Checkpoints)
	testbed.Eventually(t, "the half-made disks are swept", func() bool { return len(testbed.DiskFiles(bed)) == named })
	server.Act("restore", "s", testbed.WithCheckpoint("old"))
	testbed.WantShown(t, server.Eval("s", "cat a"), "old")
}
