// Package sandbox is one running sandbox as the server sees it: a container, a folder on the host, and an agent that is not trusted.
//
// A Factory starts a sandbox, or adopts one that any server has started. Whoever starts one must Close it, or give it to a session with Keep.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ctrbox/ctr"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/linger"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox/cgroup"
	"ctrbox/internal/sandbox/seccomp"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/host"
	"ctrbox/internal/sys/sockets"
	"ctrbox/oci"
)

const (
	// Kind labels the containers of sandboxes.
	Kind = "sandbox"

	helloTimeout = 10 * time.Second
	// bootTimeout is longer than the agent's own wait for its interpreter, whose report says more.
	bootTimeout = 50 * time.Second
)

// Observer hears what happens to sandboxes.
type Observer interface {
	SandboxStarted(id, language string, took time.Duration)
	SandboxRemoved(id string)
	SyscallDenied(seccomp.Violation)
}

// Containers is the part of ctr.Client that sandboxes use.
type Containers interface {
	Start(context.Context, ctr.Task) (pid int, err error)
	Status(ctx context.Context, id string) (_ ctr.Status, pid int, err error)
	Pause(ctx context.Context, id string) error
	Resume(ctx context.Context, id string) error
	Remove(ctx context.Context, id string) error
	Explain(err error, action string) error
}

// Factory starts sandboxes for one server.
type Factory struct {
	client Containers
	dir    *state.Dir
	events Observer
	assets string
	// denials hears of the forbidden system calls of the sandboxes that this server started.
	denials      *seccomp.Listener
	notifySocket string
	// unfinished holds the removals that failed.
	unfinished retry.List
	// idle holds a connection to each sandbox that is in steady use.
	idle linger.Cache[*link]
}

// NewFactory prepares what all of a server's sandboxes share. assets is the folder that Assets has returned.
func NewFactory(client Containers, dir *state.Dir, assets string, events Observer) (*Factory, error) {
	f := &Factory{client: client, dir: dir, events: events, assets: assets}
	scratch, err := dir.Scratch()
	if err == nil {
		f.notifySocket = filepath.Join(scratch, "seccomp")
		f.denials, err = seccomp.Listen(f.notifySocket, events.SyscallDenied)
	}
	if err != nil {
		return nil, fault.Wrap(err, fault.Unavailable, "cannot open a socket in %s; make room there", dir.Run)
	}
	return f, nil
}

// Close stops listening for denied calls. In sandboxes that go on, those still fail.
func (f *Factory) Close() error {
	f.unfinished.Close()
	return f.denials.Close()
}

// AssetsID names the agent and the drivers that this server's sandboxes get.
func (f *Factory) AssetsID() string { return filepath.Base(f.assets) }

func (f *Factory) folders() string { return filepath.Join(f.dir.Run, "sandboxes") }

// Adopt returns a handle on the sandbox with this id, which any server may have started and which may be gone.
func (f *Factory) Adopt(id string, limits oci.Limits) *Sandbox {
	return &Sandbox{
		ID: id, Limits: limits, factory: f,
		folder: folder(filepath.Join(f.folders(), id)), cgroup: cgroup.Group(f.dir.CgroupParent + "/" + id),
	}
}

// Start returns a new sandbox whose interpreter has booted. If it fails, nothing is left.
func (f *Factory) Start(ctx context.Context, template *Template) (*Sandbox, error) {
	s, err := f.startOnce(ctx, template)
	// A shim or containerd may have died under it, and a failure is the answer to all who wait in the pool.
	if errors.As(err, new(containerError)) && ctx.Err() == nil {
		return f.startOnce(ctx, template)
	}
	return s, err
}

// containerError is a failure of containerd's or runc's, before anything has run.
type containerError struct{ error }

func (e containerError) Unwrap() error { return e.error }

func (f *Factory) startOnce(ctx context.Context, template *Template) (*Sandbox, error) {
	began := time.Now()
	s := f.Adopt(f.dir.NewName(), template.Limits)
	s.pooled, s.processes, s.SearchPath, s.StartedAt = true, 2, template.variables()["PATH"], began
	if template.Runtime.Driver.Forks {
		s.processes++
	}
	if err := s.start(ctx, template); err != nil {
		_ = s.remove()
		// If its shim died, runc may still be at work, and make the cgroup only now.
		f.unfinished.Add(s.ID, s.removeOnce)
		return nil, f.client.Explain(err, "start a sandbox")
	}
	f.events.SandboxStarted(s.ID, template.Runtime.Language, time.Since(began))
	return s, nil
}

