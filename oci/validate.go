package oci

import (
	"errors"
	"fmt"
	"math"
	"path"
)

// The bounds within which a runtime can start a container and the kernel takes its quota.
const (
	minMemoryBytes = 16 * mib
	minPids        = 8
	minCPUs        = 0.01
	maxCPUs        = 4096
)

func (p Policy) validate() error {
	switch {
	case p.Role != Sandbox && p.Role != SystemBuilder:
		return fmt.Errorf("unknown role %d: use Sandbox or SystemBuilder", p.Role)
	case p.HostNetwork && p.Role != SystemBuilder:
		return errors.New("only a system builder may share the host's network")
	case p.FirstID < IDCount || p.FirstID > math.MaxUint32-IDCount:
		return fmt.Errorf("the id range cannot start at %d: choose a start from %d to %d, clear of the host's users",
			p.FirstID, IDCount, uint32(math.MaxUint32-IDCount))
	case !isBelowRoot(p.CgroupPath):
		return fmt.Errorf("cgroup path %q must be a clean, absolute path below the root", p.CgroupPath)
	case len(p.Args) == 0:
		return errors.New("the container has no command: set Args")
	}
	for _, bind := range p.Binds {
		if !path.IsAbs(bind.Source) || !isBelowRoot(bind.Target) {
			return fmt.Errorf("cannot bind %q on %q: use absolute paths, and a clean target below the root", bind.Source, bind.Target)
		}
	}
	return p.Limits.validate()
}

// validate is needed because runc reads a zero or negative limit as no limit.
func (l Limits) validate() error {
	switch {
	case l.MemoryBytes < minMemoryBytes:
		return fmt.Errorf("a memory limit of %d bytes is too small: allow at least %d MiB", l.MemoryBytes, minMemoryBytes/mib)
	case l.Pids < minPids:
		return fmt.Errorf("a limit of %d pids is too small: allow at least %d", l.Pids, minPids)
	case math.IsNaN(l.CPUs) || l.CPUs < minCPUs || l.CPUs > maxCPUs:
		return fmt.Errorf("a limit of %v CPUs is out of range: allow from %v to %v", l.CPUs, minCPUs, maxCPUs)
	}
	return nil
}

func isBelowRoot(name string) bool {
	return path.IsAbs(name) && name != "/" && path.Clean(name) == name
}
