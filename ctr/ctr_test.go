//go:build e2e

package ctr_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/opencontainers/runtime-spec/specs-go"

	"ctrbox/ctr"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/state"
)

// connect returns a client of a new private daemon.
func connect(t *testing.T) (*testbed.Bed, *ctr.Client) {
	bed := testbed.Private(t, nil)
	bed.Must("sessions", "list")
	client, err := ctr.Connect(t.Context(), ctr.Options{Address: bed.Address, Namespace: testbed.Namespace, RunDir: filepath.Dir(bed.Address)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return bed, client
}

// hostTask runs one of the host's programs, in a root that shows nothing but the host's /usr, read-only.
func hostTask(t *testing.T, bed *testbed.Bed, args ...string) ctr.Task {
	id, root := state.RandomID(8), t.TempDir()
	for _, name := range []string{"bin", "lib", "lib64"} {
		if err := os.Symlink("usr/"+name, filepath.Join(root, name)); err != nil {
			t.Fatal(err)
		}
	}
	return ctr.Task{
		ID: id, Labels: map[string]string{state.LabelState: bed.ID()},
		Rootfs: []mount.Mount{{Type: "bind", Source: root, Options: []string{"bind"}}},
		Spec: &specs.Spec{
			Version: "1.0.2", Root: &specs.Root{Path: "rootfs"},
			Process: &specs.Process{Args: args, Cwd: "/", Env: []string{"PATH=/bin"}, NoNewPrivileges: true},
			Mounts: []specs.Mount{
				{Destination: "/proc", Type: "proc", Source: "proc"}, {Destination: "/dev", Type: "tmpfs", Source: "tmpfs"},
				{Destination: "/usr", Type: "bind", Source: "/usr", Options: []string{"bind", "ro"}},
			},
			Linux: &specs.Linux{
				CgroupsPath: string(bed.Cgroup()) + "/" + id,
				Namespaces:  []specs.LinuxNamespace{{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, {Type: specs.NetworkNamespace}},
			},
		},
	}
}

func TestRunReturnsOutputAndExitCode(t *testing.T) {
	bed, client := connect(t)
	var output strings.Builder
	code, err := client.Run(t.Context(), hostTask(t, bed, "sh", "-c", "echo out; echo err >&2; exit 3"), &output)
	if err != nil || code != 3 || len(output.String()) != len("out\nerr\n") {
		t.Errorf("got %d, %q, %v", code, output.String(), err)
	}
	bed.Settles(nil)
}

func TestAStartThatFailsLeavesNothing(t *testing.T) {
	bed, client := connect(t)
	for name, spoil := range map[string]func(*ctr.Task){
		"at the record":   func(task *ctr.Task) { task.Labels["long"] = strings.Repeat("x", 5000) },
		"at the root":     func(task *ctr.Task) { task.Rootfs[0].Source += "/missing" },
		"at runc's check": func(task *ctr.Task) { task.Spec.Process.Cwd = "relative" },
		"at a mount":      func(task *ctr.Task) { task.Spec.Mounts[2].Source = "/usr/missing" },
		"at the program":  func(task *ctr.Task) { task.Spec.Process.Args = []string{"missing"} },
	} {
		t.Run(name, func(t *testing.T) {
			task := hostTask(t, bed, "sleep", "600")
			spoil(&task)
			_, err := client.Start(t.Context(), task)
			if !fault.Is(err, fault.Unavailable) || strings.Contains(err.Error(), "rpc") || errors.Unwrap(err) == nil {
				t.Errorf("want a fault in our words that keeps its cause, got %v", err)
			}
			bed.With(t).Settles(nil)
		})
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := client.Start(cancelled, hostTask(t, bed, "sleep", "600")); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled start gives %v", err)
	}
	bed.Settles(nil)
}

func TestRemoveWorksAtAnyStage(t *testing.T) {
	bed, client := connect(t)
	ctx := t.Context()
	for name, reach := range map[string]func(id string) error{
		"running": func(string) error { return nil },
		"paused":  func(id string) error { return errors.Join(client.Pause(ctx, id), client.Pause(ctx, id)) },
		"exited": func(id string) error {
			bed.End(syscall.SIGKILL, bed.Processes(id)...)
			return nil
		},
		"without its shim": func(id string) error {
			bed.End(syscall.SIGKILL, bed.Shims()[id])
			return nil
		},
		"without its record": func(id string) error { return client.Containerd().ContainerService().Delete(ctx, id) },
	} {
		t.Run(name, func(t *testing.T) {
			task := hostTask(t, bed, "sleep", "600")
			pid, err := client.Start(ctx, task)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := client.Start(ctx, task); err == nil {
				t.Error("a second start of one id succeeded")
			}
			if status, its, err := client.Status(ctx, task.ID); status != ctr.Running || its != pid {
				t.Errorf("after a second start, the task has the status %v and the pid %d, not %d (%v)", status, its, pid, err)
			}
			if err := errors.Join(reach(task.ID), client.Remove(ctx, task.ID), client.Remove(ctx, task.ID)); err != nil {
				t.Error(err)
			}
			bed.With(t).Settles(nil)
		})
	}
}

func TestARemovalIsFinishedOnceTheDaemonIsBack(t *testing.T) {
	bed, client := connect(t)
	ctx, task := t.Context(), hostTask(t, bed, "sleep", "600")
	_, err := client.Start(ctx, task)
	service := client.Containerd().LeasesService()
	lease, refused := service.Create(ctx, leases.WithRandomID(), leases.WithLabels(map[string]string{state.LabelState: bed.ID(), state.LabelServer: "other"}))
	if err := errors.Join(err, refused); err != nil {
		t.Fatal(err)
	}
	bed.End(syscall.SIGKILL, bed.ContainerdPID())
	// This is what a daemon leaves that is killed while it deletes a task's folder.
	if err := os.Mkdir(filepath.Join(bed.StateDir, "run/containerd/io.containerd.runtime.v2.task", testbed.Namespace, ".hidden"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := client.Remove(ctx, task.ID); !fault.Is(err, fault.Unavailable) || service.Delete(ctx, lease) == nil {
		t.Errorf("with no daemon, a removal gives %v", err)
	}
	// Unlike a server, a client sweeps nothing.
	t.Setenv("PATH", filepath.Dir(testbed.Binary())+":"+os.Getenv("PATH"))
	starter, err := ctr.Connect(ctx, ctr.Options{Address: ctr.Private, StateDir: bed.StateDir, RunDir: filepath.Dir(bed.Address)})
	if err != nil {
		t.Fatal(err)
	}
	defer starter.Close()
	bed.Settles(nil)
}
