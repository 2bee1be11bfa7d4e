//go:build e2e

package isolation

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/sandbox/cgroup"
)

func TestIsolationASandboxSeesOnlyItsOwnCgroup(t *testing.T) {
	server := testbed.New(t, "CTRBOX_LIMITS_MEMORY=300MiB").Serve()
	server.Create("neighbour", "bash")
	server.Create("bash", "bash")
	// These are the files from which the JVM, DuckDB and .NET size themselves.
	limits, want := "cat memory/memory.limit_in_bytes pids/pids.max cpu/cpu.cfs_{quota,period}_us", "314572800 100 100000 100000"
	if cgroup.Unified() {
		limits = "cat memory.max pids.max cpu.max"
	}
	for _, c := range []struct{ name, script, want string }{
		{"limits", limits, want},
		{"its place in each hierarchy", `cut -d: -f3 /proc/self/cgroup | sort -u; awk '/ - cgroup2? / { print $4 }' /proc/self/mountinfo | sort -u`, "/ /"},
		{"one cgroup in each hierarchy", `echo $(($(find . -name cgroup.procs | wc -l) - $(grep -c ' - cgroup2\? ' /proc/self/mountinfo)))`, "0"},
		{"no process of another", `for f in $(find . -name cgroup.procs); do grep -qx 1 $f && ! grep -qx 0 $f || echo $f; done`, ""},
		{"read-only", `awk '/ - cgroup2? / && $6 !~ /^ro,/' /proc/self/mountinfo; find . ! -type l -writable`, ""},
	} {
		if got := isolationShell(server, "bash", "cd /sys/fs/cgroup; "+c.script); got != c.want {
			t.Errorf("%s: got %q, not %q", c.name, got, c.want)
		}
	}
}
