//go:build linux

package seccomp

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"ctrbox/oci"
)

const (
	allowed  = unix.SECCOMP_RET_ALLOW
	reported = unix.SECCOMP_RET_USER_NOTIF
	refused  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	absent   = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	killed   = unix.SECCOMP_RET_KILL_THREAD
)

var auditArch = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}

func profileOf(p oci.Policy) (*specs.LinuxSeccomp, error) {
	p.Limits, p.FirstID, p.CgroupPath, p.Args = oci.Standard.Limits(), 1<<20, "/test", []string{"true"}
	spec, err := oci.Spec(p)
	if err != nil {
		return nil, err
	}
	return spec.Linux.Seccomp, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// program is a compiled filter, run outside the kernel.
type program struct {
	t    *testing.T
	arch string
	vm   *bpf.VM
}

func load(t *testing.T, p oci.Policy) program {
	t.Helper()
	return loadProfile(t, must(profileOf(p)), p.Arch)
}

func loadProfile(t *testing.T, profile *specs.LinuxSeccomp, arch string) program {
	t.Helper()
	filter := must(compile(profile, arch))
	defer filter.Release()
	file := must(os.Create(filepath.Join(t.TempDir(), "bpf")))
	defer file.Close()
	if err := filter.ExportBPF(file); err != nil {
		t.Fatal(err)
	}
	code := must(os.ReadFile(file.Name()))
	raw := make([]bpf.RawInstruction, len(code)/binary.Size(bpf.RawInstruction{}))
	must(binary.Decode(code, binary.LittleEndian, raw))
	instructions, _ := bpf.Disassemble(raw)
	return program{t, arch, must(bpf.NewVM(instructions))}
}

// run lays out struct seccomp_data in big-endian words, which is how this machine loads them.
func (p program) run(arch, number uint32, firstArg uint64) uint32 {
	words := [16]uint32{0: number, 1: arch, 4: uint32(firstArg), 5: uint32(firstArg >> 32)}
	return uint32(must(p.vm.Run(must(binary.Append(nil, binary.BigEndian, words)))))
}

func number(name, arch string) libseccomp.ScmpSyscall {
	return must(libseccomp.GetSyscallFromNameByArch(name, must(libseccomp.GetArchFromString(arch))))
}

func (p program) expect(want uint32, names string, firstArg uint64) {
	p.t.Helper()
	for name := range strings.FieldsSeq(names) {
		if got := p.run(auditArch[p.arch], uint32(number(name, p.arch)), firstArg); got != want {
			p.t.Errorf("%s: %s(%#x) gives %#x, want %#x", p.arch, name, firstArg, got, want)
		}
	}
}

func TestEveryNameExistsOnItsArchitecture(t *testing.T) {
	for arch := range auditArch {
		profile := must(profileOf(oci.Policy{Arch: arch, Syscalls: []oci.SyscallGroup{oci.JIT, oci.Numeric}}))
		if err := Check(profile, arch); err != nil {
			t.Fatal(err)
		}
		for _, rule := range profile.Syscalls {
			for _, name := range rule.Names {
				if _, err := number(name, arch).GetNameByArch(must(libseccomp.GetArchFromString(arch))); err != nil || number(name, arch) < 0 {
					t.Errorf("%s has no %s", arch, name)
				}
			}
		}
	}
}

func TestCheckNamesAMisspeltCall(t *testing.T) {
	profile := must(profileOf(oci.Policy{Arch: "amd64", DenySyscalls: []string{"memfd_craete"}}))
	if err := Check(profile, "amd64"); err == nil || !strings.Contains(err.Error(), "memfd_craete") {
		t.Errorf("got %v", err)
	}
	// One configuration can serve hosts of both architectures.
	if err := Check(must(profileOf(oci.Policy{Arch: "arm64", DenySyscalls: []string{"mknod"}})), "arm64"); err != nil {
		t.Error(err)
	}
}

func TestCompiledFilter(t *testing.T) {
	const upperHalf = 1 << 32
	for arch := range auditArch {
		for socket, denied := range map[string]uint32{"/notify.sock": reported, "": refused} {
			p := load(t, oci.Policy{Arch: arch, NotifySocket: socket})
			p.expect(allowed, "read write execve futex waitid shmctl prlimit64 statx sendmsg connect", 0)
			p.expect(denied, `ptrace process_vm_readv process_vm_writev pidfd_getfd mount umount2 pivot_root chroot fsopen
				fsconfig fsmount fspick move_mount open_tree mount_setattr unshare setns kexec_load kexec_file_load init_module
				finit_module delete_module reboot swapon swapoff bpf userfaultfd perf_event_open add_key keyctl request_key
				io_uring_enter io_uring_register`, 0)
			p.expect(absent, "clone3 io_uring_setup mbind syslog personality pkey_alloc get_mempolicy", 0)
			p.expect(refused, "seccomp", unix.SECCOMP_SET_MODE_FILTER)

			p.expect(allowed, "clone", unix.CLONE_VM|unix.CLONE_THREAD|unix.CLONE_SIGHAND|unix.CLONE_PIDFD|uint64(unix.SIGCHLD))
			for _, flag := range []uint64{
				unix.CLONE_NEWNS, unix.CLONE_NEWCGROUP, unix.CLONE_NEWUTS, unix.CLONE_NEWIPC,
				unix.CLONE_NEWUSER, unix.CLONE_NEWPID, unix.CLONE_NEWNET, unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
			} {
				p.expect(denied, "clone", flag|uint64(unix.SIGCHLD))
				p.expect(denied, "clone", flag|upperHalf)
			}

			for _, family := range []uint64{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK} {
				p.expect(allowed, "socket", family)
			}
			p.expect(denied, "socket", unix.AF_VSOCK)
			p.expect(denied, "socket", unix.AF_VSOCK|upperHalf)
			p.expect(absent, "socket socketpair", unix.AF_ALG)
			p.expect(allowed, "socketpair", unix.AF_UNIX)

			for option := range uint64(128) {
				if option != unix.PR_SET_SECCOMP {
					p.expect(allowed, "prctl", option)
				}
			}
			p.expect(allowed, "prctl", unix.PR_SET_VMA)
			p.expect(refused, "prctl", unix.PR_SET_SECCOMP)
			p.expect(refused, "prctl", unix.PR_SET_SECCOMP|upperHalf)
		}
	}
}

func TestGroupsAddAndTheOperatorTakesAway(t *testing.T) {
	for arch := range auditArch {
		p := load(t, oci.Policy{
			Arch: arch, NotifySocket: "/notify.sock", Syscalls: []oci.SyscallGroup{oci.JIT},
			DenySyscalls: []string{"memfd_create", "membarrier", "ptrace", "clone3", "seccomp"},
		})
		p.expect(allowed, "pkey_alloc", 0)
		p.expect(reported, "memfd_create membarrier ptrace", 0)
		p.expect(absent, "clone3 get_mempolicy", 0)
		p.expect(refused, "seccomp", 0)
	}
}

func TestForeignEntryPointsAreRefused(t *testing.T) {
	const x32 = 0x40000000
	amd64, arm64 := load(t, oci.Policy{Arch: "amd64"}), load(t, oci.Policy{Arch: "arm64"})
	for number := range uint32(600) {
		for entry, got := range map[string]uint32{
			"i386": amd64.run(unix.AUDIT_ARCH_I386, number, 0),
			"x32":  amd64.run(unix.AUDIT_ARCH_X86_64, number|x32, 0),
			"arm":  arm64.run(unix.AUDIT_ARCH_ARM, number, 0),
		} {
			if got != killed {
				t.Fatalf("%s call %d gives %#x", entry, number, got)
			}
		}
	}
}
