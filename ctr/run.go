package ctr

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/runc/options"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/protobuf/types/known/anypb"

	"ctrbox/internal/state"
)

// Run runs a container to its end, copies both of its output streams to output, removes it, and
// returns its exit code. Cancelling ctx kills it.
func (c *Client) Run(ctx context.Context, task Task, output io.Writer) (code int, err error) {
	if c.runDir == "" {
		return 0, errors.New("a task's output needs a folder; connect with a StateDir")
	}
	// The FIFO is among the scratch folders and has the task's name, so the sweep removes it if this server is killed.
	path := filepath.Join(c.runDir, "scratch", task.ID+".output")
	if err := state.MakeFolder(filepath.Dir(path)); err != nil {
		return 0, err
	}
	defer os.Remove(path)
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return 0, err
	}
	// With a writer of our own, the reader sees no end before the shim has opened its side.
	writer, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	reader, err := os.Open(path)
	if err != nil {
		return 0, errors.Join(err, writer.Close())
	}
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(output, reader) })
	defer func() {
		_ = writer.Close()
		_ = reader.SetReadDeadline(time.Now().Add(time.Second))
		copying.Wait()
		_ = reader.Close()
	}()

	if _, err := c.start(ctx, task, path); err != nil {
		return 0, err
	}
	// The shim holds the FIFO open now. Without its name, a server that is killed leaves nothing.
	_ = os.Remove(path)
	exit, err := c.containerd.TaskService().Wait(ctx, &tasks.WaitRequest{ContainerID: task.ID})
	removed := c.Remove(ctx, task.ID)
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	if err != nil {
		return 0, c.Explain(err, "wait for a container")
	}
	return int(exit.GetExitStatus()), removed
}

// ownerOptions gives the task's pipes to uid 0 of its user namespace.
func ownerOptions(spec *specs.Spec) (*anypb.Any, error) {
	var owner options.Options
	if spec.Linux != nil && len(spec.Linux.UIDMappings) > 0 && len(spec.Linux.GIDMappings) > 0 {
		owner.IoUid, owner.IoGid = spec.Linux.UIDMappings[0].HostID, spec.Linux.GIDMappings[0].HostID
	}
	return typeurl.MarshalAnyToProto(&owner)
}
