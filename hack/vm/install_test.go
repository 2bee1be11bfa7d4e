//go:build vm

package vm

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func install(t *testing.T, registry *testbed.Registry) {
	t.Log(shell(t, "uname -r; containerd --version; runc --version | head -n 1"))
	testbed.Contains(t, shell(t, "stat -f -c %T /sys/fs/cgroup; systemctl is-active containerd"), "cgroup2fs", "active")
	const overrides = "/etc/systemd/system/ctrbox.service.d"
	err := errors.Join(os.MkdirAll(overrides, 0o755),
		os.WriteFile(overrides+"/registry.conf", []byte("[Service]\nEnvironment="+strings.Join(registry.Env(), " ")+"\n"), 0o644))
	if err != nil {
		t.Fatal(err)
	}
	shell(t, "useradd -m "+user+"; useradd -m "+stranger+"; ctr -n other leases create --id foreign")
	shell(t, "dpkg --install ctrbox.deb")
	t.Log(shell(t, installer+" --yes --claude code --images python"))

	testbed.Contains(t, shell(t, "id -Gn "+user+"; systemctl is-enabled ctrbox"), " ctrbox", "enabled")
	testbed.Contains(t, shell(t, "stat -c %U:%n "+home+"/ctrbox "+home+"/.claude.json; cat "+home+"/.claude.json /etc/ctrbox/config.toml"),
		user+":"+home+"/ctrbox", user+":"+home+"/.claude.json", `"/usr/bin/ctrbox"`, "path = '"+home+"/ctrbox'", "writable = true")
	if output, err := ctrboxAs(user, "run", "-l", "python", "-c", "print(6 * 7)").CombinedOutput(); err != nil || string(output) != "42\n" {
		t.Fatalf("%v: %s", err, output)
	}
	// ctrbox must use the system's containerd, not the one in the package.
	testbed.Contains(t, shell(t, "ctr -n ctrbox images list -q; test ! -e /var/lib/ctrbox/containerd"), "python")
}

func doctor(t *testing.T) {
	for name, healthy := range map[string]bool{"root": true, user: true, stranger: false} {
		output, err := ctrboxAs(name, "doctor", "--json").Output()
		var report struct{ Healthy bool }
		if json.Unmarshal(output, &report) != nil || report.Healthy != healthy || (err == nil) != healthy {
			t.Errorf("%s: %v: %s", name, err, output)
		}
		if !healthy {
			testbed.Contains(t, string(output), "usermod")
		}
	}
}

func removal(t *testing.T) {
	shell(t, installer+" --uninstall --yes")
	left := shell(t, `
		find /etc /usr /run /var/lib /sys/fs/cgroup -name '*ctrbox*' ! -path '/var/lib/containerd/*' ! -path '/run/containerd/*' \
			! -path '/etc/systemd/system/ctrbox.service.d' ! -path '/run/systemd/*'
		grep -h ctrbox /proc/mounts /etc/group `+home+`/.claude.json || true
		losetup --list
		for kind in containers images content leases; do ctr -n ctrbox $kind list -q; done
		ctr -n ctrbox snapshots list | tail -n +2`)
	if left != "" {
		t.Errorf("these are left:\n%s", left)
	}
	testbed.Contains(t, shell(t, "ctr -n other leases list -q; ls "+home), "foreign", "ctrbox")
}
