package doctor

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Kernel reads /proc, /sys and /dev under Root.
type Kernel struct{ Root fs.FS }

// Checks returns the findings about the kernel.
func (k Kernel) Checks() []Check {
	return append(k.cgroups(), k.userNamespaces(), k.seccomp(), k.appArmor(), k.loopDevices())
}

func (k Kernel) read(file string) string {
	content, _ := fs.ReadFile(k.Root, file)
	return strings.Trim(string(content), " \n\x00")
}

func (k Kernel) has(file string) bool {
	_, err := fs.Stat(k.Root, file)
	return err == nil
}

func (k Kernel) lists(file, word string) bool {
	return slices.Contains(strings.Fields(k.read(file)), word)
}

const cgroupRoot = "sys/fs/cgroup"

func (k Kernel) cgroups() (checks []Check) {
	unified := k.has(cgroupRoot + "/cgroup.controllers")
	version := map[bool]string{true: "v2", false: "v1"}[unified]
	for _, c := range []struct{ controller, v1File, remedy string }{
		{"memory", "memory.limit_in_bytes", "add cgroup_enable=memory to the kernel's command line, and reboot"},
		{"pids", "tasks", "use a kernel with CONFIG_CGROUP_PIDS, and no cgroup_disable=pids"},
		{"cpu", "cpu.cfs_quota_us", "use a kernel with CONFIG_CFS_BANDWIDTH, and no cgroup_disable=cpu"},
		{"freezer", "tasks", "mount the freezer hierarchy, or boot with cgroup v2"},
	} {
		present := k.has(path.Join(cgroupRoot, c.controller, c.v1File))
		if unified {
			// In v2, freezing is part of the core.
			present = c.controller == "freezer" || k.lists(cgroupRoot+"/cgroup.controllers", c.controller)
		}
		name := "cgroup " + c.controller
		if present {
			checks = append(checks, ok(name, "%s", version))
		} else {
			checks = append(checks, Check{name, Fault, "cgroup " + version + " lacks this controller", c.remedy + "; in a container, have it delegated"})
		}
	}
	return append(checks, k.swap(unified))
}

func (k Kernel) swap(unified bool) Check {
	const name = "cgroup swap"
	// The root of v2 has no limits, so only its children show whether swap is counted.
	children, _ := fs.Glob(k.Root, cgroupRoot+"/*/memory.swap.max")
	switch {
	case !strings.Contains(k.read("proc/swaps"), "\n"):
		return ok(name, "the host has no swap")
	case unified && len(children) > 0, k.has(cgroupRoot + "/memory/memory.memsw.limit_in_bytes"):
		return ok(name, "sandboxes are kept out of swap")
	}
	return Check{name, Fault, "the host has swap, and cgroups do not count it", "boot with swapaccount=1, or turn swap off"}
}

func (k Kernel) userNamespaces() Check {
	const name = "user namespaces"
	switch most := k.read("proc/sys/user/max_user_namespaces"); most {
	case "":
		return Check{name, Fault, "the kernel has none", "use a kernel with CONFIG_USER_NS"}
	case "0":
		return Check{name, Fault, "they are turned off", "run `sudo sysctl user.max_user_namespaces=15000`, and keep that in /etc/sysctl.d"}
	default:
		return ok(name, "up to %s", most)
	}
}

func (k Kernel) seccomp() Check {
	const name = "seccomp"
	release := k.read("proc/sys/kernel/osrelease")
	switch {
	case !k.lists("proc/sys/kernel/seccomp/actions_avail", "user_notif"):
		return Check{name, Fault, "the kernel has no filters with notification", "use Linux 5.12 or later, with CONFIG_SECCOMP_FILTER"}
	case !atLeast(release, 5, 12):
		return Check{name, Fault, "Linux " + release + " is too old", "use Linux 5.12 or later"}
	}
	return ok(name, "filters with notification, on Linux %s", release)
}

func (k Kernel) appArmor() Check {
	const name = "AppArmor"
	if k.read("sys/module/apparmor/parameters/enabled") != "Y" {
		return ok(name, "off; ctrbox does not need it")
	}
	profile := cmp.Or(k.read("proc/self/attr/apparmor/current"), k.read("proc/self/attr/current"))
	if strings.HasSuffix(profile, "(enforce)") {
		return Check{name, Warning, "ctrbox runs under the profile " + profile + ", which may refuse its mounts",
			"start it outside that snap or container; `journalctl -k -g DENIED` shows what was refused"}
	}
	return ok(name, "on, and ctrbox is not confined")
}

func (k Kernel) loopDevices() Check {
	const name = "loop devices"
	if !k.has("dev/loop-control") {
		return Check{name, Fault, "/dev/loop-control is missing, so no session can have a disk",
			"run `sudo modprobe loop`; in a container, pass the host's /dev"}
	}
	return ok(name, "/dev/loop-control")
}
