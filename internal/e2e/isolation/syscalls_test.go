//go:build e2e

package isolation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/runtimes"
)

// syscallsSet maps a call's name to its number and first arguments. The others are 0.
type syscallsSet map[string][]int

var syscallsDenied = syscallsSet{
	"ptrace": {unix.SYS_PTRACE}, "process_vm_readv": {unix.SYS_PROCESS_VM_READV}, "process_vm_writev": {unix.SYS_PROCESS_VM_WRITEV},
	"pidfd_getfd": {unix.SYS_PIDFD_GETFD},
	"mount":       {unix.SYS_MOUNT}, "umount2": {unix.SYS_UMOUNT2}, "pivot_root": {unix.SYS_PIVOT_ROOT}, "chroot": {unix.SYS_CHROOT},
	"fsopen": {unix.SYS_FSOPEN}, "fsconfig": {unix.SYS_FSCONFIG}, "fsmount": {unix.SYS_FSMOUNT}, "fspick": {unix.SYS_FSPICK},
	"open_tree": {unix.SYS_OPEN_TREE}, "move_mount": {unix.SYS_MOVE_MOUNT}, "mount_setattr": {unix.SYS_MOUNT_SETATTR},
	"open_by_handle_at": {unix.SYS_OPEN_BY_HANDLE_AT},
	"unshare":           {unix.SYS_UNSHARE}, "setns": {unix.SYS_SETNS}, "clone": {unix.SYS_CLONE, unix.CLONE_NEWUSER | int(unix.SIGCHLD)},
	"kexec_load": {unix.SYS_KEXEC_LOAD}, "kexec_file_load": {unix.SYS_KEXEC_FILE_LOAD},
	"init_module": {unix.SYS_INIT_MODULE}, "finit_module": {unix.SYS_FINIT_MODULE}, "delete_module": {unix.SYS_DELETE_MODULE},
	"reboot": {unix.SYS_REBOOT}, "swapon": {unix.SYS_SWAPON}, "swapoff": {unix.SYS_SWAPOFF},
	"bpf": {unix.SYS_BPF}, "userfaultfd": {unix.SYS_USERFAULTFD}, "perf_event_open": {unix.SYS_PERF_EVENT_OPEN},
	"add_key": {unix.SYS_ADD_KEY}, "keyctl": {unix.SYS_KEYCTL}, "request_key": {unix.SYS_REQUEST_KEY},
	"io_uring_enter": {unix.SYS_IO_URING_ENTER}, "io_uring_register": {unix.SYS_IO_URING_REGISTER},
	"socket": {unix.SYS_SOCKET, unix.AF_VSOCK, unix.SOCK_STREAM},
}

var syscallsProbed = syscallsSet{
	"clone3": {unix.SYS_CLONE3}, "io_uring_setup": {unix.SYS_IO_URING_SETUP}, "mbind": {unix.SYS_MBIND}, "set_mempolicy": {unix.SYS_SET_MEMPOLICY},
}

// syscallsFilters would give EFAULT, were they let through.
var syscallsFilters = syscallsSet{
	"seccomp": {unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER},
	"prctl":   {unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER},
}

func (set syscallsSet) names() []string { return slices.Sorted(maps.Keys(set)) }

// wantErrno makes the calls in a session. It uses Perl, which every image has and which no level's patterns refuse.
func (set syscallsSet) wantErrno(server *testbed.Server, session string, errno syscall.Errno) mcpclient.Execution {
	server.T.Helper()
	var input, want strings.Builder
	for _, name := range set.names() {
		fmt.Fprintln(&input, name, strings.Trim(fmt.Sprint(set[name]), "[]"))
		fmt.Fprintln(&want, name, -1, int(errno))
	}
	ran := server.Eval(session, `perl -lane '$r = syscall($F[1], map { $_ + 0 } @F[2..7]); print "$F[0] $r ", $! + 0'`,
		testbed.Args{"language": "bash", "stdin": input.String()})
	if ran.Stdout != want.String() {
		server.T.Errorf("want each call to give -1 and %d, got %s", errno, ran.Text())
	}
	return ran
}

// syscallsAudited counts the denied calls in the log, by name, for a sandbox.
func syscallsAudited(bed *testbed.Bed, sandbox, session string) map[string]int {
	counts := map[string]int{}
	for _, event := range testbed.LoggedEvents(bed, "SECURITY_VIOLATION") {
		if event.ContainerID == sandbox && event.SessionID == session && event.Severity == "CRITICAL" && !event.Success {
			counts[event.Details["syscall"].(string)] += int(event.Details["count"].(float64))
		}
	}
	return counts
}

