package oci

import (
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"ctrbox/internal/guest/layout"
)

const (
	// ociVersion is the oldest that has seccomp notification. crun 1.8 refuses newer ones.
	ociVersion = "1.0.2-dev"
	// cpuPeriod is the scheduler's accounting period, in microseconds.
	cpuPeriod = 100_000
	// maxOpenFiles is the agent's limit. It must be above the 4,096 that the agent gives to code, which libraries such as mlx-lm need.
	maxOpenFiles = 5120
	// The kernel charges queued signals and POSIX message queues to the host's root too, so each sandbox gets a share.
	maxPendingSignals = 1024
	maxQueueBytes     = 200 << 10
)

// Spec returns the complete runtime spec for a policy. It shares no memory with the policy or another spec.
func Spec(p Policy) (*specs.Spec, error) {
	if err := p.validate(); err != nil {
		return nil, err
	}
	profile, err := seccompProfile(p)
	if err != nil {
		return nil, err
	}
	uids := uidMappings(p)
	return &specs.Spec{
		Version:  ociVersion,
		Hostname: layout.Hostname,
		Root:     &specs.Root{Path: "rootfs", Readonly: p.Role != SystemBuilder},
		Process: &specs.Process{
			Args:            slices.Clone(p.Args),
			Env:             slices.Clone(p.Env),
			Cwd:             "/",
			User:            user(p.Role),
			Capabilities:    capabilities(p.Role),
			NoNewPrivileges: true,
			// The pids cgroup bounds processes. RLIMIT_NPROC would count them across sandboxes.
			Rlimits: []specs.POSIXRlimit{
				{Type: "RLIMIT_NOFILE", Soft: maxOpenFiles, Hard: maxOpenFiles},
				{Type: "RLIMIT_SIGPENDING", Soft: maxPendingSignals, Hard: maxPendingSignals},
				{Type: "RLIMIT_MSGQUEUE", Soft: maxQueueBytes, Hard: maxQueueBytes},
				{Type: "RLIMIT_CORE"},
				{Type: "RLIMIT_NICE"},
				{Type: "RLIMIT_RTPRIO"},
			},
		},
		Mounts: mounts(p),
		Hooks:  &specs.Hooks{CreateContainer: []specs.Hook{inotifyShare(uids[0].HostID)}},
		Linux: &specs.Linux{
			Namespaces:  namespaces(p),
			UIDMappings: uids,
			GIDMappings: wholeRange(p),
			Sysctl:      sysctls(p),
			CgroupsPath: p.CgroupPath,
			Resources:   resources(p.Limits),
			// The host's mounts can reach a bind that follows them, and none travels back.
			RootfsPropagation: "rslave",
			MaskedPaths:       maskedPaths(),
			ReadonlyPaths:     readonlyPaths(),
			Seccomp:           profile,
		},
	}, nil
}

// sandboxUIDs is how many user ids a sandbox has. The other half of the range supplies each sandbox's uid 0.
const sandboxUIDs = IDCount / 2

// uidMappings returns the container's uid map, with the entry for uid 0 first.
//
// Each sandbox maps its uid 0 to a different host uid. runc makes a keyring for each container, and the kernel allows
// 200 for each user, so sharing one uid would cap a host at 200 sandboxes. Nothing in a sandbox runs as uid 0.
func uidMappings(p Policy) []specs.LinuxIDMapping {
	if p.Role == SystemBuilder {
		return wholeRange(p)
	}
	root := p.FirstID + sandboxUIDs + crc32.ChecksumIEEE([]byte(p.CgroupPath))%(IDCount-sandboxUIDs)
	return []specs.LinuxIDMapping{{HostID: root, Size: 1}, {ContainerID: 1, HostID: p.FirstID + 1, Size: sandboxUIDs - 1}}
}

func wholeRange(p Policy) []specs.LinuxIDMapping {
	return []specs.LinuxIDMapping{{HostID: p.FirstID, Size: IDCount}}
}

func user(role Role) specs.User {
	if role == SystemBuilder {
		return specs.User{}
	}
	return specs.User{UID: layout.UID, GID: layout.GID}
}

func capabilities(role Role) *specs.LinuxCapabilities {
	if role != SystemBuilder {
		return &specs.LinuxCapabilities{}
	}
	granted := []string{
		// dpkg gives files their owners, modes and file capabilities.
		"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_SETFCAP",
		// apt downloads as another user, and stops those processes.
		"CAP_SETGID", "CAP_SETUID", "CAP_KILL",
	}
	return &specs.LinuxCapabilities{Bounding: granted, Effective: slices.Clone(granted), Permitted: slices.Clone(granted)}
}

func namespaces(p Policy) []specs.LinuxNamespace {
	own := []specs.LinuxNamespace{
		{Type: specs.UserNamespace},
		{Type: specs.PIDNamespace},
		{Type: specs.IPCNamespace},
		{Type: specs.UTSNamespace},
		{Type: specs.MountNamespace},
		{Type: specs.CgroupNamespace},
	}
	if p.HostNetwork {
		return own
	}
	return append(own, specs.LinuxNamespace{Type: specs.NetworkNamespace})
}

func sysctls(p Policy) map[string]string {
	if p.HostNetwork {
		return nil
	}
	// A socket in TIME_WAIT outlives its process, and would keep a port from the sandbox's next call.
	return map[string]string{"net.ipv4.tcp_max_tw_buckets": "0"}
}

// inotifyShare keeps a container from using up the inotify quota of the host's root user, who owns its user namespace.
// runc refuses these sysctls in a spec, so a hook sets them from inside that namespace, where the host allows it.
// The hook checks the uid map first, because in any other namespace it would change the host's own limits.
func inotifyShare(root uint32) specs.Hook {
	const script = `read -r _ first _ </proc/self/uid_map && [ "$first" = "$1" ] && cd /proc/sys/user && ` +
		`echo 16 >max_inotify_instances && echo 4096 >max_inotify_watches; exit 0`
	// Without an Env, runc would pass on the image's.
	return specs.Hook{Path: "/bin/sh", Args: []string{"sh", "-c", script, "sh", fmt.Sprint(root)}, Env: []string{"LC_ALL=C"}}
}

// resources uses only what runc and crun translate for both cgroup v1 and v2.
func resources(l Limits) *specs.LinuxResources {
	return &specs.LinuxResources{
		// The runtime adds null, zero, full, random, urandom and the terminals.
		Devices: []specs.LinuxDeviceCgroup{{Allow: false, Access: "rwm"}},
		// Swap is the limit on memory and swap together, so this leaves none.
		Memory: &specs.LinuxMemory{Limit: new(l.MemoryBytes), Swap: new(l.MemoryBytes)},
		CPU:    &specs.LinuxCPU{Quota: new(int64(math.Round(l.CPUs * cpuPeriod))), Period: new(uint64(cpuPeriod))},
		Pids:   &specs.LinuxPids{Limit: new(l.Pids)},
	}
}
