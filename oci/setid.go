package oci

import (
	"math"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Linux's values on both architectures.
const (
	modeSetUID = 0o4000
	modeSetGID = 0o2000

	openCreate  = 0o100
	openTmpfile = 0o20000000

	seccompSetFilter  = 1
	seccompAllThreads = 1
)

// modeCall is a system call that sets a file's mode. mode is that argument's index. mkdir is not listed, as the kernel drops its set-id bits.
type modeCall struct {
	name string
	mode uint
	// opens says that the argument before it holds flags, and that the mode counts only if they make a file.
	opens bool
}

var modeCalls = []modeCall{
	{"chmod", 1, false}, {"fchmod", 1, false}, {"fchmodat", 2, false},
	{"creat", 1, false}, {"open", 2, true}, {"openat", 3, true},
	{"mknod", 1, false}, {"mknodat", 2, false},
}

// withoutSetID narrows the rules so that no call sets a set-uid or set-gid bit. The first rule is the allow-list.
//
// openat2 keeps its mode where no filter can see it, and runtimes need that call after loading the filter.
// So the container's first process may add one more filter, with no listener, and must deny both there.
func withoutSetID(rules []specs.LinuxSyscall) []specs.LinuxSyscall {
	bits := func(index uint, mask, value uint64) specs.LinuxSeccompArg {
		return specs.LinuxSeccompArg{Index: index, Op: specs.OpMaskedEqual, Value: mask, ValueTwo: value}
	}
	rules = slices.DeleteFunc(rules, func(rule specs.LinuxSyscall) bool { return slices.Equal(rule.Names, []string{"seccomp"}) })
	rules = append(rules, specs.LinuxSyscall{Names: []string{"seccomp"}, Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{
		bits(0, math.MaxUint32, seccompSetFilter), bits(1, math.MaxUint32, seccompAllThreads),
	}})
	for _, call := range modeCalls {
		at := slices.Index(rules[0].Names, call.name)
		if at < 0 {
			continue
		}
		rules[0].Names = slices.Delete(rules[0].Names, at, at+1)
		rules = append(rules, allow(call.name, bits(call.mode, modeSetUID|modeSetGID, 0)))
		if call.opens {
			rules = append(rules, allow(call.name, bits(call.mode-1, openCreate|openTmpfile, 0)))
		}
		for _, bit := range []uint64{modeSetUID, modeSetGID} {
			if !call.opens {
				rules = append(rules, refuse([]string{call.name}, bits(call.mode, bit, bit)))
				continue
			}
			for _, flag := range []uint64{openCreate, openTmpfile} {
				rules = append(rules, refuse([]string{call.name}, bits(call.mode-1, flag, flag), bits(call.mode, bit, bit)))
			}
		}
	}
	return rules
}
