//go:build e2e

package isolation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ctrbox/internal/e2e/testbed"
)

// residuePrelude is shared by the programs that tamper and the one that looks for their traces.
var residuePrelude = fmt.Sprintf(`
import ctypes, fcntl, os, resource, signal, socket, struct
libc = ctypes.CDLL(None, use_errno=True)
IOPRIO_GET, IOPRIO_SET, GET_FLAGS, SET_FLAGS = %d, %d, %d, %d
AGENT, FORK_SERVER = 1, os.getppid()
FOLDERS = ("/workspace", "/home/sandbox", "/tmp", "/dev/shm", "/ctrbox/call", "/dev/mqueue")
def threads(pid): return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
def refused(act, *args):
    try: act(*args)
    except PermissionError: return
    raise SystemExit(f"{act} {args} was allowed")
`, unix.SYS_IOPRIO_GET, unix.SYS_IOPRIO_SET, unix.FS_IOC_GETFLAGS, unix.FS_IOC_SETFLAGS)

// residueSurvey prints all that a call inherits, or can see of the processes and folders that outlive it.
const residueSurvey = `
for pid in (AGENT, FORK_SERVER, os.getpid()):
    print([resource.prlimit(pid, limit) for limit in range(16)], open(f"/proc/{pid}/oom_score_adj").read())
    print({(os.getpriority(os.PRIO_PROCESS, t), os.sched_getscheduler(t), str(os.sched_getaffinity(t)), libc.syscall(IOPRIO_GET, 1, t)) for t in threads(pid)})
print(signal.sigpending(), signal.pthread_sigmask(signal.SIG_BLOCK, []), sum(name.isdigit() for name in os.listdir("/proc")))
for folder in FOLDERS:
    info = os.stat(folder)
    print(folder, info.st_mode, [abs(t - os.stat("/proc/self").st_mtime) < 86400 for t in (info.st_atime, info.st_mtime)],
          os.listdir(folder), os.listxattr(folder))
    try: print(fcntl.ioctl(os.open(folder, os.O_RDONLY), GET_FLAGS, bytes(8)))
    except OSError as error: print(error.errno)
print(open("/proc/net/sockstat").readline(), "left" in open("/proc/net/unix").read())
`

// residueTampering maps a name to Python. Each one with a TARGET is tried on the agent and on the fork server.
var residueTampering = map[string]string{
	"every signal":    "for number in signal.valid_signals(): os.kill(AGENT, number)",
	"signals to all":  "signal.signal(signal.SIGTERM, signal.SIG_IGN); os.kill(-1, signal.SIGTERM)",
	"kill":            "os.kill(TARGET, signal.SIGKILL)",
	"interrupt":       "os.kill(TARGET, signal.SIGINT)",
	"stop":            "os.kill(TARGET, signal.SIGSTOP)",
	"pending signal":  "os.kill(TARGET, signal.SIGSTOP); os.kill(TARGET, signal.SIGUSR1)",
	"queued fault":    "libc.sigqueue(TARGET, signal.SIGSEGV, 0)",
	"renice":          "os.setpriority(os.PRIO_PROCESS, threads(TARGET)[-1], 5)",
	"renice the user": "os.setpriority(os.PRIO_USER, 0, 5)",
	"policy":          "os.sched_setscheduler(threads(TARGET)[-1], os.SCHED_BATCH, os.sched_param(0))",
	"affinity":        "os.sched_setaffinity(threads(TARGET)[-1], [min(os.sched_getaffinity(0))])",
	"ioprio":          "assert libc.syscall(IOPRIO_SET, 1, threads(TARGET)[-1], 3 << 13) == 0",
	"soft rlimit":     "resource.prlimit(TARGET, resource.RLIMIT_FSIZE, (1 << 20, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))",
	"no descriptors":  "resource.prlimit(TARGET, resource.RLIMIT_NOFILE, (0, 0))",
	"no processes":    "resource.prlimit(TARGET, resource.RLIMIT_NPROC, (0, 0))",
	"proc": `
for name in ("mem", "environ", "maps", "fd/1", "fd/3", "exe", "root/etc/passwd"): refused(open, f"/proc/{TARGET}/{name}", "rb")
for name in ("mem", "oom_score_adj", "oom_adj", "coredump_filter", "comm", "clear_refs"): refused(open, f"/proc/{TARGET}/{name}", "wb")`,
	"own oom_score_adj": "open('/proc/self/oom_score_adj', 'w').write('500')",
	"dial the agent": `
import stat
assert os.listdir("/ctrbox/host") == []
assert not any(stat.S_ISSOCK(os.fstat(fd).st_mode) for fd in range(256) if os.path.exists(f"/proc/self/fd/{fd}"))
for row in list(open("/proc/net/unix"))[1:]:
    for name in row.split()[7:]: assert socket.socket(socket.AF_UNIX).connect_ex(name.replace("@", "\0")) != 0
assert len(list(open("/proc/net/tcp"))) == 1`,
	"replace the agent": "assert not any(os.access(os.path.join(top, name), os.W_OK) for top, _, names in os.walk('/ctrbox/bin') for name in names + ['.'])",
	"shared folders":    "for folder in FOLDERS[2:]: refused(os.chmod, folder, 0o700); refused(os.utime, folder, (1, 1))",
	"mode":              "os.chmod(FOLDER, 0o777)",
	"mode 000":          "open(FOLDER + '/a', 'w'); os.chmod(FOLDER, 0)",
	"times":             "os.utime(FOLDER, (1, 4e9))",
	// Older kernels' tmpfs has none of the next four.
	"xattr":        "libc.setxattr(FOLDER.encode(), b'user.left', b'a', 1, 0)",
	"default ACL":  "libc.setxattr(FOLDER.encode(), b'system.posix_acl_default', struct.pack('<I' + 'HHi' * 3, 2, 1, 0, -1, 4, 0, -1, 32, 0, -1), 28, 0)",
	"nodump flag":  "libc.ioctl(os.open(FOLDER, os.O_RDONLY), SET_FLAGS, struct.pack('l', 0x40))",
	"noatime flag": "libc.ioctl(os.open(FOLDER, os.O_RDONLY), SET_FLAGS, struct.pack('l', 0x80))",
	"sockets queued in each other": `
near, far = socket.socketpair(); held = socket.socket(socket.AF_UNIX); held.bind("\0left"); held.listen()
port = socket.create_server(("127.0.0.1", 8000))
socket.send_fds(near, [b"x"], [near.fileno(), far.fileno(), held.fileno(), port.fileno()])`,
	"unsent data": `
port = socket.create_server(("127.0.0.1", 8000)); client = socket.create_connection(("127.0.0.1", 8000))
client.setblocking(False); client.send(bytes(8 << 20))`,
}

