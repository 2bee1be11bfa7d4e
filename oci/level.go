package oci

import (
	"fmt"
	"strings"
)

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