func TestSyscallsAreDeniedAndAuditedInEachLanguageAtEachLevel(t *testing.T) {
	for _, level := range securityLevels {
		bed := testbed.New(t, "CTRBOX_SECURITY="+level)
		server := bed.Serve()
		for _, r := range runtimes.Languages() {
			t.Run(level+"/"+r.Name, func(t *testing.T) {
				bed, server := bed.With(t), server.In(t)
				session := server.Create(r.Name, r.Name)
				sandbox := testbed.LatestEvent(bed, "POOL_ACQUIRE").ContainerID
				quiet := slices.Concat(syscallsProbed.wantErrno(server, r.Name, unix.ENOSYS).Notes, syscallsFilters.wantErrno(server, r.Name, unix.EPERM).Notes)
				if audited := syscallsAudited(bed, sandbox, session.ID); len(quiet) > 0 || len(audited) > 0 {
					t.Errorf("quiet probes gave the notes %q and the events %v", quiet, audited)
				}

				testbed.HasNote(t, syscallsDenied.wantErrno(server, r.Name, unix.EPERM), "denied the system call "+strings.Join(syscallsDenied.names(), ", "))
				if audited := slices.Sorted(maps.Keys(syscallsAudited(bed, sandbox, session.ID))); !slices.Equal(audited, syscallsDenied.names()) {
					t.Errorf("only these were audited: %v", audited)
				}
				if next := server.Eval(r.Name, ":", testbed.Args{"language": "bash"}); len(next.Notes) > 0 {
					t.Errorf("the next call has the notes %q", next.Notes)
				}
				server.Act("destroy", r.Name)
			})
		}
	}
}

func TestSyscallsOfOneShotsAreDeniedAndAudited(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	for language, code := range map[string]string{
		"python":     "import ctypes; print(ctypes.CDLL(None).unshare(0))",
		"javascript": `console.log(String(-require("child_process").spawnSync("unshare", ["-U", "true"]).status))`,
		"typescript": `import {dlopen} from "bun:ffi"; console.log(String(dlopen("libc.so.6", {unshare: {args: ["int"], returns: "int"}}).symbols.unshare(0)))`,
		"go":         "if syscall.Unshare(0) == syscall.EPERM { fmt.Println(-1) }",
		"rust":       `extern "C" { fn unshare(flags: i32) -> i32; } fn main() { println!("{}", unsafe { unshare(0) }); }`,
		"bash":       "unshare -U true 2>/dev/null || echo -1",
	} {
		ran := server.Run(language, code)
		testbed.PrintsExactly("-1\n")(t, ran)
		testbed.HasNote(t, ran, "denied the system call unshare")
		event := testbed.LatestEvent(bed, "SECURITY_VIOLATION")
		if event.Details["syscall"] != "unshare" || event.Language != language || event.ContainerID != testbed.LatestEvent(bed, "POOL_ACQUIRE").ContainerID {
			t.Errorf("%s: %+v", language, event)
		}
	}
}

func TestSyscallsInAFloodAreCounted(t *testing.T) {
	const flood = 3000
	bed := testbed.New(t)
	server := bed.Serve()
	testbed.WantShown(t, server.Run("python", fmt.Sprintf("import ctypes\nlibc = ctypes.CDLL(None)\nsum(libc.unshare(0) for _ in range(%d))", flood)),
		fmt.Sprint(-flood))
	sandbox := testbed.LatestEvent(bed, "POOL_ACQUIRE").ContainerID
	testbed.Eventually(t, "every call is counted", func() bool { return syscallsAudited(bed, sandbox, "")["unshare"] == flood })
	if events := testbed.LoggedEvents(bed, "SECURITY_VIOLATION"); len(events) > 10 {
		t.Errorf("the flood made %d events", len(events))
	}
}

func TestSyscallsThatTheOperatorDenies(t *testing.T) {
	bed := testbed.New(t)
	const code = "import os\ntry: os.memfd_create('a'); print('made')\nexcept PermissionError: print('denied')"
	testbed.PrintsExactly("made\n")(t, bed.Serve().Run("python", code))
	ran := bed.With(t, "CTRBOX_DENY_SYSCALLS=memfd_create").Serve().Run("python", code)
	testbed.PrintsExactly("denied\n")(t, ran)
	testbed.HasNote(t, ran, "memfd_create")
	if event := testbed.LatestEvent(bed, "SECURITY_VIOLATION"); event.Details["syscall"] != "memfd_create" {
		t.Errorf("%+v", event)
	}
}

func TestSyscallsStayDeniedOnceTheServerIsKilled(t *testing.T) {
	bed := testbed.New(t)
	first := bed.Serve()
	first.Create("s", "python")
	first.Eval("s", "k = 7")
	first.Kill()

	second := bed.Serve()
	syscallsFilters.wantErrno(second, "s", unix.EPERM)
	syscallsDenied.wantErrno(second, "s", unix.ENOSYS)
	testbed.WantShown(t, second.Eval("s", "k"), "7")
	if got := testbed.EventTypes(testbed.AskEvents(second, testbed.Args{"action": "events", "count": 2})); got != "EXECUTE_START EXECUTE_END" {
		t.Errorf("the second server recorded %s", got)
	}
}
