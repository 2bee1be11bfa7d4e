package engine

import (
	"context"
	"fmt"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/engine/room"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

// ceiling defers the work, which only a note on a limit needs.
func (e *Engine) ceiling(owner string, r *runtimes.Runtime) func() oci.Limits {
	return func() oci.Limits { return room.For(e.config, owner, r).Ceiling }
}

// grant returns the resources that a call asks for. It records an attempt to pass a ceiling.
func (e *Engine) grant(needs sandbox.Needs, asked api.Resources) (sandbox.Resources, error) {
	if asked == (api.Resources{}) {
		return sandbox.Resources{}, nil
	}
	granted, err := room.Of(e.config, needs).Grant(asked)
	if fault.Is(err, fault.Blocked) {
		e.events.Record(needs.Who.Failure(audit.SecurityViolation, audit.Warn, audit.Details{"operation": "resources"}, err.Error()))
	}
	return granted, err
}

// grant is Engine.grant for a session that has a disk of diskBytes so far. The host must have room for what the disk grows by.
func (c sessionCall) grant(needs sandbox.Needs, diskBytes int64) (sandbox.Resources, error) {
	granted, err := c.e.grant(needs, c.Resources)
	if more := granted.WorkspaceBytes - diskBytes; err == nil && more > 0 && c.b.dir.CheckSpace(more) != nil {
		err = fault.New(fault.Busy, "the host has no room for %s more of disk; ask for less, or destroy sessions", api.SizeText(more))
	}
	return granted, err
}

// grantToFork checks a fork's resources. A disk that was asked for is copied whole, so it has to be under the ceiling still.
func (c sessionCall) grantToFork(ctx context.Context) (sandbox.Resources, error) {
	source, err := c.b.sessions.Get(ctx, c.ref)
	if err != nil {
		return sandbox.Resources{}, err
	}
	if c.Resources.Disk == "" && source.Resources.WorkspaceBytes > 0 {
		c.Resources.Disk = api.SizeText(source.DiskBytes)
	}
	needs := source.Needs()
	needs.Who = audit.Subject{Owner: c.caller.Owner}
	return c.grant(needs, source.DiskBytes)
}

func (c sessionCall) resize(ctx context.Context) (*session.Session, string, error) {
	if c.Resources == (api.Resources{}) {
		return nil, "", fault.New(fault.InvalidArgument, `resources is missing; give the limits to change, like {"memory": "2GiB"}`)
	}
	before, err := c.b.sessions.Get(ctx, c.ref)
	if err != nil {
		return nil, "", err
	}
	// The ceilings are those of the session's owner, since they apply again at its next start.
	asked, err := c.grant(before.Needs(), before.DiskBytes)
	if err == nil {
		err = c.b.provider.CheckMemory(asked.MemoryBytes - before.Sandbox.MemoryBytes)
	}
	if err != nil {
		return nil, "", err
	}
	s, err := c.b.sessions.Resize(ctx, c.ref, asked)
	if err != nil {
		return nil, "", err
	}
	now := s.Describe().Resources
	sentence := fmt.Sprintf("has memory %s, cpus %v, pids %d and disk %s.", now.Memory, *now.CPUs, *now.Pids, now.Disk)
	switch {
	case c.b.sessions.TakeStateLost(ctx, s):
		sentence += " Its interpreter had to restart, so its variables are gone. Its files remain."
	case s.Runtime == "javascript" && s.Sandbox.MemoryBytes > before.Sandbox.MemoryBytes:
		sentence += " Its variables are kept. The running interpreter's heap, unlike its buffers and new processes, keeps its old size until reset."
	default:
		sentence += " Its variables and processes are kept."
	}
	return s, sentence, nil
}
