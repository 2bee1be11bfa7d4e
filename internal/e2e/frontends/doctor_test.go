//go:build e2e

package frontends

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"ctrbox/internal/cli/doctor"
	"ctrbox/internal/e2e/testbed"
)

// doctorFinds runs `ctrbox doctor` in a mount namespace of its own, after a script has spoilt that. The script
// has ctrbox in $0, and a folder in $scratch.
func doctorFinds(t *testing.T, bed *testbed.Bed, spoil string, flags ...string) map[string]doctor.Check {
	t.Helper()
	command := exec.Command("unshare", append([]string{"--mount", "sh", "-ec", spoil + "\nexec \"$0\" doctor --json \"$@\"", testbed.Binary()}, flags...)...)
	if spoil == "" {
		command = bed.Command(append([]string{"doctor", "--json"}, flags...)...)
	}
	command.Env = bed.With(t, "scratch="+t.TempDir()).Env
	output, err := command.Output()
	var report doctor.Report
	if json.Unmarshal(output, &report) != nil {
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			output = exit.Stderr
		}
		t.Fatalf("%v: %s", err, output)
	}
	found, faults := map[string]doctor.Check{}, 0
	for _, check := range report.Checks {
		found[check.Name] = check
		if check.Status == doctor.Fault {
			faults++
		}
		if (check.Status == doctor.Fault || check.Status == doctor.Warning) == (check.Remedy == "") {
			t.Errorf("the remedy of %+v", check)
		}
	}
	if code := command.ProcessState.ExitCode(); report.Healthy != (faults == 0) || code != min(faults, 1) {
		t.Errorf("exit code %d: %s", code, output)
	}
	return found
}

func TestDoctorEndsInARealRunAndLeavesNoSession(t *testing.T) {
	bed := testbed.New(t)
	found := doctorFinds(t, bed, "", "--offline")
	const checks = "containerd,runc,snapshotter,cgroup memory,cgroup pids,cgroup cpu,user namespaces,seccomp,AppArmor,loop devices,images,run"
	for name := range strings.SplitSeq(checks, ",") {
		if found[name].Status != doctor.OK {
			t.Errorf("%s: %+v", name, found[name])
		}
	}
	if sessions := bed.Must("sessions", "list", "--json"); sessions != "[]\n" {
		t.Error(sessions)
	}
	output := bed.With(t, "CTRBOX_NAMESPACE=ctrbox-test-empty").Run(nil, "doctor", "--offline")
	if testbed.Contains(t, output.Stdout, "fault    images", "remedy: run `ctrbox images build`", "skipped  run"); output.ExitCode != 1 {
		t.Errorf("%+v", output)
	}
}

func TestDoctorNamesEachFaultAndItsRemedy(t *testing.T) {
	// With no containerd behind it, a spoilt ctrbox starts nothing.
	bed := testbed.New(t)
	bed = bed.With(t, "CONTAINERD_ADDRESS="+bed.StateDir+"/absent.sock")
	const sbin = "PATH=$PATH:/usr/sbin:/sbin; "
	for _, c := range []struct{ check, spoil, says string }{
		{"containerd", ":", "start containerd"},
		{"configuration", "export CTRBOX_SECURITY=lax", "strict"},
		{"runc", `printf '#!/bin/sh\necho runc version 1.0.3' >"$scratch/runc"; chmod +x "$scratch/runc"; PATH=$scratch:$PATH`, "1.1 or later"},
		{"mkfs.ext4", sbin + `while found=$(command -v mkfs.ext4) && [ -x "$found" ]; do mount --bind /dev/null "$found"; hash -r; done`, "e2fsprogs"},
		{"cgroup memory", "mount -t tmpfs none /sys/fs/cgroup", "cgroup_enable=memory"},
		{"user namespaces", `echo 0 >"$scratch/0"; mount --bind "$scratch/0" /proc/sys/user/max_user_namespaces`, "sysctl"},
		{"seccomp", "mount --bind /dev/null /proc/sys/kernel/seccomp/actions_avail", "CONFIG_SECCOMP_FILTER"},
		{"loop devices", "mount -t tmpfs none /dev; : >/dev/null", "modprobe loop"},
		{"disk", `mount -t tmpfs -o size=8m none "$CTRBOX_STATE_DIR"`, "make room"},
		{"daemon", `mount -t tmpfs none /run; cp "$0" /run/ctrbox-copy; export CTRBOX_SOCKET=/run/absent.sock
			exec setpriv --reuid 65534 --regid 65534 --clear-groups /run/ctrbox-copy doctor --json --offline`, "sudo"},
	} {
		t.Run(c.check, func(t *testing.T) {
			found := doctorFinds(t, bed, c.spoil, "--offline")
			if check := found[c.check]; check.Status != doctor.Fault || !strings.Contains(check.Detail+check.Remedy, c.says) || found["run"].Status != doctor.Skipped {
				t.Errorf("%+v", found)
			}
		})
	}
}

func TestDoctorAsksTheHostsMirrors(t *testing.T) {
	mirror := httptest.NewServer(http.NotFoundHandler())
	defer mirror.Close()
	url, empty := strings.Replace(mirror.URL, "//", "//ada:secret@", 1), t.TempDir()
	bed := testbed.New(t, "GOSUMDB=off", "CTRBOX_SECURITY=lax")
	for name := range strings.FieldsSeq("CTRBOX_DEBIAN_MIRROR UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL npm_config_registry GOPROXY") {
		bed = bed.With(t, name+"="+url)
	}
	bed = bed.With(t, "HOME="+empty, "CARGO_HOME="+empty, "npm_config_userconfig="+empty+"/npmrc")
	if check := doctorFinds(t, bed, "")["registries"]; check.Status != doctor.OK || "http://"+check.Detail != mirror.URL {
		t.Errorf("%+v", check)
	}
	mirror.Close()
	if check := doctorFinds(t, bed, "")["registries"]; check.Status != doctor.Warning || !strings.Contains(check.Detail, "refused") ||
		strings.Contains(check.Detail, "secret") {
		t.Errorf("%+v", check)
	}
}
