package runtimes

import (
	"strings"
	"testing"

	"ctrbox/internal/api/fault"
)

func TestNpmSpecs(t *testing.T) {
	for spec, want := range map[string]Requirement{
		"lodash.get":          {"lodash.get", "lodash.get", false},
		" JSONStream@* ":      {"JSONStream", "JSONStream", false},
		"@types/node":         {"@types/node", "@types/node", false},
		"@types/node@20":      {"@types/node", "@types/node@20", false},
		"zod@=v3.22.4":        {"zod", "zod@3.22.4", true},
		"zod@4.0.0-beta.1":    {"zod", "zod@4.0.0-beta.1", true},
		"zod@>=3  <4 || ^1.x": {"zod", "zod@>=3 <4 || ^1.x", false},
		"zod@next":            {"zod", "zod@next", false},
	} {
		if got, err := parseNpmSpec(spec); got != want || err != nil {
			t.Errorf("%q gave %+v, %v; want %+v", spec, got, err, want)
		}
	}
	for _, spec := range []string{
		"", "@", "a@", "@scope", "-g", "--registry=x", "./a", "/a", "~/a", "a/b", "a b", "a.tgz", "a@b.tar.gz", "a@..", "a@file:.",
		"a@npm:b@1", "a@user/repo", "github:user/repo", "git+ssh://git@host/repo", "https://host.example/a", "a@workspace:*",
		"a@1;b", "a@1\x00", strings.Repeat("a", 400),
	} {
		if got, err := parseNpmSpec(spec); !fault.Is(err, fault.InvalidArgument) {
			t.Errorf("%q gave %+v, %v; want a refusal", spec, got, err)
		}
	}
}

func FuzzNpmSpec(f *testing.F) {
	for _, seed := range []string{"lodash", "@types/node@20", "zod@>=3 <4", "a@1.2.3-rc.1+b", "a@npm:b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		got, err := parseNpmSpec(spec)
		if err != nil {
			return
		}
		version, hasName := strings.CutPrefix(got.Spec, got.Name)
		if !hasName || strings.ContainsAny(got.Spec[:1], "-./~") || strings.ContainsAny(version, "/:#\n\x00") {
			t.Errorf("%q was accepted as %+v", spec, got)
		}
		if again, err := parseNpmSpec(got.Spec); again != got || err != nil {
			t.Errorf("%q gave %+v, and that gave %+v, %v", spec, got, again, err)
		}
	})
}

func TestMissingNodeModule(t *testing.T) {
	for stderr, want := range map[string]string{
		"Error: Cannot find module 'lodash/fp'":                            "lodash",
		"error: Cannot find package '@scope/name' imported from /w/a.ts":   "@scope/name",
		"Error: Cannot find module './lib'":                                "",
		"Error [ERR_MODULE_NOT_FOUND]: Cannot find module '/workspace/ab'": "",
		"error: Cannot find package 'node:nope'":                           "",
	} {
		if got := missingNodeModule(stderr); got != want {
			t.Errorf("%q gave %q, want %q", stderr, got, want)
		}
	}
}