func (s *Sandbox) start(ctx context.Context, template *Template) error {
	f := s.factory
	spec, err := oci.Spec(template.Policy(Site{
		FirstID: f.dir.FirstID, CgroupPath: string(s.cgroup), Folder: string(s.folder),
		Assets: f.assets, NotifySocket: f.notifySocket, Sandbox: s.ID,
	}))
	if err != nil {
		return err
	}
	if err := s.folder.create(f.dir.FirstID, ScratchBytes(s.Limits)); err != nil {
		return err
	}
	if err := os.Symlink(f.assets, s.folder.path(assetsLink)); err != nil {
		return err
	}
	boot, err := sockets.Listen(s.folder.hostPath(layout.BootSocket))
	if err != nil {
		return err
	}
	defer boot.Close()
	pid, err := f.client.Start(ctx, ctr.Task{
		ID: s.ID, Spec: spec, Rootfs: template.Root.Mounts, Snapshot: template.Root.View, Labels: f.dir.Labels(Kind),
	})
	if err != nil {
		return containerError{err}
	}
	if err := s.cgroup.Verify(s.Limits); err != nil {
		return err
	}
	if err := s.greet(ctx, boot, pid); err != nil {
		return err
	}
	host.CalmMonitor(pid)
	s.pristine, err = s.folder.fingerprint()
	return err
}

// greet accepts the one connection that the agent makes, sends it the socket to listen on, and waits until its interpreter has booted.
func (s *Sandbox) greet(ctx context.Context, boot *net.UnixListener, pid int) (err error) {
	defer context.AfterFunc(ctx, func() { _ = boot.Close() })()
	_ = boot.SetDeadline(time.Now().Add(helloTimeout))
	if s.lifeline, err = boot.AcceptUnix(); err != nil {
		return silentAgent(ctx, err)
	}
	if peer, err := sockets.Peer(s.lifeline); err != nil || int(peer.Pid) != pid {
		return silentAgent(ctx, errors.Join(errors.New("the caller is not the task's first process"), err))
	}
	if err := errors.Join(os.Remove(s.folder.hostPath(layout.BootSocket)), s.handOver()); err != nil {
		return silentAgent(ctx, err)
	}
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	defer abortWith(ctx, s.lifeline)()
	_, err = receive(wire.NewConn(s.lifeline), nil, nil)
	if errors.Is(err, ErrLost) {
		return silentAgent(ctx, fmt.Errorf("%w: %s", err, s.agentLog()))
	}
	return err
}

func (s *Sandbox) handOver() error {
	listener, err := sockets.Listen(s.agentSocket())
	if err != nil {
		return err
	}
	defer listener.Close()
	log, err := os.OpenFile(s.folder.path("agent.log"), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	failed := raw.Control(func(fd uintptr) { err = sockets.SendDescriptors(s.lifeline, int(fd), int(log.Fd())) })
	return errors.Join(failed, err, os.Chmod(s.agentSocket(), 0o600))
}

func silentAgent(ctx context.Context, cause error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return fault.Wrap(cause, fault.Unavailable,
		"the sandbox's agent did not answer as it should; try again, and if this lasts, check that ctrbox-agent is of the same build as ctrbox")
}

// SweepFolders removes what dead servers left of sandboxes that do not run, or that containerd does not know.
func (f *Factory) SweepFolders() error {
	ids := slices.AppendSeq(state.Names(f.folders()), maps.Keys(cgroup.Group(f.dir.CgroupParent).Children()))
	slices.Sort(ids)
	var errs []error
	for _, id := range slices.Compact(ids) {
		if s := f.Adopt(id, oci.Limits{}); f.dir.Orphaned(id) && s.Status() == ctr.Stopped {
			errs = append(errs, s.removeOnce())
		}
	}
	return errors.Join(append(errs, f.sweepAssets())...)
}
