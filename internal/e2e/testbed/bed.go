// Package testbed builds ctrbox and runs it on a real containerd, for black-box tests.
//
// A test starts with a Bed: one installation of ctrbox. Each bed has a state folder of its own, and so its own sessions,
// layers and audit log. From it a test runs commands (Run, Must), starts a Server on pipes (Serve), or starts a Daemon
// on a socket (Listen). All of these are stopped and removed when the test ends.
//
// Beds from New share one containerd, also across test packages, and its images stay between runs in CTRBOX_TEST_CACHE.
// A test that kills containerd, changes images or runs `ctrbox reset` takes a Private bed.
// CTRBOX_TEST_CONTAINERD replaces the pinned containerd with a folder of binaries or a socket.
package testbed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ctrbox/internal/sandbox/cgroup"
	"ctrbox/internal/sys/mounts"
)

const (
	// Namespace is the containerd namespace of every bed.
	Namespace = "ctrbox-test"
	// Patience is the longest that a test waits for anything, so that a hang fails that test and not the whole run.
	Patience = 3 * time.Minute
)

// Bed is one ctrbox installation.
type Bed struct {
	T        testing.TB
	StateDir string
	// Address is containerd's socket.
	Address string
	// Env holds NAME=value pairs for every process of the bed.
	Env []string
	// Program, if set, is the path of another ctrbox than this checkout's.
	Program string

	private bool
}

// New returns a bed with the six languages' images. Settings are variables, such as "CTRBOX_SECURITY=strict".
// Its pool starts no sandbox and formats no disk in advance, unless CTRBOX_POOL_MIN and CTRBOX_POOL_DISKS say so.
func New(t testing.TB, settings ...string) *Bed {
	t.Helper()
	prepare(t)
	address, err := sharedContainerd()
	if err != nil {
		t.Fatal(err)
	}
	b := newBed(t, address, settings)
	b.Address = address
	return b
}

// Private returns a bed whose ctrbox starts a containerd of its own, with copies of the named images.
func Private(t testing.TB, images []string, settings ...string) *Bed {
	t.Helper()
	prepare(t)
	b := newBed(t, "private", settings)
	b.Address, b.private = filepath.Join(b.StateDir, "run", "containerd.sock"), true
	if len(images) > 0 {
		b.CopyImages(images...)
	}
	return b
}

// CopyImages gives a Private bed the named images of the shared containerd.
func (b *Bed) CopyImages(images ...string) {
	b.T.Helper()
	archive := filepath.Join(b.T.TempDir(), "images.tar")
	New(b.T).Must(append([]string{"images", "export", "--output", archive}, images...)...)
	b.Must("images", "import", archive)
	_ = os.Remove(archive)
}

// prepare fails early, before the test has anything to clean up.
func prepare(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("this test needs root; run `make test`, or add -exec \"$PWD/hack/as-root.sh\" to `go test`")
	}
	Binary()
}

func newBed(t testing.TB, address string, settings []string) *Bed {
	t.Helper()
	folder, err := os.MkdirTemp("/var/tmp", "ctrbox-bed-")
	if err != nil {
		t.Fatal(err)
	}
	b := &Bed{T: t, StateDir: folder}
	b.Env = slices.Concat(baseEnv(folder, address), []string{"CTRBOX_POOL_MIN=0", "CTRBOX_POOL_DISKS=0", "CTRBOX_OUTBOX=" + b.Outbox()}, settings)
	t.Cleanup(b.remove)
	return b
}

func baseEnv(stateDir, address string) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "CTRBOX_") || strings.HasPrefix(variable, "LOG_LEVEL=")
	})
	env = append(env, "CTRBOX_IMAGES_BASE=bootstrap") // Tests ask no public image registry.
	env = append(env, "GORACE=atexit_sleep_ms=0")     // With -race, every command would otherwise sleep for a second.
	return append(env, "CTRBOX_CONFIG="+os.DevNull, "CTRBOX_STATE_DIR="+stateDir, "CONTAINERD_ADDRESS="+address, "CTRBOX_NAMESPACE="+Namespace)
}

