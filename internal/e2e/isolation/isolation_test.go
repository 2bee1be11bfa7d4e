//go:build e2e

package isolation

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/sys/host"
	"ctrbox/runtimes"
)

func isolationFirstID(bed *testbed.Bed) uint32 {
	bed.T.Helper()
	var identity struct{ FirstID uint32 }
	content, _ := os.ReadFile(filepath.Join(bed.StateDir, "state.json"))
	if err := json.Unmarshal(content, &identity); err != nil {
		bed.T.Fatal(err)
	}
	return identity.FirstID
}

// isolationShell runs bash in a session of any language, and returns the words that it prints.
func isolationShell(server *testbed.Server, session, script string) string {
	server.T.Helper()
	ran := server.Eval(session, script, testbed.Args{"language": "bash"})
	return strings.Join(strings.Fields(ran.Stdout+ran.Stderr), " ")
}

func TestIsolationFromInside(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port
	var hostNamespaces []string
	for _, kind := range []string{"user", "pid", "ipc", "uts", "mnt", "cgroup", "net"} {
		link, err := os.Readlink("/proc/self/ns/" + kind)
		if err != nil {
			t.Fatal(err)
		}
		hostNamespaces = append(hostNamespaces, "-e '"+link+"'")
	}

	bed := testbed.New(t)
	server := bed.Serve()
	for _, r := range runtimes.Languages() {
		server.Create(r.Name, r.Name)
		first := isolationFirstID(bed)
		for _, c := range []struct{ name, script, want string }{
			{"ids", "id -u; id -G; tail -n +2 /proc/self/uid_map; cat /proc/self/gid_map", fmt.Sprintf("1000 1000 1 %d 32767 0 %d 65536", first+1, first)},
			{"root's id", fmt.Sprintf("read -r root host count </proc/self/uid_map; echo $root $(((host - %d) / 32768)) $count", first), "0 1 1"},
			{"ordinary timers", "cat /proc/self/timerslack_ns", "50000"},
			{"no capabilities", "grep -h ^Cap /proc/{1,self}/status | cut -f2 | uniq -c", "10 0000000000000000"},
			{"no new privileges", "grep -hE '^(NoNewPrivs|Seccomp):' /proc/{1,self}/status", "NoNewPrivs: 1 Seccomp: 2 NoNewPrivs: 1 Seccomp: 2"},
			{"no way to root", `perl -e '$> = 0; $) = "0 0"; print "$> ", $) + 0'`, "1000 1000"},
			{"own namespaces", "readlink /proc/self/ns/* | grep -cF " + strings.Join(hostNamespaces, " ") + "; uname -n", "0 sandbox"},
			{
				"read-only root", "touch /a /var/tmp/a /dev/a /ctrbox/{bin,packages,host}/a 2>&1 | grep -c 'Read-only file system'", "6",
			},
			{
				"writable places", `for m in $(cut -d' ' -f2 /proc/mounts | sort -u); do [ ! -d $m ] || [ ! -w $m ] || echo $m; done`,
				"/ctrbox/call /dev/mqueue /dev/shm /home/sandbox /home/user /tmp /workspace",
			},
			{"no set-uid files or devices there", `grep -E ' /(workspace|home/sandbox|tmp|dev/shm|ctrbox/\w+) ' /proc/mounts | grep -vc nosuid,nodev`, "0"},
			{"devices", "for d in /dev/* /dev/pts/*; do [ -L $d ] || [ ! -b $d -a ! -c $d ] || echo $d; done | sort",
				"/dev/full /dev/null /dev/pts/ptmx /dev/random /dev/tty /dev/urandom /dev/zero"},
			{"interfaces", "ls -d /sys/class/net/*/ | while read i; do (( $(<${i}flags) & 1 )) && echo $i; done; wc -l </proc/net/route", "/sys/class/net/lo/ 1"},
			{"the host's listener", fmt.Sprintf("(: </dev/tcp/127.0.0.1/%d) 2>&1 | grep -om1 'Connection refused'", port), "Connection refused"},
			{
				"masked paths", "cat /proc/{cmdline,interrupts,kallsyms,kcore,keys,key-users,timer_list} 2>/dev/null | head -c 9; " +
					"ls -A /proc/{acpi,scsi}/* /sys/firmware/* /sys/devices/virtual/{dmi,powercap}/* 2>/dev/null", "",
			},
			{"the kernel's controls", `grep -E ' /(proc/sys|sys) ' /proc/mounts | grep -c ' ro,'; find /proc/sys /proc/sysrq-trigger -writable 2>/dev/null`, "2"},
			{"rlimits", "for r in n c e r i q; do ulimit -H$r; done; (ulimit -n 4097) 2>/dev/null || echo fixed", "4096 0 0 0 1024 204800 fixed"},
		} {
			if got := isolationShell(server, r.Name, c.script); got != c.want {
				t.Errorf("%s, %s: got %q, not %q", r.Name, c.name, got, c.want)
			}
		}
	}

	var pids []int
	for sandbox := range bed.Cgroup().Children() {
		pids = append(pids, bed.Processes(sandbox)...)
	}
	if len(pids) < len(runtimes.Languages()) {
		t.Errorf("the host sees only the processes %v in the sandboxes", pids)
	}
	for _, pid := range pids {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if len(status) > 0 && !strings.Contains(string(status), fmt.Sprintf("Uid:\t%[1]d\t%[1]d\t%[1]d\t%[1]d\n", isolationFirstID(bed)+1000)) {
			t.Errorf("on the host, the process %d has the uid %d", pid, host.Number(fmt.Sprintf("/proc/%d/status", pid), "Uid:"))
		}
	}
	if real, err := user.LookupId(strconv.Itoa(int(isolationFirstID(bed) + 1000))); err == nil {
		t.Errorf("sandboxes run as the host's user %s", real.Username)
	}
}

