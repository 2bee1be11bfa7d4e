package oci

import (
	"github.com/opencontainers/runtime-spec/specs-go"

	"ctrbox/internal/guest/layout"
)

// mounts lists the kernel's filesystems, then the binds in their order. Only binds can hold a user's files.
func mounts(p Policy) []specs.Mount {
	all := []specs.Mount{
		kernelMount("proc", "/proc", "nodev"),
		kernelMount("tmpfs", "/dev", "ro", "mode=755", "size=64k"),
		// All containers draw on one limit for terminals, so each sandbox gets a share.
		kernelMount("devpts", "/dev/pts", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5", "max=64"),
		kernelMount("mqueue", layout.Mqueue, "nodev"),
	}
	// The kernel lets only the owner of a network namespace mount sysfs.
	if !p.HostNetwork {
		all = append(all, kernelMount("sysfs", "/sys", "nodev", "ro"))
		// Programs size themselves by their cgroup's limits. The cgroup namespace makes the container's own cgroup the root of this mount.
		all = append(all, kernelMount("cgroup", "/sys/fs/cgroup", "nodev", "ro"))
	}
	for _, bind := range p.Binds {
		all = append(all, bind.mount())
	}
	return all
}

func kernelMount(filesystem, target string, options ...string) specs.Mount {
	return specs.Mount{
		Destination: target,
		Type:        filesystem,
		Source:      filesystem,
		Options:     append([]string{"nosuid", "noexec"}, options...),
	}
}

func (b Bind) mount() specs.Mount {
	// A plain bind leaves out the mounts below its source, which "ro" would not cover.
	kind, propagation, access := "bind", "rprivate", "rw"
	if b.Follow {
		kind, propagation = "rbind", "rslave"
	}
	if b.ReadOnly {
		access = "ro"
	}
	return specs.Mount{
		Destination: b.Target,
		Type:        "bind",
		Source:      b.Source,
		Options:     []string{kind, propagation, access, "nosuid", "nodev"},
	}
}

// maskedPaths would reveal the host's kernel, hardware or other tenants.
func maskedPaths() []string {
	return []string{
		"/proc/acpi", "/proc/asound", "/proc/cmdline", "/proc/interrupts", "/proc/kallsyms", "/proc/kcore",
		"/proc/key-users", "/proc/keys", "/proc/latency_stats", "/proc/sched_debug", "/proc/scsi", "/proc/timer_list",
		"/proc/timer_stats", "/sys/devices/virtual/dmi", "/sys/devices/virtual/powercap", "/sys/firmware",
	}
}

// readonlyPaths are the kernel's controls.
func readonlyPaths() []string {
	return []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
}
