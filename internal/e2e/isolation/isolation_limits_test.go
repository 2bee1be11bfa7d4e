//go:build e2e

package isolation

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/sandbox/cgroup"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/host"
)

// isolationFillPids starts processes until the kernel refuses one, or 600 run.
const isolationFillPids = `
import posix, signal
for started in range(600):
    try: posix.posix_spawn("/bin/sleep", ["sleep", "600"], {})
    except BlockingIOError: break
`

// isolationCgroup reads one of a sandbox's limits from the kernel. A missing file and "max" are errors.
func isolationCgroup(bed *testbed.Bed, sandbox, controller, v1, v2 string) (limit int64, err error) {
	path := filepath.Join("/sys/fs/cgroup", controller, string(bed.Cgroup()), sandbox, v1)
	if cgroup.Unified() {
		path = filepath.Join("/sys/fs/cgroup", string(bed.Cgroup()), sandbox, v2)
	}
	content, err := os.ReadFile(path)
	if err == nil {
		_, err = fmt.Sscan(string(content), &limit)
	}
	return limit, err
}

func TestIsolationLimitsHoldAtEachLevelAndAsOverridden(t *testing.T) {
	for _, c := range []struct {
		settings           string
		memory, pids, disk int64
		cpus               float64
	}{
		{"CTRBOX_SECURITY=strict", 256, 64, 256, 0.5},
		{"CTRBOX_SECURITY=standard", 512, 100, 1024, 1},
		{"CTRBOX_SECURITY=permissive", 1024, 512, 8192, 2},
		{"CTRBOX_LIMITS_MEMORY=128MiB CTRBOX_LIMITS_PIDS=40 CTRBOX_LIMITS_WORKSPACE=64MiB CTRBOX_LIMITS_CPUS=0.25", 128, 40, 64, 0.25},
	} {
		t.Run(c.settings, func(t *testing.T) {
			bed := testbed.New(t, strings.Fields(c.settings)...)
			server := bed.Serve()
			server.Create("s", "python")
			sandbox := testbed.LatestEvent(bed, "POOL_ACQUIRE").ContainerID

			swap, err := isolationCgroup(bed, sandbox, "memory", "memory.memsw.limit_in_bytes", "memory.swap.max")
			if !cgroup.Unified() {
				swap -= c.memory << 20
			}
			// A kernel that does not account for swap has no such file, which is safe only on a host without swap.
			if needless := os.IsNotExist(err) && !host.HasSwap(); !needless && (err != nil || swap != 0) {
				t.Errorf("the sandbox may swap %d bytes (%v)", swap, err)
			}
			if quota, err := isolationCgroup(bed, sandbox, "cpu", "cpu.cfs_quota_us", "cpu.max"); quota != int64(c.cpus*100_000) {
				t.Errorf("the CPU quota is %d (%v)", quota, err)
			}
			testbed.WantShown(t, server.Eval("s",
				fmt.Sprintf("from shutil import disk_usage as u\n0.85 < (u('.').used + u('.').free) / (%d << 20) <= 1, u('/tmp').total >> 20", c.disk)),
				fmt.Sprintf("(True, %d)", c.memory/2))

			testbed.WantShown(t, server.Eval("s", fmt.Sprintf("len(b'x' * (%d << 19)) >> 19", c.memory)), fmt.Sprint(c.memory))
			if ran := server.Eval("s", fmt.Sprintf("b'x' * (%d << 20)", c.memory)); !ran.OOMKilled {
				t.Errorf("%.300s", ran.Text())
			}
			// The agent's threads and the interpreter count too.
			ran := server.Eval("s", isolationFillPids+fmt.Sprintf("%d - 20 < started < %[1]d", c.pids))
			testbed.WantShown(t, ran, "True")
			testbed.HasNote(t, ran, fmt.Sprintf("limit of %d processes", c.pids))
		})
	}
}

// A slow host only lowers the share, so this cannot fail by chance.
func TestIsolationOfCPUTime(t *testing.T) {
	server := testbed.New(t, "CTRBOX_LIMITS_CPUS=0.2").Serve()
	testbed.WantShown(t, server.Run("python", `
import time
began, used = time.monotonic(), time.process_time()
while time.process_time() - used < 0.3: pass
0.3 / (time.monotonic() - began) < 0.27`), "True")
}

