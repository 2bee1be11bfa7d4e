//go:build e2e

package access

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"ctrbox/internal/e2e/testbed"
)

const mountsUID, mountsGID = 4321, 4322

func mountsCheck(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// mountsFolder returns a private folder of an ordinary user, with the private files "secret" and "sub/inner".
func mountsFolder(t *testing.T) string {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "my data")
	mountsCheck(t, os.MkdirAll(folder+"/sub", 0o700), os.WriteFile(folder+"/secret", []byte("mine"), 0o600),
		os.WriteFile(folder+"/sub/inner", []byte("below"), 0o600))
	for _, name := range []string{"", "/sub", "/secret", "/sub/inner"} {
		mountsCheck(t, os.Chown(folder+name, mountsUID, mountsGID))
	}
	return folder
}

func mountsOffer(folder string, writable bool) string {
	return fmt.Sprintf("[[mounts]]\npath = %q\nwritable = %v\n", folder, writable)
}

func mountsOf(source, target string, writable bool) testbed.Args {
	return testbed.Args{"mounts": []testbed.Args{{"source": source, "target": target, "writable": writable}}}
}

func mountsCreate(source, target string, writable bool) testbed.Args {
	args := mountsOf(source, target, writable)
	args["action"], args["name"], args["language"] = "create", "refused", "bash"
	return args
}

func mountsWantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), not %q", path, got, err, want)
	}
}

func TestMountsAndNetworkAreOffByDefault(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	server.Refused("sandbox_session", mountsCreate(t.TempDir(), "", false), "blocked", "[[mounts]]")
	server.Refused("sandbox_session", testbed.Args{"action": "create", "name": "s", "language": "bash", "network": "example.org"}, "blocked", "network.hosts")
	testbed.Contains(t, server.Do("sandbox_inspect", testbed.Args{"target": "environment"}, nil).Text(), `"mounts":[]`, `"network":[]`)
	testbed.Contains(t, server.Do("sandbox_security", testbed.Args{"action": "violations"}, nil).Text(), "[[mounts]]", "network.hosts")
	if output := bed.Run(nil, "run", "-l", "bash", "-c", "ls", "--mount", "."); output.ExitCode != 125 || !strings.Contains(output.Stderr, "[[mounts]]") {
		t.Errorf("run --mount gave %+v", output)
	}
}

func TestMountsReadOnly(t *testing.T) {
	folder, roots := mountsFolder(t), t.TempDir()
	mountsCheck(t, os.WriteFile(roots+"/f", []byte("root's"), 0o600))
	server := testbed.New(t).WithConfig(mountsOffer(folder, false) + mountsOffer(roots, true)).Serve()
	testbed.Contains(t, server.Do("sandbox_inspect", testbed.Args{"target": "environment"}, nil).Text(), fmt.Sprintf(`{"source":%q,"writable":false}`, folder))
	created := server.Create("s", "bash", testbed.Args{"mounts": []any{folder, testbed.Args{"source": roots, "target": "/workspace/a/b"}}})
	if got := created.Mounts; len(got) != 2 || got[0].Source != folder || got[0].Target != "/workspace/my data" || got[1].Target != "/workspace/a/b" {
		t.Errorf("the session lists %+v", got)
	}
	testbed.WantShown(t, server.Eval("s", `cat "my data"/{secret,sub/inner} a/b/f; touch a/mine`), "minebelowroot's")
	ran := server.Eval("s", `cd "my data"; echo x > secret; touch new; rm secret; chmod 777 secret; mkdir d; touch ../a/b/new`)
	if strings.Count(ran.Stderr, "Read-only file system") != 6 {
		t.Errorf("writes gave %s", ran.Text())
	}
	server.Refused("sandbox_file_ops", testbed.Args{"session": "s", "operation": "write", "path": "my data/secret", "content": "x"}, "blocked", "read-only")
	mountsWantFile(t, folder+"/secret", "mine")

	server.Refused("sandbox_session", mountsCreate(folder, "", true), "blocked", "writable = true")
	server.Refused("sandbox_session", mountsCreate(roots, "", true), "blocked", "belongs to root", "chown")
}

