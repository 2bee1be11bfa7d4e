package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"ctrbox/ctr"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox/cgroup"
	"ctrbox/internal/sys/mounts"
	"ctrbox/internal/sys/sockets"
	"ctrbox/oci"
)

// haltTimeout allows for a process that is in the middle of a write.
const haltTimeout = 5 * time.Second

// Sandbox is a handle on one container.
type Sandbox struct {
	ID     string
	Limits oci.Limits
	// SearchPath is the sandbox's PATH. Only the server that started it knows that, and when.
	SearchPath string
	StartedAt  time.Time

	factory *Factory
	folder  folder
	cgroup  cgroup.Group

	// These are set only in the server that started the sandbox. The agent exits when lifeline closes, unless a session keeps it.
	// pristine is the folder's fingerprint, and processes the number of processes, before any code has run.
	lifeline  *net.UnixConn
	pristine  fingerprint
	processes int
	// A pooled sandbox has one caller at a time. It keeps the counters that its last scrub found.
	pooled   bool
	scrubbed wire.Counters
	// exposed says that the workspace may hold the host's folders.
	exposed bool
}

func (s *Sandbox) agentSocket() string { return s.folder.path("agent.sock") }

func (s *Sandbox) agentLog() string {
	file, err := os.Open(s.folder.path("agent.log"))
	if err != nil {
		return ""
	}
	defer file.Close()
	log, _ := io.ReadAll(io.LimitReader(file, 4096))
	return string(log)
}

// Status asks the kernel, so it is quick, and right while containerd is away.
func (s *Sandbox) Status() ctr.Status {
	if s.Paused() {
		if pids, _ := s.cgroup.Processes(); len(pids) > 0 {
			return ctr.Paused
		}
	}
	conn, err := sockets.Dial(s.agentSocket())
	if err == nil {
		_ = conn.Close()
	}
	// Only these two show that nobody listens. Running out of descriptors, for one, does not.
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT) {
		return ctr.Stopped
	}
	return ctr.Running
}

// Paused reports whether the sandbox is frozen.
func (s *Sandbox) Paused() bool { return s.cgroup.Frozen() }

// SetPaused freezes or thaws the sandbox. It can be repeated.
//
// It also repairs the state that a server leaves if it is killed during a pause or a resume.
// The kernel has then done it, but containerd's shim believes that it failed.
func (s *Sandbox) SetPaused(ctx context.Context, frozen bool) error {
	act := s.factory.client.Resume
	if frozen {
		act = s.factory.client.Pause
	}
	ctx = context.WithoutCancel(ctx)
	err := act(ctx, s.ID)
	if err == nil && s.Paused() == frozen {
		return nil
	}
	believed, _, unknown := s.factory.client.Status(ctx, s.ID)
	if unknown != nil || believed == ctr.Stopped || s.cgroup.SetFrozen(believed == ctr.Paused) != nil {
		return cmp.Or(err, unknown, ErrLost)
	}
	return act(ctx, s.ID)
}

// AttachDisk puts a mounted disk's folders over the workspace and the home. The disk also takes what is written over the packages.
func (s *Sandbox) AttachDisk(disk string) error {
	for _, p := range places {
		if p.owned {
			if err := mounts.Bind(filepath.Join(disk, p.name), s.folder.path(p.name), false); err != nil {
				return err
			}
		}
	}
	return os.Symlink(disk, s.folder.path(diskLink))
}

// ProxySocket is the host's path of the socket that the sandbox knows as layout.ProxySocket.
func (s *Sandbox) ProxySocket() string { return s.folder.hostPath(layout.ProxySocket) }

// Check fails unless the agent answers and its interpreter waits.
func (s *Sandbox) Check(ctx context.Context) error {
	_, err := s.Activity(ctx)
	return err
}

