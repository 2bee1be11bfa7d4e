package runtimes

import "testing"

var crateSpecs = map[string]Requirement{
	"serde[derive]@1":       {"serde", "serde[derive]@1", false},
	"Serde_JSON@latest":     {"serde-json", "serde_json", false},
	"tokio[rt, macros, rt]": {"tokio", "tokio[macros,rt]", false},
	"itoa@1.0.11":           {"itoa", "itoa@=1.0.11", true},
	"itoa@^1.0.11":          {"itoa", "itoa@^1.0.11", false},
	"rand@>=0.8, <0.9":      {"rand", "rand@>=0.8,<0.9", false},

	"": {}, "--git": {}, "../a": {}, "https://a.org/b": {}, "a@": {}, "a[]": {}, "a[b/c]": {}, "a b": {}, `a@1"`: {}, "a\n[patch]": {},
}

func TestParseCrate(t *testing.T) { checkCompiledSpecs(t, parseCrate, crateSpecs) }

func FuzzParseCrate(f *testing.F) { fuzzCompiledSpecs(f, parseCrate, crateSpecs) }

func TestMissingCrate(t *testing.T) {
	for stderr, want := range map[string]string{
		"^^^^ use of undeclared crate or module `rand`":                                      "rand",
		"use of undeclared crate or module `io`\nhelp: consider importing\n1 + use std::io;": "",
		"use of undeclared crate or module `tokio`":                                          "tokio[full]",
		"error: no matching package named `serde_json` found":                                "serde_json",
	} {
		if got := missingCrate(stderr); got != want {
			t.Errorf("%q: got %q, want %q", stderr, got, want)
		}
	}
}
