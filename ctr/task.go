package ctr

import (
	"context"
	"errors"
	"maps"
	"syscall"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	tasktypes "github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"

	"ctrbox/internal/async/retry"
)

const (
	runtimeName = "io.containerd.runc.v2"
	// removeTimeout bounds a whole removal, which goes on after its caller has given up.
	removeTimeout = 20 * time.Second
)

// Task is a container to start.
type Task struct {
	ID     string
	Spec   *specs.Spec
	Rootfs []mount.Mount
	Labels map[string]string
	// Snapshot, if set, is kept from garbage collection as long as the container exists.
	Snapshot string
}

// Status is the state of a container's task.
type Status int

// A task that does not exist is Stopped too.
const (
	Stopped Status = iota
	Running
	Paused
)

// Start creates and starts a container with no standard streams, and returns the host's pid of its
// first process. If it fails, nothing is left.
func (c *Client) Start(ctx context.Context, task Task) (int, error) {
	return c.start(ctx, task, "")
}

func (c *Client) start(ctx context.Context, task Task, output string) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	// A create that is cancelled halfway can leave a shim that containerd no longer knows.
	pid, err := c.create(context.WithoutCancel(ctx), task, output)
	if err != nil && !errors.Is(err, errIDTaken) {
		err = errors.Join(err, c.Remove(ctx, task.ID))
	}
	return pid, c.Explain(err, "start a container")
}

var errIDTaken = errors.New("a container has this id already")

func (c *Client) create(ctx context.Context, task Task, output string) (int, error) {
	spec, err := typeurl.MarshalAny(task.Spec)
	if err != nil {
		return 0, err
	}
	labels := map[string]string{}
	maps.Copy(labels, task.Labels)
	if task.Snapshot != "" {
		labels["containerd.io/gc.ref.snapshot."+Snapshotter] = task.Snapshot
	}
	_, err = c.containerd.ContainerService().Create(ctx, containers.Container{
		ID: task.ID, Labels: labels, Spec: spec, Runtime: containers.RuntimeInfo{Name: runtimeName},
	})
	if errdefs.IsAlreadyExists(err) {
		return 0, errIDTaken
	}
	if err != nil {
		return 0, err
	}
	request := &tasks.CreateTaskRequest{ContainerID: task.ID, Rootfs: mount.ToProto(task.Rootfs), Stdout: output, Stderr: output}
	if request.Options, err = ownerOptions(task.Spec); err != nil {
		return 0, err
	}
	if _, err := c.containerd.TaskService().Create(ctx, request); err != nil {
		return 0, err
	}
	started, err := c.containerd.TaskService().Start(ctx, &tasks.StartRequest{ContainerID: task.ID})
	return int(started.GetPid()), err
}

// Remove kills a container's processes, paused or not, and deletes its task and its record.
// If that fails, the client goes on trying until it is closed.
func (c *Client) Remove(ctx context.Context, id string) error {
	err := c.remove(ctx, id)
	if err != nil {
		c.unfinished.Add("container "+id, func() error { return c.remove(ctx, id) })
	}
	return err
}

func (c *Client) remove(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
	defer cancel()
	if err := c.removeTask(ctx, id); err != nil {
		return c.Explain(err, "stop a container")
	}
	if err := c.containerd.ContainerService().Delete(ctx, id); err != nil && !errdefs.IsNotFound(err) {
		return c.Explain(err, "delete a container")
	}
	return nil
}

// removeTask repeats its steps, since a task that is starting, exiting or losing its shim refuses them for a moment.
func (c *Client) removeTask(ctx context.Context, id string) error {
	service := c.containerd.TaskService()
	for attempt := 0; ; attempt++ {
		_, err := service.Kill(ctx, &tasks.KillRequest{ContainerID: id, Signal: uint32(syscall.SIGKILL)})
		if attempt > 0 {
			// Under cgroup v1, a frozen process may not die until it is thawed.
			_ = c.Resume(ctx, id)
		}
		if err == nil {
			waiting, cancel := context.WithTimeout(ctx, time.Duration(attempt+1)*250*time.Millisecond)
			_, _ = service.Wait(waiting, &tasks.WaitRequest{ContainerID: id})
			cancel()
		}
		_, err = service.Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: id})
		if err = errgrpc.ToNative(err); errdefs.IsNotFound(err) {
			c.removeLeftovers(ctx, id)
			return nil
		}
		if err == nil {
			return nil
		}
		if errdefs.IsUnavailable(err) && attempt > 2 {
			return err
		}
		if !retry.Sleep(ctx, time.Duration(attempt)*20*time.Millisecond) {
			return errors.Join(err, ctx.Err())
		}
	}
}

// Pause freezes a container's processes. It can be repeated.
func (c *Client) Pause(ctx context.Context, id string) error {
	_, err := c.containerd.TaskService().Pause(ctx, &tasks.PauseTaskRequest{ContainerID: id})
	return c.unlessAlready(ctx, id, Paused, c.Explain(err, "pause a container"))
}

// Resume thaws a container's processes. It can be repeated.
func (c *Client) Resume(ctx context.Context, id string) error {
	_, err := c.containerd.TaskService().Resume(ctx, &tasks.ResumeTaskRequest{ContainerID: id})
	return c.unlessAlready(ctx, id, Running, c.Explain(err, "resume a container"))
}

func (c *Client) unlessAlready(ctx context.Context, id string, wanted Status, err error) error {
	if err == nil {
		return nil
	}
	if status, _, unknown := c.Status(ctx, id); unknown == nil && status == wanted {
		return nil
	}
	return err
}

// Status returns the state of a container's task, and the host's pid of its first process.
func (c *Client) Status(ctx context.Context, id string) (Status, int, error) {
	reply, err := c.containerd.TaskService().Get(ctx, &tasks.GetRequest{ContainerID: id})
	if errdefs.IsNotFound(errgrpc.ToNative(err)) {
		return Stopped, 0, nil
	}
	if err != nil {
		return Stopped, 0, c.Explain(err, "look up a container")
	}
	pid := int(reply.GetProcess().GetPid())
	switch reply.GetProcess().GetStatus() {
	case tasktypes.Status_RUNNING:
		return Running, pid, nil
	case tasktypes.Status_PAUSED, tasktypes.Status_PAUSING:
		return Paused, pid, nil
	default:
		return Stopped, 0, nil
	}
}
