package runtimes

import (
	"strings"
	"testing"

	"ctrbox/internal/api/fault"
)

// checkCompiledSpecs compares a parser with a table, in which the zero Requirement is a refusal.
func checkCompiledSpecs(t *testing.T, parse func(string) (Requirement, error), specs map[string]Requirement) {
	t.Helper()
	for spec, want := range specs {
		if got, err := parse(spec); got != want || fault.Is(err, fault.InvalidArgument) != (want == Requirement{}) {
			t.Errorf("%q: got %+v, %v; want %+v", spec, got, err, want)
		}
	}
}

// fuzzCompiledSpecs checks that what a parser accepts is one plain word, in its normal form.
func fuzzCompiledSpecs(f *testing.F, parse func(string) (Requirement, error), specs map[string]Requirement) {
	f.Helper()
	for spec := range specs {
		f.Add(spec)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		got, err := parse(spec)
		if err != nil {
			return
		}
		if strings.ContainsAny(got.Spec, " \t\n\"'\\:$`;") || strings.ContainsAny(got.Spec[:1], "-./") {
			t.Errorf("%q was accepted as %q", spec, got.Spec)
		}
		if again, err := parse(got.Spec); err != nil || again != got {
			t.Errorf("%q gave %+v, and that gave %+v, %v", spec, got, again, err)
		}
	})
}
