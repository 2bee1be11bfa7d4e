//go:build e2e

package images

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/mount"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"ctrbox/ctr"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/mounts"
	"ctrbox/runtimes"
)

// The tests share a private containerd, and one namespace in which Debian is bootstrapped once.
var stateFolder string

const sharedNamespace = "shared"

func TestMain(m *testing.M) {
	run := func() (int, error) { return withDaemon(m) }
	if os.Getenv(childStateVariable) != "" {
		run = func() (int, error) { return 0, buildAsChild() }
	}
	code, err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func withDaemon(m *testing.M) (int, error) {
	err := os.Setenv("PATH", filepath.Dir(testbed.Binary())+":"+os.Getenv("PATH"))
	if err != nil {
		return 0, err
	}
	if stateFolder, err = os.MkdirTemp("/var/tmp", "ctrbox-images-"); err != nil {
		return 0, err
	}
	s, err := connect(stateFolder, sharedNamespace, Options{})
	if err != nil {
		return 0, errors.Join(err, mounts.RemoveTree(stateFolder))
	}
	code := m.Run()
	err = errors.Join(s.client.StopDaemon(context.Background()), s.dir.Close(), mounts.RemoveTree(stateFolder))
	cgroups, _ := filepath.Glob("/sys/fs/cgroup/*" + s.dir.CgroupParent)
	for _, cgroup := range append(cgroups, "/sys/fs/cgroup"+s.dir.CgroupParent) {
		_ = os.Remove(cgroup) // Only one of the two layouts exists.
	}
	return code, err
}

func connect(folder, namespace string, options Options) (*Store, error) {
	dir, err := state.Open(folder)
	if err != nil {
		return nil, err
	}
	client, err := ctr.Connect(context.Background(), ctr.Options{Address: ctr.Private, Namespace: namespace, StateDir: dir.Path, RunDir: dir.Run})
	if err != nil {
		return nil, err
	}
	return New(client, dir, options), nil
}

func openStore(t *testing.T, namespace string, options Options) *Store {
	t.Helper()
	s, err := connect(stateFolder, namespace, options)
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(s.client.Close(), s.dir.Close())) })
	return s
}

// sharedStore has the base and the common step, so that a test's progress shows only its own steps.
func sharedStore(t *testing.T) *Store {
	t.Helper()
	s := openStore(t, sharedNamespace, Options{Base: Bootstrap})
	ensure(t, s, recipe("plain"))
	return s
}

func emptyStore(t *testing.T, options Options) *Store {
	t.Helper()
	return openStore(t, state.RandomID(6), options)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v (cause: %v)", err, errors.Unwrap(err))
	}
}

func wantFault(t *testing.T, err error, code fault.Code, phrases ...string) {
	t.Helper()
	if !fault.Is(err, code) {
		t.Fatalf("got %v, want a fault %s", err, code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q lacks %q", err, phrase)
		}
	}
}

// recipe makes a runtime with a step for each script. A step's title is its script.
func recipe(name string, scripts ...string) *runtimes.Runtime {
	runtime := &runtimes.Runtime{Name: name, Version: []string{"echo", name + " 1.0"}}
	for _, script := range scripts {
		runtime.Recipe.Steps = append(runtime.Recipe.Steps, runtimes.Step{Title: script, Script: script})
	}
	return runtime
}

// ensure returns an image, and the titles of the steps that it took.
func ensure(t *testing.T, s *Store, runtime *runtimes.Runtime) (image Image, steps []string) {
	t.Helper()
	image, err := s.Ensure(t.Context(), runtime, func(step string) {
		title, _, _ := strings.Cut(step, " (")
		steps = append(steps, title)
	})
	check(t, err)
	return image, steps
}

// mountImage returns the folder of a read-only mount of an image.
func mountImage(t *testing.T, s *Store, image Image) string {
	t.Helper()
	ctx, release, err := s.client.Containerd().WithLease(context.Background(), leases.WithRandomID())
	check(t, err)
	view, err := s.client.Containerd().SnapshotService(ctr.Snapshotter).View(ctx, s.dir.NewName(), image.Snapshot)
	check(t, err)
	folder, err := s.dir.Scratch()
	check(t, err)
	check(t, mount.All(view, folder))
	t.Cleanup(func() { check(t, errors.Join(mounts.RemovePoint(folder), release(ctx))) })
	return folder
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return strings.TrimSpace(string(text))
}

func documentOf(t *testing.T, s *Store, image Image) (v1.Descriptor, document) {
	t.Helper()
	record, err := s.records.Get(t.Context(), image.Ref)
	check(t, err)
	doc, err := s.read(t.Context(), record.Target)
	check(t, err)
	return record.Target, doc
}

func eachEntry(t *testing.T, s *Store, layer v1.Descriptor, visit func(*tar.Header, []byte)) {
	t.Helper()
	blob, err := s.content.ReaderAt(t.Context(), layer)
	check(t, err)
	defer blob.Close()
	entries := tar.NewReader(bufio.NewReaderSize(content.NewReader(blob), 1<<20))
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		check(t, err)
		body, err := io.ReadAll(entries)
		check(t, err)
		visit(header, body)
	}
}

// gate is a listener on loopback at which steps report, and wait until it is opened.
type gate struct {
	address *net.TCPAddr
	arrived chan string
	open    func()
}

func newGate(t *testing.T) *gate {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	opened := make(chan struct{})
	g := &gate{address: listener.Addr().(*net.TCPAddr), arrived: make(chan string, 16), open: sync.OnceFunc(func() { close(opened) })}
	t.Cleanup(func() {
		g.open()
		check(t, listener.Close())
	})
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				word, _ := bufio.NewReader(conn).ReadString('\n')
				g.arrived <- strings.TrimSpace(word)
				<-opened
			}()
		}
	}()
	return g
}

// script reports a word at the gate, and then writes the file of that name.
func (g *gate) script(word string) string {
	return fmt.Sprintf(`bash -c 'exec 3<>/dev/tcp/127.0.0.1/%d; echo %s >&3; cat <&3'; echo done >/%[2]s`, g.address.Port, word)
}
