package cgroup

import (
	"golang.org/x/sys/unix"

	"ctrbox/internal/async/linger"
	"ctrbox/internal/sys/host"
)

// gauge is a file that every call reads. Opening it costs more than reading it, so it stays open a while.
type gauge struct{ controller, v1, v2, prefix string }

var (
	oomKills       = gauge{"memory", "memory.oom_control", "memory.events", "oom_kill "}
	ownOOMs        = gauge{"memory", "", "memory.events", "oom "}
	memoryFailures = gauge{"memory", "memory.failcnt", "", ""}
	swapFailures   = gauge{"memory", "memory.memsw.failcnt", "", ""}
	refusedForks   = gauge{"pids", "pids.events", "pids.events", "max "}
	freezing       = gauge{"freezer", "freezer.self_freezing", "cgroup.freeze", ""}

	openGauges linger.Cache[descriptor]
)

type descriptor int

func (d descriptor) Close() error { return unix.Close(int(d)) }

func (g Group) key(of gauge) string { return string(g) + " " + of.v1 }

// read returns 0 for a group that is gone.
func (g Group) read(of gauge) int64 {
	fd, found := openGauges.Take(g.key(of))
	if !found {
		opened, err := unix.Open(g.file(of.controller, of.v1, of.v2), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return 0
		}
		fd = descriptor(opened)
	}
	var buffer [256]byte
	n, err := unix.Pread(int(fd), buffer[:], 0)
	if err != nil {
		_ = fd.Close()
		return 0
	}
	openGauges.Put(g.key(of), fd)
	return host.NumberIn(buffer[:n], of.prefix)
}

func (g Group) closeGauges() {
	for _, of := range []gauge{oomKills, ownOOMs, memoryFailures, swapFailures, refusedForks, freezing} {
		openGauges.Drop(g.key(of))
	}
}

// OOMKills counts the processes that the kernel has killed for memory.
func (g Group) OOMKills() int64 { return g.read(oomKills) }

// MemoryLimitHits grows whenever the group runs into its own memory limit, and not when it runs into its parent's.
// Under v1 it also grows when dropping file caches was enough.
func (g Group) MemoryLimitHits() int64 {
	if Unified() {
		return g.read(ownOOMs)
	}
	return g.read(memoryFailures) + g.read(swapFailures)
}

// RefusedForks counts the processes and threads that the pids limit has refused.
func (g Group) RefusedForks() int64 { return g.read(refusedForks) }

// Frozen reports whether the group is paused, or on its way there.
func (g Group) Frozen() bool { return g.read(freezing) == 1 }
