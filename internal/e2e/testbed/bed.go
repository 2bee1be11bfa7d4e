// Package testbed runs the built binary on a real containerd, for black-box tests.
//
// Each Bed has a state folder of its own, and so its own sessions, layers and audit log. Most share one
// containerd, whose images are kept between runs in CTRBOX_TEST_CACHE. A test that kills containerd takes a Private bed.
// CTRBOX_TEST_CONTAINERD names another containerd than the pinned one: a folder of binaries, or a socket.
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
	// Patience bounds every wait, so that a hang fails its own test.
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

	private bool
}

// New returns a bed with the six languages' images. Settings are variables, such as "CTRBOX_SECURITY=strict".
// Its pool keeps nothing ready unless CTRBOX_POOL_MIN and CTRBOX_POOL_DISKS say so.
func New(t testing.TB, settings ...string) *Bed {
	t.Helper()
	prepare(t)
	address, err := sharedDaemon()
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
	b.Env = slices.Concat(baseEnv(folder, address), []string{"CTRBOX_POOL_MIN=0", "CTRBOX_POOL_DISKS=0"}, settings)
	t.Cleanup(b.remove)
	return b
}

func baseEnv(stateDir, address string) []string {
	own := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "CTRBOX_") || strings.HasPrefix(variable, "LOG_LEVEL=")
	})
	own = append(own, "CTRBOX_IMAGES_BASE=bootstrap") // Tests ask no public image registry.
	own = append(own, "GORACE=atexit_sleep_ms=0")     // With -race, every command would otherwise sleep for a second.
	return append(own, "CTRBOX_CONFIG="+os.DevNull, "CTRBOX_STATE_DIR="+stateDir, "CONTAINERD_ADDRESS="+address, "CTRBOX_NAMESPACE="+Namespace)
}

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
	command := exec.Command(Binary(), args...)
	command.Env = b.Env
	return command
}

// Output is what a command did.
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

// remove runs after the bed's servers have stopped. A command sweeps what killed servers left.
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
		var sessions []struct{ ID string }
		_ = json.Unmarshal([]byte(plain.Must("sessions", "list", "--json")), &sessions)
		for _, session := range sessions {
			plain.Must("sessions", "remove", session.ID)
		}
		if _, err := os.Stat(filepath.Join(b.StateDir, "layers")); err == nil {
			plain.Must("cache", "clear")
		}
	}
	if err := errors.Join(mounts.RemoveTree(b.StateDir), group.Remove()); err != nil {
		b.T.Errorf("the bed was not removed: %v", err)
	}
}

func lastBytes(log []byte) []byte { return log[max(0, len(log)-8<<10):] }

// Eventually fails the test unless the condition comes to hold.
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