func TestMountsWriteAsTheUserAndNeverSetID(t *testing.T) {
	folder := mountsFolder(t)
	mountsCheck(t, os.Chown(folder+"/sub/inner", mountsUID, mountsGID+1))
	server := testbed.New(t).WithConfig(mountsOffer(folder, true)).Serve()
	server.Create("s", "python", mountsOf(folder, "d", true))
	testbed.WantShown(t, server.Eval("s", `
import ctypes, os, stat, struct
os.chdir("d")
open("out", "w").write("result"); open("sub/inner", "a").write("!"); os.chmod("out", 0o750); os.mkdir("dir", 0o7755)
fd, allowed = os.open("out", os.O_RDONLY, 0o6755), []
for mode in 0o4755, 0o2755:
    for i, attempt in enumerate([
        lambda: os.chmod("out", mode), lambda: os.fchmod(fd, mode), lambda: os.chmod("out", mode, dir_fd=os.open(".", 0)),
        lambda: os.open("new", os.O_CREAT, mode), lambda: os.open(".", os.O_TMPFILE | os.O_WRONLY, mode), lambda: os.mknod("node", stat.S_IFREG | mode),
    ]):
        try: attempt(); allowed.append(i)
        except PermissionError: pass
libc = ctypes.CDLL(None)
openat2, fchmodat2 = libc.syscall(437, -100, b"new2", struct.pack("3Q", os.O_CREAT, 0o4755, 0), 24), libc.syscall(452, -100, b"out", 0o4755, 0)
allowed, openat2, fchmodat2, libc.creat(b"new3", 0o4755)`), "([], -1, -1, -1)")
	server.Do("sandbox_file_ops", testbed.Args{"session": "s", "operation": "write", "path": "d/more/by-tool", "content": "x"}, nil)
	testbed.WantShown(t, server.Eval("s", "cp -a /workspace/d/out /workspace/d/copy && tar -C /workspace/d -cf - more | tar -C /workspace/d/dir -xf -",
		testbed.Args{"language": "bash"}), "")

	mountsWantFile(t, folder+"/out", "result")
	mountsWantFile(t, folder+"/sub/inner", "below!")
	mountsCheck(t, filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		if owner := info.Sys().(*syscall.Stat_t); owner.Uid != mountsUID || owner.Gid < mountsGID || owner.Gid > mountsGID+1 || owner.Mode&0o6000 != 0 {
			t.Errorf("%s has the mode %o, and belongs to %d:%d", path, owner.Mode, owner.Uid, owner.Gid)
		}
		return err
	}))
}

func TestMountsStayWithinTheOffer(t *testing.T) {
	folder, other := mountsFolder(t), mountsFolder(t)
	mountsCheck(t, os.Symlink(other, folder+"/absolute"), os.Symlink("..", folder+"/up"), os.Symlink("sub", folder+"/inside"),
		os.Symlink(other, folder+"/users"), os.Lchown(folder+"/users", mountsUID, mountsGID), os.Mkdir(folder+"2", 0o755))
	bed := testbed.New(t)
	server := bed.WithConfig(mountsOffer(folder, false) + mountsOffer(folder+"/users", false) + mountsOffer(bed.StateDir, false)).Serve()
	for source, code := range map[string]string{
		other: "blocked", folder + "/..": "blocked", folder + "2": "blocked", folder + "/absolute": "blocked",
		folder + "/up": "blocked", folder + "/users": "blocked",
		bed.StateDir + "/run": "blocked", folder + "/missing": "not_found", folder + "/secret": "invalid_argument", "sub": "invalid_argument",
	} {
		server.Refused("sandbox_session", mountsCreate(source, "", false), code)
	}
	server.Refused("sandbox_session", mountsCreate(folder, "../tmp", false), "invalid_argument", "/workspace")
	if disks := testbed.DiskFiles(bed); len(disks) != 0 {
		t.Errorf("refused sessions left %v", disks)
	}
	server.Create("s", "bash", mountsOf(folder+"/inside", "", false))
	testbed.WantShown(t, server.Eval("s", "ls inside inside/.."), "inside:\ninner\n\ninside/..:\ninside")
}