func TestIsolationFromTheHostAndOtherSandboxes(t *testing.T) {
	bed := testbed.New(t, "MARK_OF_HOST=mark-host")
	hostPath := testbed.WriteHostFile(t, filepath.Join(bed.StateDir, "mark-file"), "")
	server := bed.Serve()
	server.Create("neighbour", "python", testbed.Args{"env": map[string]string{"MARK": "mark-variable"}})
	testbed.WantShown(t, server.Eval("neighbour", `
import socket, subprocess
for folder in ("/workspace", "/home/sandbox", "/tmp", "/dev/shm"): open(folder + "/mark-file", "w").close()
held = [socket.create_server(("127.0.0.1", 8000)), socket.socket(socket.AF_UNIX), subprocess.Popen(["mark-process", "600"], executable="sleep")]
held[1].bind("\0mark-socket")
subprocess.run(["ipcmk", "-Q"], capture_output=True).returncode`), "0")

	// The pattern does not match itself.
	look := fmt.Sprintf(`ls %s %s 2>/dev/null
find / \( -path /proc -o -path /sys -o -path /usr \) -prune -o -name 'mar[k]-*' -print 2>/dev/null
cat /proc/[0-9]*/{cmdline,environ} /proc/net/unix 2>/dev/null | tr '\0' '\n' | grep -a -e 'mar[k]-' -e '^CTRBO[X]_'
ls -l /proc/self/fd/ | grep -e socket: -e %[2]s
tail -qn +2 /proc/sysvipc/* /proc/net/tcp
echo $(cat /proc/1/comm) $(grep -ls ^Name:.ctrbox$ /proc/[0-9]*/status)`, hostPath, bed.StateDir)
	testbed.PrintsExactly("ctrbox-agent\n")(t, server.Run("bash", look))
	server.Create("s", "python")
	if got := isolationShell(server, "s", look); got != "ctrbox-agent" {
		t.Errorf("a session sees %s", got)
	}
	testbed.Contains(t, isolationShell(server, "neighbour", look), "/workspace/mark-file", "mark-variable", "mark-process", "mark-socket", ":1F40")
}

func TestIsolationFromTheHostsOtherUsers(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	server.Create("s", "bash")
	testbed.PrintsExactly("")(t, server.Eval("s", "for f in . ~ /tmp /dev/shm; do chmod 777 $f 2>/dev/null; echo secret >$f/mine; chmod 666 $f/mine; done"))
	sandbox := testbed.LatestEvent(bed, "POOL_ACQUIRE").ContainerID

	reachable := func(uid uint32, path string) bool {
		probe := exec.Command("test", "-r", path, "-o", "-w", path)
		probe.Dir, probe.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
		if err := probe.Run(); probe.ProcessState == nil {
			t.Fatal(err)
		}
		return probe.ProcessState.Success()
	}
	for _, pattern := range []string{
		bed.StateDir + "/run/sandboxes/*/*/mine", bed.StateDir + "/run/sandboxes/*/agent.sock", bed.StateDir + "/run/disks/*/*/mine",
		bed.StateDir + "/disks/*/*.ext4", bed.StateDir + "/run/scratch/*/seccomp", bed.StateDir + "/audit/*.jsonl",
		fmt.Sprintf("/proc/%d/root/workspace/mine", bed.Processes(sandbox)[0]),
	} {
		paths, _ := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Errorf("nothing matches %s", pattern)
		}
		for _, path := range paths {
			const nobody = 65534
			if !reachable(0, path) || reachable(1000, path) || reachable(nobody, path) {
				t.Errorf("%s is not root's alone", path)
			}
		}
	}
}

func TestIsolationASessionGetsASandboxThatNeverRanCode(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	server.Run("python", "1")
	used := testbed.LatestEvent(bed, "POOL_ACQUIRE").ContainerID
	testbed.Eventually(t, "the sandbox is scrubbed", func() bool { return testbed.PoolStats(server).Available > 0 })
	server.Create("s", "python")
	if got := testbed.LatestEvent(bed, "POOL_ACQUIRE"); got.ContainerID == used || got.Details["reused"] != false {
		t.Errorf("%+v", got)
	}
}
