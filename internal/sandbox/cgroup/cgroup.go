// Package cgroup reads what the kernel knows of a sandbox, on cgroup v1 and v2, and limits all sandboxes together.
package cgroup

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/sys/host"
	"ctrbox/oci"
)

const mountPoint = "/sys/fs/cgroup"

// Unified reports whether the host has cgroup v2 alone.
var Unified = sync.OnceValue(func() bool {
	var info unix.Statfs_t
	return unix.Statfs(mountPoint, &info) == nil && info.Type == unix.CGROUP2_SUPER_MAGIC
})

// Group is a cgroup's path from the root of the hierarchy.
type Group string

// file names one of the group's files, which v1 keeps under its controller and often by another name.
func (g Group) file(controller, v1, v2 string) string {
	if Unified() {
		return path.Join(mountPoint, string(g), v2)
	}
	return path.Join(mountPoint, controller, string(g), v1)
}

func (g Group) memoryLimitFile() string {
	return g.file("memory", "memory.limit_in_bytes", "memory.max")
}

// SetFrozen freezes or thaws the group, without containerd's knowing.
func (g Group) SetFrozen(frozen bool) error {
	words := map[bool]string{true: "FROZEN", false: "THAWED"}
	if Unified() {
		words = map[bool]string{true: "1", false: "0"}
	}
	return os.WriteFile(g.file("freezer", "freezer.state", "cgroup.freeze"), []byte(words[frozen]), 0)
}

// Kill sends SIGKILL to the group's processes.
func (g Group) Kill() {
	pids, _ := g.Processes()
	for _, pid := range pids {
		if pid > 0 { // A process of another pid namespace is listed as 0.
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	// Under v1, a frozen process does not die until it is thawed.
	if g.Frozen() {
		_ = g.SetFrozen(false)
	}
}

// Processes lists the host's pids of the group's processes.
func (g Group) Processes() ([]int, error) {
	list, err := os.ReadFile(g.file("pids", "cgroup.procs", "cgroup.procs"))
	var pids []int
	for _, field := range bytes.Fields(list) {
		if pid, err := strconv.Atoi(string(field)); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// MemoryLeft is how much more the group's processes can take before its limit, with file caches counted as free.
func (g Group) MemoryLeft() int64 {
	limit := host.Number(g.memoryLimitFile(), "")
	if limit <= 0 {
		return math.MaxInt64
	}
	return limit - g.MemoryInUse()
}

// MemoryInUse leaves out file caches.
func (g Group) MemoryInUse() int64 {
	return host.Number(g.file("memory", "memory.usage_in_bytes", "memory.current"), "") - g.CacheBytes()
}

// CacheBytes is the size of the group's file caches.
func (g Group) CacheBytes() int64 {
	stat, prefix := g.file("memory", "memory.stat", "memory.stat"), "total_"
	if Unified() {
		prefix = ""
	}
	return host.Number(stat, prefix+"active_file ") + host.Number(stat, prefix+"inactive_file ")
}

// CPUTime is what the group's processes have used so far.
func (g Group) CPUTime() time.Duration {
	file := g.file("cpuacct", "cpuacct.usage", "cpu.stat")
	if Unified() {
		return time.Duration(host.Number(file, "usage_usec ")) * time.Microsecond
	}
	return time.Duration(host.Number(file, ""))
}

// Verify checks that the kernel holds the limits: runc passes over some of those that a host lacks.
func (g Group) Verify(limits oci.Limits) error {
	within := func(file string, most int64) bool {
		limit := host.Number(file, "")
		return limit > 0 && limit <= most
	}
	switch {
	case !within(g.memoryLimitFile(), limits.MemoryBytes):
		return unenforced("memory", "enable the memory cgroup controller (boot with cgroup_enable=memory)")
	case !within(g.file("pids", "pids.max", "pids.max"), limits.Pids):
		return unenforced("process", "enable the pids cgroup controller")
	case !within(g.file("cpu", "cpu.cfs_quota_us", "cpu.max"), math.MaxInt64):
		return unenforced("CPU", "enable the cpu cgroup controller, on a kernel with CONFIG_CFS_BANDWIDTH")
	}
	if _, err := os.Stat(g.file("memory", "memory.memsw.limit_in_bytes", "memory.swap.max")); err != nil && host.HasSwap() {
		return unenforced("swap", "boot with swapaccount=1, or turn swap off")
	}
	return nil
}

func unenforced(limit, remedy string) error {
	return fault.New(fault.Unavailable, "this host cannot enforce a sandbox's %s limit, so no code is run; %s", limit, remedy)
}

// LimitMemory creates the group, and caps the memory of all that is below it.
func (g Group) LimitMemory(limit int64) error {
	file := g.memoryLimitFile()
	err := os.MkdirAll(path.Dir(file), 0o755)
	if err == nil && Unified() {
		g.enableMemory()
	}
	if err == nil {
		err = os.WriteFile(file, strconv.AppendInt(nil, limit, 10), 0)
	}
	if errors.Is(err, unix.EBUSY) {
		return fault.Wrap(err, fault.Unavailable, "sandboxes already use more memory than limits.total_memory; raise it, or destroy sessions")
	}
	if err != nil {
		return fault.Wrap(err, fault.Unavailable,
			"this host cannot enforce the sandboxes' memory limit, so no code is run; mount %s writable, with the memory controller", mountPoint)
	}
	return nil
}

func (g Group) enableMemory() {
	if g == "/" {
		return
	}
	parent := Group(path.Dir(string(g)))
	parent.enableMemory()
	// If this fails, so does writing the limit.
	_ = os.WriteFile(parent.file("", "", "cgroup.subtree_control"), []byte("+memory"), 0)
}

// folders lists the group's folder in each hierarchy that has it.
func (g Group) folders() []string {
	pattern := g.file("*", "", "")
	found, _ := filepath.Glob(pattern)
	return found
}

// Children names the groups directly below.
func (g Group) Children() map[string]Group {
	children := map[string]Group{}
	for _, folder := range g.folders() {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if entry.IsDir() {
				children[entry.Name()] = g + "/" + Group(entry.Name())
			}
		}
	}
	return children
}

// Remove deletes the group. The kernel refuses while it holds a process or another group.
func (g Group) Remove() error {
	g.closeGauges()
	var errs []error
	for _, folder := range g.folders() {
		if err := unix.Rmdir(folder); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
