package doctor

import (
	"maps"
	"strings"
	"testing"
	"testing/fstest"
)

func TestKernelChecks(t *testing.T) {
	const absent, swaps = "absent", "Filename Type\n/swapfile file\n"
	healthy := map[string]string{
		"sys/fs/cgroup/cgroup.controllers":       "cpuset cpu io memory pids\n",
		"proc/swaps":                             "Filename Type\n",
		"proc/sys/user/max_user_namespaces":      "7000\n",
		"proc/sys/kernel/osrelease":              "6.8.0-45-generic\n",
		"proc/sys/kernel/seccomp/actions_avail":  "errno user_notif allow\n",
		"sys/module/apparmor/parameters/enabled": "Y\n",
		"proc/self/attr/current":                 "unconfined\n",
		"dev/loop-control":                       "",
	}
	for _, c := range []struct {
		change map[string]string
		want   string
	}{
		{nil, ""},
		{map[string]string{"sys/fs/cgroup/cgroup.controllers": "cpuset io pids"}, "cgroup memory fault, cgroup cpu fault"},
		{map[string]string{
			"sys/fs/cgroup/cgroup.controllers": absent, "sys/fs/cgroup/memory/memory.limit_in_bytes": "",
			"sys/fs/cgroup/pids/tasks": "", "sys/fs/cgroup/cpu/tasks": "",
		}, "cgroup cpu fault, cgroup freezer fault"},
		{map[string]string{"proc/swaps": swaps}, "cgroup swap fault"},
		{map[string]string{"proc/swaps": swaps, "sys/fs/cgroup/init.scope/memory.swap.max": "max"}, ""},
		{map[string]string{"proc/sys/user/max_user_namespaces": absent}, "user namespaces fault"},
		{map[string]string{"proc/sys/kernel/osrelease": "5.4.0-200"}, "seccomp fault"},
		{map[string]string{"proc/self/attr/current": "snap.code.code (enforce)\n"}, "AppArmor warning"},
	} {
		files, root := maps.Clone(healthy), fstest.MapFS{}
		maps.Copy(files, c.change)
		for name, content := range files {
			if content != absent {
				root[name] = &fstest.MapFile{Data: []byte(content)}
			}
		}
		var found []string
		for _, check := range (Kernel{root}).Checks() {
			if check.Status != OK {
				found = append(found, check.Name+" "+string(check.Status))
			}
		}
		if got := strings.Join(found, ", "); got != c.want {
			t.Errorf("%v gives %q, want %q", c.change, got, c.want)
		}
	}
}

func TestAtLeast(t *testing.T) {
	for version, want := range map[string]bool{"1.6.20~ds1": true, "v2.1.4": true, "1.10": true, "1.6": true, "v1.5.13": false, "": false} {
		if atLeast(version, 1, 6) != want {
			t.Errorf("%q", version)
		}
	}
}
