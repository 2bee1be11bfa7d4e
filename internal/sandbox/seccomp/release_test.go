//go:build linux && dist

package seccomp

import (
	"encoding/json"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"ctrbox/runtimes"
)

// The binary that `make dist` built compiles each profile with ARM64's libseccomp before it prints it.
func TestDistARM64BinaryRunsAndItsFiltersHold(t *testing.T) {
	const build = "../../../.tools/build/"
	argv := []string{build + "linux-arm64/ctrbox", "--config", os.DevNull, "spec"}
	if runtime.GOARCH != "arm64" {
		libraries := "LD_LIBRARY_PATH=" + build + "libseccomp-arm64/usr/lib/aarch64-linux-gnu"
		argv = append([]string{"qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", libraries}, argv...)
	}
	for _, name := range runtimes.Names(runtimes.All()) {
		t.Run(name, func(t *testing.T) {
			var spec specs.Spec
			output, err := exec.Command(argv[0], append(argv[1:], name)...).CombinedOutput()
			if err != nil || json.Unmarshal(output, &spec) != nil {
				t.Fatalf("%v: %s", err, output)
			}
			evaluateARM64(t, spec.Linux.Seccomp)
		})
	}
}

// evaluateARM64 runs the compiled filter on the kernel's own numbers, from asm-generic/unistd.h.
func evaluateARM64(t *testing.T, profile *specs.LinuxSeccomp) {
	if !slices.Equal(profile.Architectures, []specs.Arch{specs.ArchAARCH64}) {
		t.Fatalf("the profile is for %v", profile.Architectures)
	}
	filter := loadProfile(t, profile, "arm64")
	for _, c := range []struct {
		name     string
		number   uint32
		argument uint64
		want     uint32
	}{
		{"openat", 56, 0, allowed},
		{"read", 63, 0, allowed},
		{"write", 64, 0, allowed},
		{"execve", 221, 0, allowed},
		{"clone", 220, uint64(unix.SIGCHLD), allowed},
		{"clone into a user namespace", 220, unix.CLONE_NEWUSER, reported},
		{"socket", 198, unix.AF_UNIX, allowed},
		{"vsock", 198, unix.AF_VSOCK, reported},
		{"mount", 40, 0, reported},
		{"unshare", 97, 0, reported},
		{"ptrace", 117, 0, reported},
		{"bpf", 280, 0, reported},
		{"seccomp", 277, 0, refused},
		{"clone3", 435, 0, absent},
	} {
		if got := filter.run(unix.AUDIT_ARCH_AARCH64, c.number, c.argument); got != c.want {
			t.Errorf("%s gives %#x, want %#x", c.name, got, c.want)
		}
	}
	if got := filter.run(unix.AUDIT_ARCH_ARM, 3, 0); got != killed {
		t.Errorf("a 32-bit call gives %#x", got)
	}
}
