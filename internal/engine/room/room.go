// Package room decides how much memory, CPU, pids and disk a sandbox gets.
//
// A sandbox has the usual limits of its level and language, unless a call asks for others in "resources".
// What a call may ask for ends at a ceiling. The operator can set each ceiling, and the host's size bounds it.
package room

import (
	"cmp"
	"runtime"

	"ctrbox/internal/api"
	"ctrbox/internal/config"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/sandbox/cgroup"
	"ctrbox/internal/sys/host"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

const (
	mib = 1 << 20
	// hostReserve is the memory that sandboxes leave to the host, unless a tenth of the host's memory is more.
	hostReserve = 384 * mib

	defaultMaxPids = 4096
	defaultMaxDisk = 20 << 30
)

// hostMemory is the machine's memory, or the limit of the container that ctrbox runs in.
func hostMemory() int64 { return min(host.TotalMemory(), cgroup.ContainerLimit()) }

// TotalMemory is what all sandboxes of the host may use together.
func TotalMemory(settings *config.Config) int64 { return shareOf(hostMemory(), settings) }

func shareOf(total int64, settings *config.Config) int64 {
	return cmp.Or(int64(settings.Limits.TotalMemory), max(total-max(hostReserve, total/10), total/2))
}

// FreeHostMemory is what the host can still give to sandboxes.
func FreeHostMemory() int64 {
	return min(host.AvailableMemory(), cgroup.ContainerMemoryLeft()) - hostReserve/2
}

// Bounds are the limits that one owner's sandboxes of one language usually have, and the most that they can have.
type Bounds struct {
	Usual, Ceiling oci.Limits
	// hostMemory and hostCPUs say that the host's size has lowered the ceiling that the operator set.
	hostMemory, hostCPUs bool
}

// For returns an owner's bounds. Without a runtime, they are the level's.
func For(settings *config.Config, owner string, r *runtimes.Runtime) Bounds {
	usual, set := settings.SandboxLimits(), settings.Limits
	if r != nil {
		usual = sandbox.LimitsFor(r, usual)
	}
	total := hostMemory()
	memory, cpus := min(shareOf(total, settings), total)/mib*mib, float64(runtime.NumCPU())
	// The default ceilings are for people on their own machine. An operator who has set a limit means it.
	generous := settings.Security != oci.Strict && !api.IsTokenOwner(owner)
	return Bounds{
		Usual: usual, hostMemory: int64(set.MaxMemory) > memory, hostCPUs: set.MaxCPUs > cpus,
		Ceiling: oci.Limits{
			MemoryBytes:    ceiling(usual.MemoryBytes, min(int64(set.MaxMemory), memory), memory/2/mib*mib, generous && set.Memory == 0),
			CPUs:           ceiling(usual.CPUs, min(set.MaxCPUs, cpus), cpus, generous && set.CPUs == 0),
			Pids:           ceiling(usual.Pids, set.MaxPids, defaultMaxPids, generous && set.Pids == 0),
			WorkspaceBytes: ceiling(usual.WorkspaceBytes, int64(set.MaxWorkspace), defaultMaxDisk, generous && set.Workspace == 0),
		},
	}
}

// Of returns the bounds of a sandbox. An operator's template sets its usual limits, whoever the owner is.
func Of(settings *config.Config, needs sandbox.Needs) Bounds {
	b := For(settings, needs.Who.Owner, needs.Host())
	t := settings.Templates[needs.Template]
	own := sandbox.Resources{MemoryBytes: int64(t.Memory), CPUs: t.CPUs, Pids: t.Pids, WorkspaceBytes: int64(t.Disk)}
	b.Usual = oci.Limits(own.Over(sandbox.Resources(b.Usual)))
	b.Ceiling = oci.Limits{
		MemoryBytes: max(b.Ceiling.MemoryBytes, own.MemoryBytes), CPUs: max(b.Ceiling.CPUs, own.CPUs),
		Pids: max(b.Ceiling.Pids, own.Pids), WorkspaceBytes: max(b.Ceiling.WorkspaceBytes, own.WorkspaceBytes),
	}
	return b
}

func ceiling[N int64 | float64](usual, explicit, byDefault N, defaultApplies bool) N {
	if explicit == 0 && defaultApplies {
		return max(usual, byDefault)
	}
	return max(usual, explicit)
}

// Limits returns what a sandbox gets. It applies the ceilings again, since they may have been lowered after a session asked.
func (b Bounds) Limits(asked sandbox.Resources) oci.Limits {
	wanted := asked.Over(sandbox.Resources(b.Usual))
	return oci.Limits{
		MemoryBytes: min(wanted.MemoryBytes, b.Ceiling.MemoryBytes), CPUs: min(wanted.CPUs, b.Ceiling.CPUs),
		Pids: min(wanted.Pids, b.Ceiling.Pids), WorkspaceBytes: min(wanted.WorkspaceBytes, b.Ceiling.WorkspaceBytes),
	}
}