func TestMountsComeBackAndAreCheckedAgain(t *testing.T) {
	folder, elsewhere, plain := mountsFolder(t), t.TempDir(), testbed.New(t)
	bed := plain.WithConfig(mountsOffer(folder, true))
	server := bed.Serve()
	server.Create("s", "bash", mountsOf(folder, "a/d", true))
	testbed.WantShown(t, server.Eval("s", fmt.Sprintf("mv a b && ln -s %q a", elsewhere)), "")
	server = testbed.RebootSessions(t, bed, server)
	testbed.WantShown(t, server.Eval("s", "k=1; cat a/d/secret; echo; ls -d a.moved-* | wc -l"), "mine\n1")
	if made, _ := os.ReadDir(elsewhere); len(made) > 0 {
		t.Errorf("the target followed a symlink, and made %v", made)
	}

	if output := plain.Run(nil, "run", "-s", "s", "-c", "ls a/d"); output.ExitCode != 125 || !strings.Contains(output.Stderr, "[[mounts]]") {
		t.Errorf("a command without the offer gave %+v", output)
	}
	testbed.WantShown(t, server.Eval("s", "echo $k"), "1")
	server.Stop()

	server = plain.Serve()
	ran := server.Eval("s", "k=2; ls a/d")
	testbed.WantShown(t, ran, "")
	testbed.Contains(t, strings.Join(ran.Notes, " "), "not mounted at /workspace/a/d", "[[mounts]]")
	if absent := server.Act("get", "s").Mounts[0].Absent; absent == "" || !ran.StateLost {
		t.Errorf("absent is %q after %s", absent, ran.Text())
	}
	server.Stop()
	testbed.WantShown(t, bed.Serve().Eval("s", "echo $k; cat a/d/secret"), "2\nmine")
}

func TestMountsAreNeverDeletedThrough(t *testing.T) {
	folder := mountsFolder(t)
	bed := testbed.Private(t, []string{"bash"}).WithConfig(mountsOffer(folder, true))
	server := bed.Serve()
	server.Create("s", "bash", mountsOf(folder, "a/d", true))
	for _, path := range []string{"a", "a/d"} {
		server.Refused("sandbox_file_ops", testbed.Args{"session": "s", "operation": "delete", "path": path, "recursive": true},
			"invalid_argument", "mounted from the host")
	}
	server.Act("checkpoint", "s", testbed.WithCheckpoint("c"))
	server.Eval("s", "echo -n later > a/d/later")
	server.Act("reset", "s")
	server.Act("restore", "s", testbed.WithCheckpoint("c"))
	testbed.WantShown(t, server.Eval("s", "cat a/d/later"), "later")
	server.Act("fork", "s", testbed.Args{"to": "bare"})
	testbed.WantShown(t, server.Eval("bare", "ls a/d"), "")
	server.Act("fork", "s", testbed.Args{"to": "brief", "ttl": 1}, mountsOf(folder, "a/d", true))
	server.Act("fork", "s", testbed.Args{"to": "left"}, mountsOf(folder, "a/d", true))
	server.Act("destroy", "s")
	testbed.Eventually(t, "a session has expired", func() bool {
		return server.Try("sandbox_session", testbed.Args{"action": "get", "name": "brief"}).IsError
	})
	server.Create("brief", "bash")
	server.Kill()

	if got := bed.Must("run", "-l", "bash", "-c", "cat d/secret; echo -n shot > d/shot", "--mount", folder+":d:rw"); got != "mine" {
		t.Errorf("the one-shot printed %q", got)
	}
	if output := bed.Run(nil, "run", "-l", "bash", "-c", "touch sub/x", "--mount", folder+"/sub"); !strings.Contains(output.Stderr, "Read-only") {
		t.Errorf("a one-shot's read-only mount gave %+v", output)
	}
	bed.Must("reset", "--yes")
	for name, want := range map[string]string{"secret": "mine", "sub/inner": "below", "later": "later", "shot": "shot"} {
		mountsWantFile(t, filepath.Join(folder, name), want)
	}
}