// Scrub makes the sandbox fit for another one-shot call. After an error it must be closed.
func (s *Sandbox) Scrub(ctx context.Context) error {
	if s.exposed {
		return errors.New("the workspace holds folders of the host")
	}
	// First, so that the next interpreter boots without the layer in sight.
	if err := s.DetachPackages(); err != nil {
		return err
	}
	if _, err := s.ask(ctx, wire.Request{Op: wire.OpScrub}, bootTimeout); err != nil {
		return err
	}
	// The agent's word is not enough.
	if pids, err := s.cgroup.Processes(); err != nil || len(pids) != s.processes {
		return errors.Join(fmt.Errorf("%d processes are left, not %d", len(pids), s.processes), err)
	}
	if err := s.writesInMemory().remove(); err != nil {
		return err
	}
	if now, err := s.folder.fingerprint(); err != nil || now != s.pristine {
		return errors.Join(fmt.Errorf("the writable places have changed from %v to %v", s.pristine, now), err)
	}
	s.scrubbed = s.counters()
	if denied := s.factory.denials.Take(s.ID); len(denied) > 0 || s.scrubbed.OOMKills > 0 {
		return fmt.Errorf("a leftover process ran out of memory or made the denied calls %v", denied)
	}
	return nil
}

// Keep turns the sandbox into a session's, which outlives this server. Its interpreters get env.
func (s *Sandbox) Keep(ctx context.Context, env []string) error {
	s.pooled = false
	defer s.cutLifeline()
	_, err := s.ask(ctx, wire.Request{Op: wire.OpKeep, Env: env}, replyTimeout)
	return err
}

// Reset ends every process, and boots a fresh interpreter.
func (s *Sandbox) Reset(ctx context.Context) error {
	_, err := s.ask(ctx, wire.Request{Op: wire.OpReset}, replyTimeout)
	return err
}

// Activity returns how long ago the sandbox last did something for a caller, or 0 while a call runs.
func (s *Sandbox) Activity(ctx context.Context) (time.Duration, error) {
	reply, err := s.ask(ctx, wire.Request{Op: wire.OpStatus}, replyTimeout)
	return reply.Idle, err
}

// Interrupt stops the running call, or only the one with the given id, and reports whether there was one.
func (s *Sandbox) Interrupt(ctx context.Context, call string) (bool, error) {
	request := wire.Request{Op: wire.OpInterrupt}
	if call != "" {
		request.Call = &wire.Call{ID: call}
	}
	reply, err := s.ask(ctx, request, replyTimeout)
	return reply.Interrupted, err
}

// Halt kills every process at once, and fails unless it has seen them all end. The sandbox must then be closed.
func (s *Sandbox) Halt() error {
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		pids, err := s.cgroup.Processes()
		if len(pids) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist)) {
			return nil
		}
		if time.Since(began) > haltTimeout {
			return cmp.Or(err, fmt.Errorf("%d processes do not end", len(pids)))
		}
		s.cgroup.Kill()
	}
}

// Close kills the sandbox and removes all of it. It can be repeated.
func (s *Sandbox) Close() error {
	err := s.remove()
	if err == nil {
		s.factory.events.SandboxRemoved(s.ID)
	}
	return err
}

// remove goes on trying, in the background, where it fails.
func (s *Sandbox) remove() error {
	s.disconnect()
	s.factory.denials.Forget(s.ID)
	err := s.removeOnce()
	if err != nil {
		s.factory.unfinished.Add(s.ID, s.removeOnce)
	}
	return err
}

func (s *Sandbox) removeOnce() error {
	err := s.factory.client.Remove(context.Background(), s.ID)
	// Code must not go on running because containerd is away, or has lost track of it.
	s.cgroup.Kill()
	for began := time.Now(); err == nil && s.cgroup.Remove() != nil; time.Sleep(10 * time.Millisecond) {
		if s.cgroup.Kill(); time.Since(began) > replyTimeout {
			err = fault.New(fault.Unavailable, "the processes of the sandbox %s do not end; check the host's disks, and try again", s.ID)
		}
	}
	return errors.Join(err, s.folder.remove())
}
