// Package oci turns a Policy into a complete, hardened OCI runtime spec, seccomp profile included.
// Its functions are pure: they look at no host and talk to no daemon.
package oci

import (
	"fmt"
	"strings"
)

// Role says how much a container may do.
type Role int

const (
	// Sandbox runs users' code, and packages' code in a builder: uid 1000, no capabilities, a read-only root filesystem.
	Sandbox Role = iota
	// SystemBuilder runs recipe and apt steps: uid 0 of its user namespace, a writable root filesystem, and dpkg's capabilities.
	SystemBuilder
)

// IDCount is the size of the range of host ids within which a container's user namespace maps.
const IDCount = 65536

// Limits caps what one sandbox can take.
type Limits struct {
	MemoryBytes int64
	CPUs        float64
	Pids        int64
	// WorkspaceBytes is the size of a session's disk.
	WorkspaceBytes int64
}

// Level is the operator's choice of how tight sandboxes are.
type Level string

// The security levels, tightest first.
const (
	Strict     Level = "strict"
	Standard   Level = "standard"
	Permissive Level = "permissive"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// ParseLevel returns the level with the given name, in any letter case.
func ParseLevel(name string) (Level, error) {
	switch level := Level(strings.ToLower(strings.TrimSpace(name))); level {
	case Strict, Standard, Permissive:
		return level, nil
	default:
		return "", fmt.Errorf("unknown security level %q: use %s, %s or %s", name, Strict, Standard, Permissive)
	}
}

// Limits returns the level's default limits. A level that ParseLevel would refuse gets the tightest.
func (l Level) Limits() Limits {
	switch l {
	case Permissive:
		return Limits{MemoryBytes: 1 * gib, CPUs: 2, Pids: 512, WorkspaceBytes: 8 * gib}
	case Standard:
		return Limits{MemoryBytes: 512 * mib, CPUs: 1, Pids: 100, WorkspaceBytes: 1 * gib}
	default:
		return Limits{MemoryBytes: 256 * mib, CPUs: 0.5, Pids: 64, WorkspaceBytes: 256 * mib}
	}
}

// Bind shows a host folder or file in the container, with neither set-uid files nor devices.
type Bind struct {
	Source, Target string
	ReadOnly       bool
	// Follow lets mounts that the host later makes on Source appear in the running container.
	Follow bool
}

// SyscallGroup names system calls that only some languages need.
type SyscallGroup string

// Policy is everything that varies between two specs.
type Policy struct {
	Role Role
	// HostNetwork shares the host's network. Only a SystemBuilder may have it.
	HostNetwork bool
	Limits      Limits
	// FirstID begins the range of IDCount host ids: id n of the container is FirstID+n on the host. A Sandbox
	// has only the lower half of the user ids, and its uid 0 maps to an id in the upper half.
	FirstID uint32
	// CgroupPath is the container's cgroup, from the root of the hierarchy.
	CgroupPath string
	// Arch is the GOARCH of the host: "amd64" or "arm64".
	Arch string

	Args, Env []string
	Binds     []Bind

	// Syscalls adds to the common allow-list, and DenySyscalls takes from it.
	Syscalls     []SyscallGroup
	DenySyscalls []string
	// NoSetID keeps set-uid and set-gid bits off files, for a container that writes to the host's folders. It is
	// complete only once the first process has added a filter that denies openat2 and seccomp.
	NoSetID bool
	// NotifySocket, if set, receives the descriptor on which the kernel reports denied calls,
	// together with NotifyMetadata.
	NotifySocket, NotifyMetadata string
}