// isolationOwnIDs gives a new bed a range of ids that no other has, so that it can use up a quota of its user.
func isolationOwnIDs(t *testing.T, bed *testbed.Bed) {
	t.Helper()
	identity := fmt.Sprintf(`{"format":1,"id":%q,"firstId":%d}`, state.RandomID(6), 0x7800_0000+rand.IntN(1024)<<16)
	if err := os.WriteFile(filepath.Join(bed.StateDir, "state.json"), []byte(identity), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestIsolationWhileANeighbourExhaustsItsLimits(t *testing.T) {
	bed := testbed.New(t, "CTRBOX_LIMITS_MEMORY=128MiB", "CTRBOX_LIMITS_PIDS=40", "CTRBOX_LIMITS_WORKSPACE=32MiB", "CTRBOX_LIMITS_CPUS=0.5")
	isolationOwnIDs(t, bed)
	server := bed.Serve()
	server.Create("hog", "python")
	server.Create("calm", "python")
	server.Eval("calm", "import ctypes, os, subprocess; k = 0")

	const fillFile = "def fill(path):\n    with open(path, 'wb', 0) as f:\n        for _ in range(100): f.write(bytes(1 << 20))\n"
	for round, c := range []struct{ name, code, shows string }{
		{"memory", "b'x' * (200 << 20)", `"oomKilled":true`},
		{"disk", fillFile + "fill('big')", "disk limit of 32 MiB"},
		{"tmpfs", "fill('/tmp/big')", "limit of 64 MiB"},
		{"queued signals", `
import signal, threading
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
for _ in range(2000): signal.pthread_kill(threading.get_ident(), signal.SIGRTMIN)`, "BlockingIOError"},
		{"message queues", "import ctypes; -1 in [ctypes.CDLL(None).mq_open(b'/%d' % n, 0o102, 0o600, None) for n in range(4)]", `"result":"True"`},
		{"inotify instances", "sum(ctypes.CDLL(None).inotify_init1(0) >= 0 for _ in range(20))", `"result":"16"`},
		{"descriptors in flight", `
import socket
near, far = socket.socketpair()
for _ in range(30): socket.send_fds(near, [b"x"], [0] * 250)`, "Too many references"},
		{"pids", isolationFillPids, "limit of 40 processes"},
	} {
		if ran := server.Eval("hog", c.code); !strings.Contains(ran.Text(), c.shows) {
			t.Fatalf("the limit of %s does not hold: %.1000s", c.name, ran.Text())
		}
		testbed.WantShown(t, server.Eval("calm", "k += 1; k"), fmt.Sprint(round+1))
	}
	if ran := server.Eval("hog", "while True: pass", testbed.Args{"wait": 1, "timeout": 600_000}); !ran.Running {
		t.Fatal(ran.Text())
	}

	const ordinary = `
import ctypes, signal, subprocess, threading
children = [subprocess.Popen(["cat"], stdin=subprocess.PIPE) for _ in range(20)]
for child in children: child.communicate()
signal.signal(signal.SIGRTMIN, lambda *_: None); signal.pthread_kill(threading.get_ident(), signal.SIGRTMIN)
assert ctypes.CDLL(None).mq_open(b"/q", 0o102, 0o600, None) >= 0 and ctypes.CDLL(None).inotify_init1(0) >= 0
[open(path, "wb").write(b"x" * (20 << 20)) >> 20 for path in ("a", "/tmp/a")]`
	testbed.WantShown(t, server.Eval("calm", ordinary), "[20, 20]")
	testbed.WantShown(t, server.Run("python", ordinary), "[20, 20]")
}

func TestIsolationAgentOutlivesEachLimit(t *testing.T) {
	const fillTmp = "import subprocess\nfor n in range(2): subprocess.run(f'head -c 200M /dev/zero >/tmp/{n}', shell=True)\n"
	for _, c := range []struct{ name, before, during, note string }{
		{
			"pids", isolationFillPids,
			"import time\nwhile True:\n    try: posix.posix_spawn('/bin/sleep', ['sleep', '600'], {})\n    except OSError: time.sleep(0.001)", "limit of 64 processes",
		},
		{"tmpfs", fillTmp, "import time; time.sleep(600)", "/tmp and /dev/shm"},
		{
			"memory", fillTmp + "subprocess.run(['python3', '-c', 'b\"x\" * (300 << 20)'])",
			"while True: subprocess.run('echo 1000 >/proc/self/oom_score_adj; exec python3 -c \"b\\'x\\' * (300 << 20)\"', shell=True)", "memory limit",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			bed := testbed.New(t, "CTRBOX_LIMITS_MEMORY=192MiB", "CTRBOX_LIMITS_PIDS=64")
			server := bed.Serve()
			server.Create("s", "python")
			testbed.HasNote(t, server.Eval("s", c.before), c.note)
			if t.Failed() {
				return
			}
			server.Eval("s", c.during, testbed.Args{"wait": 1, "timeout": 600_000})

			content := strings.Repeat("0123456789abcdef", 16<<10)
			var calls []*mcpclient.Pending
			for n := range 24 {
				name := fmt.Sprint("folder/", n)
				calls = append(calls, server.Begin("sandbox_file_ops", testbed.FileOp("s", "write", name, "content", content)),
					server.Begin("sandbox_file_ops", testbed.FileOp("s", "list", ".", "recursive", true)))
			}
			for _, call := range calls {
				if reply := server.Finish(call); reply.IsError {
					t.Fatal(reply.Text())
				}
			}
			if testbed.ReadText(server, "s", "folder/23") != content {
				t.Error("a file came back changed")
			}
			server.Act("reset", "s")
			testbed.WantShown(t, server.Eval("s", "import os; len(os.listdir('folder'))"), "24")
			if made := testbed.LoggedEvents(bed, "POOL_ACQUIRE"); len(made) != 1 {
				t.Errorf("the session needed %d sandboxes", len(made))
			}
		})
	}
}

// System V memory belongs to no process, so the OOM killer cannot win it back.
func TestIsolationASessionRecoversFromMemoryThatNoProcessHolds(t *testing.T) {
	server := testbed.New(t, "CTRBOX_LIMITS_MEMORY=128MiB").Serve()
	server.Create("s", "python")
	ran := server.Eval("s", `
import ctypes
open("kept", "w").close()
libc = ctypes.CDLL(None); libc.shmat.restype = ctypes.c_void_p
for _ in range(200):
    at = libc.shmat(libc.shmget(0, 1 << 20, 0o600), None, 0)
    ctypes.memset(at, 1, 1 << 20); libc.shmdt(ctypes.c_void_p(at))`)
	if !ran.OOMKilled {
		t.Fatal(ran.Text())
	}
	server.Act("reset", "s")
	testbed.WantShown(t, server.Eval("s", "import os; len(b'x' * (64 << 20)) >> 20, os.listdir()"), "(64, ['kept'])")
}
