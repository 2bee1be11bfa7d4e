package oci

import (
	"bytes"
	"encoding/json"
	"flag"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

var update = flag.Bool("update", false, "rewrite the golden specs")

func sandboxPolicy() Policy {
	return Policy{
		Limits:     Standard.Limits(),
		FirstID:    1 << 20,
		CgroupPath: "/ctrbox/one",
		Arch:       "amd64",
		Args:       []string{"/ctrbox/bin/ctrbox-agent"},
		Env:        []string{"PATH=/usr/bin"},
		Binds: []Bind{
			{Source: "/state/bin", Target: "/ctrbox/bin", ReadOnly: true},
			{Source: "/state/one/tmp", Target: "/tmp"},
			{Source: "/state/one/workspace", Target: "/workspace", Follow: true},
		},
		NotifySocket:   "/state/notify.sock",
		NotifyMetadata: "one",
	}
}

func mustSpec(t *testing.T, p Policy) *specs.Spec {
	t.Helper()
	spec, err := Spec(p)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestGoldenSpecs(t *testing.T) {
	for name, change := range map[string]func(*Policy){
		"standard-amd64": func(*Policy) {},
		"strict-arm64": func(p *Policy) {
			p.Limits, p.Arch = Strict.Limits(), "arm64"
			p.Syscalls, p.DenySyscalls = []SyscallGroup{JIT, Numeric}, []string{"memfd_create"}
		},
		"builder-amd64": func(p *Policy) {
			p.Limits, p.Role, p.HostNetwork = Permissive.Limits(), SystemBuilder, true
			p.Binds, p.NotifySocket = nil, ""
		},
	} {
		policy := sandboxPolicy()
		change(&policy)
		got, err := json.MarshalIndent(mustSpec(t, policy), "", "\t")
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, '\n')
		path := filepath.Join("testdata", name+".json")
		if *update {
			if err := os.WriteFile(path, got, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("the spec differs from %s (%v): run go test ./oci -update, and review the change", path, err)
		}
	}
}

func TestUnsafePoliciesAreRefused(t *testing.T) {
	for want, change := range map[string]func(*Policy){
		"unknown role":               func(p *Policy) { p.Role = 7 },
		"host's network":             func(p *Policy) { p.HostNetwork = true },
		"cannot start at 0":          func(p *Policy) { p.FirstID = 0 },
		"cannot start at 4294967295": func(p *Policy) { p.FirstID = math.MaxUint32 },
		`cgroup path "/"`:            func(p *Policy) { p.CgroupPath = "/" },
		`cgroup path "/a/.."`:        func(p *Policy) { p.CgroupPath = "/a/.." },
		"no command":                 func(p *Policy) { p.Args = nil },
		`cannot bind "relative"`:     func(p *Policy) { p.Binds[0].Source = "relative" },
		`on "/"`:                     func(p *Policy) { p.Binds[0].Target = "/" },
		"memory limit of 0":          func(p *Policy) { p.Limits.MemoryBytes = 0 },
		"-1 pids":                    func(p *Policy) { p.Limits.Pids = -1 },
		"0 CPUs":                     func(p *Policy) { p.Limits.CPUs = 0 },
		"NaN CPUs":                   func(p *Policy) { p.Limits.CPUs = math.NaN() },
		`architecture "386"`:         func(p *Policy) { p.Arch = "386" },
		"unknown group":              func(p *Policy) { p.Syscalls = []SyscallGroup{"all"} },
		"in lower case":              func(p *Policy) { p.DenySyscalls = []string{"Mount"} },
		`"write", which the runtime`: func(p *Policy) { p.DenySyscalls = []string{"write"} },
		`"clone", which the runtime`: func(p *Policy) { p.DenySyscalls = []string{"clone"} },
	} {
		policy := sandboxPolicy()
		change(&policy)
		if _, err := Spec(policy); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestNoCallIsListedTwice(t *testing.T) {
	base := slices.Concat(essentialCalls, commonCalls, amd64EssentialCalls, amd64Calls, filteredCalls, forbiddenCalls, probedCalls)
	for group, calls := range groupCalls {
		seen := map[string]bool{}
		for _, name := range slices.Concat(base, calls) {
			if seen[name] {
				t.Errorf("with group %s, %s is listed twice", group, name)
			}
			seen[name] = true
		}
	}
}

func TestSpecsShareNoLists(t *testing.T) {
	policy := sandboxPolicy()
	want, _ := json.Marshal(mustSpec(t, policy))
	changed := mustSpec(t, policy)
	changed.Process.Args[0], changed.Process.Env[0] = "x", "x"
	for _, rule := range changed.Linux.Seccomp.Syscalls {
		clear(rule.Names)
	}
	if got, _ := json.Marshal(mustSpec(t, policy)); !bytes.Equal(got, want) {
		t.Error("changing one spec changed the next")
	}
}

func TestLevels(t *testing.T) {
	for name, want := range map[string]Limits{
		"strict":     {256 << 20, 0.5, 64, 256 << 20},
		" Standard ": {512 << 20, 1, 100, 1 << 30},
		"PERMISSIVE": {1 << 30, 2, 512, 8 << 30},
	} {
		if level, err := ParseLevel(name); err != nil || level.Limits() != want {
			t.Errorf("%q: got %+v, %v; want %+v", name, level.Limits(), err, want)
		}
	}
	if level, err := ParseLevel("lax"); err == nil || level.Limits() != Strict.Limits() {
		t.Errorf("an unknown level gave %+v, %v", level.Limits(), err)
	}
}
