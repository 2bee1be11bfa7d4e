//go:build linux

package seccomp

import (
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/opencontainers/runtime-spec/specs-go"

	"ctrbox/oci"
)

func TestReportedCallsAreNamedAsTheProfileNamesThem(t *testing.T) {
	for goarch, id := range auditArch {
		compared := 0
		for _, rule := range must(profileOf(oci.Policy{Arch: goarch, NotifySocket: "/notify"})).Syscalls {
			for _, name := range rule.Names {
				call := notification{number: int32(number(name, goarch)), arch: arch.AuditArch(id)}
				if rule.Action != specs.ActNotify || call.number < 0 {
					continue
				}
				if compared++; call.name() != name {
					t.Errorf("%s on %s is reported as %s", name, goarch, call.name())
				}
			}
		}
		if compared == 0 {
			t.Errorf("the profile for %s reports no call", goarch)
		}
	}
}