// ramfs stands for the filesystems that have no id-mapped mounts.
func TestMountsFallBackOnAPlainBind(t *testing.T) {
	folder := t.TempDir()
	mountsCheck(t, unix.Mount("test", folder, "ramfs", 0, "mode=0700"))
	t.Cleanup(func() { _ = unix.Unmount(folder, unix.MNT_DETACH) })
	mountsCheck(t, os.WriteFile(folder+"/f", []byte("open"), 0o600), os.Chmod(folder+"/f", 0o644))
	server := testbed.New(t).WithConfig(mountsOffer(folder, true)).Serve()
	server.Refused("sandbox_session", mountsCreate(folder, "d", false), "unavailable", "no id-mapped mounts", "chmod")
	mountsCheck(t, os.Chmod(folder, 0o755))
	server.Refused("sandbox_session", mountsCreate(folder, "d", true), "unavailable", "o+rwX")
	server.Create("s", "bash", mountsOf(folder, "d", false))
	testbed.WantShown(t, server.Eval("s", "cat d/f"), "open")
}

func TestMountsAreLetGoBeforeAOneShotsReply(t *testing.T) {
	folder := testbed.PublicFolder(t)
	mountsCheck(t, os.Chown(folder, mountsUID, mountsUID))
	user := testbed.New(t).WithConfig(mountsOffer(folder, true)).Listen().User(mountsUID)
	user.Must("run", "-l", "python", "--mount", folder+":d:rw", "-c",
		"import fcntl, os\nfd = os.open('d/lock', os.O_CREAT)\nfcntl.flock(fd, fcntl.LOCK_EX)\n"+
			"os.posix_spawnp('sleep', ['sleep', '60'], {}, file_actions=[(os.POSIX_SPAWN_DUP2, fd, 9)])")
	lock, err := os.Open(folder + "/lock")
	mountsCheck(t, err)
	defer lock.Close()
	mountsCheck(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB))
}

func TestMountsBehindTheDaemon(t *testing.T) {
	shared, kept := testbed.PublicFolder(t), mountsFolder(t)
	adas := filepath.Join(shared, "ada")
	mountsCheck(t, os.Mkdir(adas, 0o700), os.Chown(adas, mountsUID, mountsUID))
	bed := testbed.New(t).WithConfig(mountsOffer(shared, true) + mountsOffer(kept, false) + `owners = ["token:ci"]`)
	ci, other := testbed.AddToken(bed, "ci"), testbed.AddToken(bed, "other")
	daemon := bed.Listen("--listen", "http://127.0.0.1:0")

	daemon.User(mountsUID).Must("run", "-l", "bash", "-c", "echo -n hers > ada/f", "--mount", adas+":rw")
	mountsWantFile(t, adas+"/f", "hers")
	if info, err := os.Stat(adas + "/f"); err != nil || info.Sys().(*syscall.Stat_t).Uid != mountsUID {
		t.Errorf("the file is not the caller's: %v", err)
	}
	bob := daemon.User(mountsUID + 100).Serve()
	bob.Refused("sandbox_session", mountsCreate(adas, "", false), "blocked", "your own user")
	bob.Create("s", "bash", mountsOf(shared, "all", false))
	testbed.Contains(t, bob.Eval("s", "cat all/ada/f").Stderr, "Permission denied")

	daemon.OverHTTP(http.DefaultClient, other).Refused("sandbox_session", mountsCreate(kept, "", false), "blocked", "not among the folders on offer")
	holder := daemon.OverHTTP(http.DefaultClient, ci)
	holder.Create("s", "bash", mountsOf(kept, "d", false))
	testbed.WantShown(t, holder.Eval("s", "cat d/secret"), "mine")
}