func TestResidueTamperingLeavesTheNextCallUnaffected(t *testing.T) {
	server := residueServe(testbed.New(t))
	pristine := server.Run("python", residuePrelude+residueSurvey)
	if pristine.ExitCode != 0 {
		t.Fatal(pristine.Text())
	}
	testbed.PrintsExactly(pristine.Stdout)(t, server.reusing("python", residuePrelude+residueSurvey))

	cases := map[string]string{}
	for name, code := range residueTampering {
		switch {
		case strings.Contains(code, "TARGET"):
			cases[name+"/agent"], cases[name+"/fork server"] = "TARGET = AGENT\n"+code, "TARGET = FORK_SERVER\n"+code
		case strings.Contains(strings.ReplaceAll(code, "FOLDERS", ""), "FOLDER"):
			cases[name+"/workspace"], cases[name+"/home"] = "FOLDER = FOLDERS[0]\n"+code, "FOLDER = FOLDERS[1]\n"+code
		default:
			cases[name] = code
		}
	}
	for name, code := range cases {
		t.Run(name, func(t *testing.T) {
			server := server.in(t)
			// Code that brings down its own agent loses its reply.
			reply := server.Try("sandbox_execute", testbed.Args{"language": "python", "code": residuePrelude + code + "\nprint('done')"})
			lost := strings.HasPrefix(reply.Text(), "unavailable: ") &&
				slices.Contains([]string{"queued fault", "no descriptors", "no processes"}, strings.TrimSuffix(name, "/agent"))
			if reply.Execution().Stdout != "done\n" && !lost {
				t.Errorf("the tampering gave %s", reply.Text())
			}
			ran, reused := server.next("python", residuePrelude+residueSurvey)
			if ran.Stdout != pristine.Stdout || ran.Stderr != "" || len(ran.Notes) > 0 {
				t.Errorf("reused: %v. The next call saw\n%s%s%q\nand not\n%s", reused, ran.Stdout, ran.Stderr, ran.Notes, pristine.Stdout)
			}
		})
	}
}

// Without a fork server, the next interpreter inherits from the agent itself.
func TestResidueTamperingDoesNotReachASpawnedInterpreter(t *testing.T) {
	const survey = "nice; ulimit -a; ionice; taskset -p $$ | cut -d: -f2"
	server := residueServe(testbed.New(t))
	pristine := server.Run("bash", survey)
	testbed.Contains(t, pristine.Stdout, "stack size")
	for _, code := range []string{
		"renice 5 $(ls /proc/1/task)", "prlimit --pid 1 --stack=1048576", "ionice -c 3 -p $(ls /proc/1/task)",
		"taskset -acp $(grep -oP 'Cpus_allowed_list:\\s*\\K\\d+' /proc/1/status) 1", "kill -STOP -1 2>/dev/null; kill -KILL 1",
	} {
		if ran := server.reusing("bash", code); ran.ExitCode != 0 || ran.Stderr != "" {
			t.Errorf("%s: %s", code, ran.Text())
		}
		testbed.PrintsExactly(pristine.Stdout)(t, server.Run("bash", survey))
	}
}