// Outbox is the folder for the files that the bed hands over. It lies beside the state folder, and not in anybody's home.
func (b *Bed) Outbox() string { return b.StateDir + "-out" }

// With returns the same bed for a subtest, or with more settings.
func (b *Bed) With(t testing.TB, settings ...string) *Bed {
	other := *b
	other.T, other.Env = t, slices.Concat(b.Env, settings)
	return &other
}

// WithConfig returns the same bed with a configuration file. The bed's variables still win over it.
func (b *Bed) WithConfig(toml string) *Bed {
	b.T.Helper()
	path := filepath.Join(b.T.TempDir(), "config.toml")
	if err := os.WriteFile(path, []byte(toml), 0o600); err != nil {
		b.T.Fatal(err)
	}
	return b.With(b.T, "CTRBOX_CONFIG="+path)
}

// Command returns ctrbox with these arguments, not yet started.
func (b *Bed) Command(args ...string) *exec.Cmd {
	command := exec.Command(cmp.Or(b.Program, Binary()), args...)
	command.Env = b.Env
	return command
}

// Output is what a command printed, and how it exited.
type Output struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run runs ctrbox to its end. stdin may be nil.
func (b *Bed) Run(stdin io.Reader, args ...string) Output {
	b.T.Helper()
	return RunCommand(b.T, b.Command(args...), stdin)
}

// Must runs ctrbox, fails the test unless it succeeds, and returns its standard output.
func (b *Bed) Must(args ...string) string {
	b.T.Helper()
	output := b.Run(nil, args...)
	if output.ExitCode != 0 {
		b.T.Fatalf("ctrbox %q: %+v", args, output)
	}
	return output.Stdout
}

// ID returns the state folder's id, which labels its objects and names its cgroup. It is "" before the first use.
func (b *Bed) ID() string {
	var identity struct{ ID string }
	content, _ := os.ReadFile(filepath.Join(b.StateDir, "state.json"))
	_ = json.Unmarshal(content, &identity)
	return identity.ID
}

// Cgroup returns the parent of the bed's sandboxes' cgroups.
func (b *Bed) Cgroup() cgroup.Group { return cgroup.Group("/ctrbox/" + cmp.Or(b.ID(), "unused")) }

// remove deletes the bed, after its servers have stopped. The commands that it runs also clean up after servers that were killed.
func (b *Bed) remove() {
	address := b.Address
	if b.private {
		address = "private"
		if log, _ := os.ReadFile(filepath.Join(b.StateDir, "containerd.log")); b.T.Failed() {
			b.T.Logf("containerd's log:\n%s", lastBytes(log))
		}
	}
	plain, group := &Bed{T: b.T, Env: baseEnv(b.StateDir, address)}, b.Cgroup()
	switch {
	case b.ID() == "":
	case b.private:
		plain.Must("reset", "--yes")
	default:
		plain.removeSessions()
		// Only an expired session leaves a disk behind.
		if len(DiskFiles(b)) > 0 {
			plain.removeSessions("--expired")
		}
		if _, err := os.Stat(filepath.Join(b.StateDir, "layers")); err == nil {
			plain.Must("cache", "clear")
		}
	}
	if err := errors.Join(mounts.RemoveTree(b.StateDir), os.RemoveAll(b.Outbox()), group.Remove()); err != nil {
		b.T.Errorf("the bed was not removed: %v", err)
	}
}

func (b *Bed) removeSessions(flags ...string) {
	var sessions []struct{ ID string }
	_ = json.Unmarshal([]byte(b.Must(append([]string{"sessions", "list", "--json"}, flags...)...)), &sessions)
	for _, session := range sessions {
		b.Must("sessions", "remove", session.ID)
	}
}

func lastBytes(log []byte) []byte { return log[max(0, len(log)-8<<10):] }

// Eventually polls a condition until it is true, and fails the test if that takes too long.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience/2)
	defer cancel()
	for !holds() {
		select {
		case <-ctx.Done():
			t.Fatalf("gave up waiting until %s", what)
		case <-time.After(25 * time.Millisecond):
		}
	}
}
