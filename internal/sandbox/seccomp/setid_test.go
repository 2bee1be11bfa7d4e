//go:build linux

package seccomp

import (
	"encoding/binary"
	"testing"

	"golang.org/x/sys/unix"

	"ctrbox/oci"
)

func TestNoSetIDFilter(t *testing.T) {
	for arch := range auditArch {
		p := load(t, oci.Policy{Arch: arch, NoSetID: true})
		expect := func(want uint32, name string, args map[int]uint32) {
			t.Helper()
			if number(name, arch) < 0 {
				return // An older form that this architecture never had.
			}
			words := [16]uint32{0: uint32(number(name, arch)), 1: auditArch[arch]}
			for index, value := range args {
				words[4+2*index] = value
			}
			if got := uint32(must(p.vm.Run(must(binary.Append(nil, binary.BigEndian, words))))); got != want {
				t.Errorf("%s: %s(%#o) gives %#x, want %#x", arch, name, args, got, want)
			}
		}
		for mode, want := range map[uint32]uint32{0o644: allowed, 0o1777: allowed, 0o4755: refused, 0o2755: refused, 0o6000: refused} {
			for name, index := range map[string]int{"chmod": 1, "fchmod": 1, "fchmodat": 2, "creat": 1, "mknod": 1, "mknodat": 2} {
				expect(want, name, map[int]uint32{index: mode})
			}
			for name, index := range map[string]int{"open": 2, "openat": 3} {
				expect(want, name, map[int]uint32{index - 1: unix.O_CREAT | unix.O_WRONLY, index: mode})
				expect(want, name, map[int]uint32{index - 1: unix.O_TMPFILE | unix.O_RDWR, index: mode})
				expect(allowed, name, map[int]uint32{index - 1: unix.O_RDWR | unix.O_DIRECTORY, index: mode})
			}
		}
		expect(allowed, "seccomp", map[int]uint32{0: unix.SECCOMP_SET_MODE_FILTER, 1: unix.SECCOMP_FILTER_FLAG_TSYNC})
		expect(absent, "seccomp", map[int]uint32{0: unix.SECCOMP_SET_MODE_FILTER, 1: unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_NEW_LISTENER})
	}
}
