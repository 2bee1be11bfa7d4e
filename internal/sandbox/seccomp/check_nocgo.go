//go:build linux && !cgo

package seccomp

import (
	"fmt"
	"slices"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// Check refuses a name that is no system call, which a runtime would skip without a word.
// This version is for the program that a Mac builds for its virtual machine: a Mac has no C compiler for Linux, and so no libseccomp.
func Check(profile *specs.LinuxSeccomp, _ string) error {
	tables := []*arch.Info{arch.X86_64, arch.I386, arch.AARCH64, arch.ARM}
	for _, rule := range profile.Syscalls {
		for _, name := range rule.Names {
			if !slices.ContainsFunc(tables, func(table *arch.Info) bool { _, known := table.SyscallNames[name]; return known }) {
				return fmt.Errorf("ctrbox knows no system call %q: check its spelling in syscalls(2); a call that is newer than ctrbox is denied already", name)
			}
		}
	}
	return nil
}
