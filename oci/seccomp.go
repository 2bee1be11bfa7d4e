package oci

import (
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Linux's values on both architectures. The syscall package would give those of the system that builds this.
const (
	errnoPermission     = 1
	errnoNotImplemented = 38

	familyUnix    = 1
	familyInet    = 2
	familyInet6   = 10
	familyNetlink = 16
	familyVsock   = 40

	prctlSetSeccomp = 22

	// cloneNamespaces holds CLONE_NEWNS, NEWCGROUP, NEWUTS, NEWIPC, NEWUSER, NEWPID and NEWNET.
	cloneNamespaces = 0x7e020000
)

// filteredCalls are essential, but allowed only with some arguments.
var filteredCalls = []string{"clone", "prctl", "socket", "socketpair"}

var callName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// seccompProfile names the native architecture alone. That halves what the runtime compiles at each start,
// and the filter kills a thread that comes in by a 32-bit or x32 entry point.
func seccompProfile(p Policy) (*specs.LinuxSeccomp, error) {
	var arch specs.Arch
	essential, optional := essentialCalls, commonCalls
	switch p.Arch {
	case "amd64":
		arch = specs.ArchX86_64
		essential, optional = slices.Concat(essential, amd64EssentialCalls), slices.Concat(optional, amd64Calls)
	case "arm64":
		arch = specs.ArchAARCH64
	default:
		return nil, fmt.Errorf("no seccomp profile for architecture %q: use an amd64 or arm64 host", p.Arch)
	}
	for _, group := range p.Syscalls {
		calls, known := groupCalls[group]
		if !known {
			return nil, fmt.Errorf("unknown group of system calls %q: use %s or %s", group, JIT, Numeric)
		}
		optional = slices.Concat(optional, calls)
	}
	forbidden, err := withDenied(p.DenySyscalls, slices.Concat(essential, filteredCalls))
	if err != nil {
		return nil, err
	}
	allowed := slices.DeleteFunc(sortedSet(essential, optional), func(name string) bool {
		return slices.Contains(forbidden, name)
	})

	profile := &specs.LinuxSeccomp{
		DefaultAction:   specs.ActErrno,
		DefaultErrnoRet: new(uint(errnoNotImplemented)),
		Architectures:   []specs.Arch{arch},
	}
	forbid := refuse
	if p.NotifySocket != "" {
		profile.ListenerPath, profile.ListenerMetadata = p.NotifySocket, p.NotifyMetadata
		forbid = report
	}
	profile.Syscalls = slices.Concat(
		[]specs.LinuxSyscall{
			{Names: allowed, Action: specs.ActAllow},
			forbid(forbidden),
			{Names: slices.Clone(probedCalls), Action: specs.ActErrno, ErrnoRet: new(uint(errnoNotImplemented))},
			// Once the server's listener is gone, code that could install its own would approve every reported call.
			refuse([]string{"seccomp"}),
		},
		cloneRules(forbid), socketRules(forbid), prctlRules(),
	)
	if p.NoSetID {
		profile.Syscalls = withoutSetID(profile.Syscalls)
	}
	return profile, nil
}

// withDenied returns the forbidden calls together with the operator's.
func withDenied(denied, essential []string) ([]string, error) {
	var extra []string
	for _, name := range denied {
		switch {
		case !callName.MatchString(name):
			return nil, fmt.Errorf("cannot deny system call %q: write its name as in syscalls(2), in lower case", name)
		case slices.Contains(essential, name):
			return nil, fmt.Errorf("cannot deny system call %q, which the runtime or the agent needs: take it off the list", name)
		case name != "seccomp" && !slices.Contains(probedCalls, name): // Those fail already, and must do so quietly.
			extra = append(extra, name)
		}
	}
	return sortedSet(forbiddenCalls, extra), nil
}

// denial makes a rule under which the named calls fail with EPERM.
type denial func(names []string, when ...specs.LinuxSeccompArg) specs.LinuxSyscall

func refuse(names []string, when ...specs.LinuxSeccompArg) specs.LinuxSyscall {
	return specs.LinuxSyscall{Names: names, Action: specs.ActErrno, ErrnoRet: new(uint(errnoPermission)), Args: when}
}

func report(names []string, when ...specs.LinuxSeccompArg) specs.LinuxSyscall {
	return specs.LinuxSyscall{Names: names, Action: specs.ActNotify, Args: when}
}

func allow(name string, when specs.LinuxSeccompArg) specs.LinuxSyscall {
	return specs.LinuxSyscall{Names: []string{name}, Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{when}}
}

// firstArg matches where the masked bits of the first argument equal value. The kernel drops the upper half of
// an int that the filter still sees, so a rule of the form "anything but N" could be dodged, and none is used.
func firstArg(mask, value uint64) specs.LinuxSeccompArg {
	return specs.LinuxSeccompArg{Op: specs.OpMaskedEqual, Value: mask, ValueTwo: value}
}

func cloneRules(forbid denial) []specs.LinuxSyscall {
	rules := []specs.LinuxSyscall{allow("clone", firstArg(cloneNamespaces, 0))}
	for flag := uint64(1); flag <= cloneNamespaces; flag <<= 1 {
		if flag&cloneNamespaces != 0 {
			rules = append(rules, forbid([]string{"clone"}, firstArg(flag, flag)))
		}
	}
	return rules
}

// socketRules allow the families that a network namespace confines. vsock reaches the hypervisor from any.
func socketRules(forbid denial) []specs.LinuxSyscall {
	rules := []specs.LinuxSyscall{allow("socketpair", firstArg(math.MaxUint32, familyUnix))}
	for _, family := range []uint64{familyUnix, familyInet, familyInet6, familyNetlink} {
		rules = append(rules, allow("socket", firstArg(math.MaxUint32, family)))
	}
	return append(rules, forbid([]string{"socket"}, firstArg(math.MaxUint32, familyVsock)))
}

// prctlRules allow each option but PR_SET_SECCOMP: a filter of the user's own could hide denied calls from the audit.
func prctlRules() []specs.LinuxSyscall {
	rules := []specs.LinuxSyscall{refuse([]string{"prctl"}, firstArg(math.MaxUint32, prctlSetSeccomp))}
	// Aligned blocks of options. The last holds those that spell a word, such as PR_SET_VMA.
	for _, block := range []struct{ first, size uint64 }{
		{0, 16}, {16, 4}, {20, 2}, {23, 1}, {24, 8}, {32, 32}, {64, 64}, {1 << 30, 1 << 30},
	} {
		rules = append(rules, allow("prctl", firstArg(math.MaxUint32&^(block.size-1), block.first)))
	}
	return rules
}

func sortedSet(lists ...[]string) []string {
	names := slices.Concat(lists...)
	slices.Sort(names)
	return slices.Compact(names)
}
