package runtimes

import "testing"

var goSpecs = map[string]Requirement{
	"github.com/google/uuid@v1.6.0": {"github.com/google/uuid", "github.com/google/uuid@v1.6.0", true},
	"a.org/b@1.6.0":                 {"a.org/b", "a.org/b@v1.6.0", true},
	"a.org/b@v1":                    {"a.org/b", "a.org/b@v1", false},
	"a.org/b@1234567":               {"a.org/b", "a.org/b@1234567", false},
	"a.org/b@main":                  {"a.org/b", "a.org/b@main", false},
	" a.org/B/c@latest ":            {"a.org/B/c", "a.org/B/c", false},
	"a.org/b/...":                   {"a.org/b", "a.org/b", false},
	"gopkg.in/yaml.v3":              {"gopkg.in/yaml.v3", "gopkg.in/yaml.v3", false},

	"": {}, "fmt": {}, "uuid": {}, "go@1.30": {}, "-u": {}, "./a": {}, "/a.b": {}, "a.org/../b": {}, "a.org/b...": {},
	"https://a.org/b": {}, "a.org/b@": {}, "a.org/b@none": {}, "a.org/b@-x": {}, "a.org/b c": {},
}

func TestParseGoPackage(t *testing.T) { checkCompiledSpecs(t, parseGoPackage, goSpecs) }

func FuzzParseGoPackage(f *testing.F) { fuzzCompiledSpecs(f, parseGoPackage, goSpecs) }

func TestMissingGoPackage(t *testing.T) {
	for stderr, want := range map[string]string{
		"main.go:1:8: cannot find module providing package a.org/b: module lookup disabled by GOPROXY=off": "a.org/b",
		"main.go:2:8: a.org/b@v1.6.0: module lookup disabled by GOPROXY=off":                               "a.org/b@v1.6.0",
		"main.go:1:8: package fmtt is not in std":                                                          "",
	} {
		if got := missingGoPackage(stderr); got != want {
			t.Errorf("%q: got %q, want %q", stderr, got, want)
		}
	}
}
