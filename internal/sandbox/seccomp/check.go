//go:build linux && cgo

package seccomp

import (
	"fmt"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
)

// Check compiles a profile for a GOARCH. It refuses any name that libseccomp does not know,
// which a runtime would skip without a word.
func Check(profile *specs.LinuxSeccomp, arch string) error {
	filter, err := compile(profile, arch)
	if err != nil {
		return err
	}
	filter.Release()
	return nil
}

// compile builds the filter that a runtime on arch would. The caller releases it.
func compile(profile *specs.LinuxSeccomp, arch string) (*libseccomp.ScmpFilter, error) {
	if err := allowNotify(); err != nil {
		return nil, fmt.Errorf("compile seccomp with notification: %w; install libseccomp 2.5 or later", err)
	}
	fallback, err := action(profile.DefaultAction, profile.DefaultErrnoRet)
	if err != nil {
		return nil, err
	}
	filter, err := libseccomp.NewFilter(fallback)
	if err != nil {
		return nil, fmt.Errorf("create a seccomp filter: %w", err)
	}
	if err := retarget(filter, arch); err != nil {
		filter.Release()
		return nil, fmt.Errorf("compile seccomp for architecture %q: %w", arch, err)
	}
	for _, rule := range profile.Syscalls {
		if err := addRule(filter, rule, fallback); err != nil {
			filter.Release()
			return nil, err
		}
	}
	return filter, nil
}

// allowNotify lets libseccomp compile what the running kernel cannot load, as under qemu's user mode.
var allowNotify = sync.OnceValue(func() error {
	const level = 6
	if found, err := libseccomp.GetAPI(); err != nil || found >= level {
		return err
	}
	return libseccomp.SetAPI(level)
})

// retarget leaves arch as a new filter's only architecture.
func retarget(filter *libseccomp.ScmpFilter, arch string) error {
	target, err := libseccomp.GetArchFromString(arch)
	if err != nil {
		return err
	}
	if err := filter.RemoveArch(libseccomp.ArchNative); err != nil {
		return err
	}
	return filter.AddArch(target)
}

func addRule(filter *libseccomp.ScmpFilter, rule specs.LinuxSyscall, fallback libseccomp.ScmpAction) error {
	verdict, err := action(rule.Action, rule.ErrnoRet)
	if err != nil {
		return err
	}
	conditions, err := conditions(rule.Args)
	if err != nil {
		return err
	}
	for _, name := range rule.Names {
		call, err := libseccomp.GetSyscallFromName(name)
		if err != nil {
			major, minor, micro := libseccomp.GetLibraryVersion()
			return fmt.Errorf("libseccomp %d.%d.%d knows no system call %q: check its spelling in syscalls(2); "+
				"a call that is newer than libseccomp is denied already", major, minor, micro, name)
		}
		if verdict == fallback {
			continue // libseccomp refuses a rule that repeats the default.
		}
		if err := filter.AddRuleConditional(call, verdict, conditions); err != nil {
			return fmt.Errorf("add the seccomp rule for %s: %w", name, err)
		}
	}
	return nil
}

func action(name specs.LinuxSeccompAction, errno *uint) (libseccomp.ScmpAction, error) {
	const maxErrno = 4095
	switch {
	case name == specs.ActAllow:
		return libseccomp.ActAllow, nil
	case name == specs.ActNotify:
		return libseccomp.ActNotify, nil
	case name == specs.ActErrno && errno != nil && *errno <= maxErrno:
		return libseccomp.ActErrno.SetReturnCode(int16(*errno)), nil
	default:
		return libseccomp.ActInvalid, fmt.Errorf("seccomp action %q: use allow, notify, or errno with its number", name)
	}
}

func conditions(args []specs.LinuxSeccompArg) ([]libseccomp.ScmpCondition, error) {
	var all []libseccomp.ScmpCondition
	for _, arg := range args {
		if arg.Op != specs.OpMaskedEqual {
			return nil, fmt.Errorf("seccomp comparison %q: use %s, which can ignore an int's upper half", arg.Op, specs.OpMaskedEqual)
		}
		condition, err := libseccomp.MakeCondition(arg.Index, libseccomp.CompareMaskedEqual, arg.Value, arg.ValueTwo)
		if err != nil {
			return nil, fmt.Errorf("seccomp comparison of argument %d: %w", arg.Index, err)
		}
		all = append(all, condition)
	}
	return all, nil
}
