package sandbox

import (
	"cmp"
	"errors"
	"slices"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

// Resources are the limits that a caller has asked for. A zero field leaves that limit as usual. The JSON is part of a session's record.
type Resources struct {
	MemoryBytes    int64   `json:"memoryBytes,omitempty"`
	CPUs           float64 `json:"cpus,omitempty"`
	Pids           int64   `json:"pids,omitempty"`
	WorkspaceBytes int64   `json:"workspaceBytes,omitempty"`
}

// Over fills r's zero fields from base.
func (r Resources) Over(base Resources) Resources {
	return Resources{
		cmp.Or(r.MemoryBytes, base.MemoryBytes), cmp.Or(r.CPUs, base.CPUs), cmp.Or(r.Pids, base.Pids), cmp.Or(r.WorkspaceBytes, base.WorkspaceBytes),
	}
}

// AddTo names what was asked for in an event's details.
func (r Resources) AddTo(details audit.Details) {
	if r != (Resources{}) {
		details["resources"] = r
	}
}

// DescribeLimits returns limits as callers write them.
func DescribeLimits(l oci.Limits) api.Resources {
	return api.Resources{Memory: api.SizeText(l.MemoryBytes), CPUs: &l.CPUs, Pids: &l.Pids, Disk: api.SizeText(l.WorkspaceBytes)}
}

// ChangedEnv returns those of a runtime's variables that have another value under the new limits, such as heap sizes and thread counts.
func ChangedEnv(r *runtimes.Runtime, before, after oci.Limits) []string {
	old := runtimeEnv(r, before)
	return slices.DeleteFunc(runtimeEnv(r, after), func(variable string) bool { return slices.Contains(old, variable) })
}

// CheckFits refuses limits that are lower than now, and below what the sandbox uses.
func (s *Sandbox) CheckFits(limits oci.Limits) error {
	const margin = 4 << 20
	if limits.MemoryBytes < s.Limits.MemoryBytes {
		needed := max(s.cgroup.MemoryHeld(), 2*s.folder.usedBytes()) + margin
		if needed > limits.MemoryBytes {
			return fault.New(fault.Busy, "the session's processes and its files in /tmp need %d MiB of memory now, so it cannot go down to %s; "+
				"free some, or reset the session, and resize again", needed>>20+1, api.SizeText(limits.MemoryBytes))
		}
	}
	if running := s.cgroup.Tasks(); limits.Pids < s.Limits.Pids && running > limits.Pids {
		return fault.New(fault.Busy, "the session has %d processes and threads now, so pids cannot go down to %d; end some, and resize again", running, limits.Pids)
	}
	return nil
}

// Resize gives a running or paused sandbox other limits, and checks that the kernel holds them. After an error it may have some of them.
// It leaves the disk alone, and can be repeated.
func (s *Sandbox) Resize(limits oci.Limits) error {
	if err := errors.Join(s.folder.resize(ScratchBytes(limits)), s.cgroup.SetLimits(limits)); err != nil {
		return err
	}
	s.Limits = limits
	return nil
}
