package testbed

import (
	"strings"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
)

// HasNote fails the test for each phrase that the result's notes lack.
func HasNote(t *testing.T, ran mcpclient.Execution, phrases ...string) {
	t.Helper()
	Contains(t, strings.Join(ran.Notes, "\n"), phrases...)
}

// PrintsExactly returns a check that a call succeeded and printed only this.
func PrintsExactly(want string) func(*testing.T, mcpclient.Execution) {
	return func(t *testing.T, ran mcpclient.Execution) {
		t.Helper()
		if ran.Stdout != want || ran.Stderr != "" || ran.ExitCode != 0 {
			t.Errorf("want %q, got %.2000s", want, ran.Text())
		}
	}
}

// WantShown checks that a call succeeded, and what it printed and evaluated to.
func WantShown(t *testing.T, ran mcpclient.Execution, want string) {
	t.Helper()
	if got := strings.TrimSpace(ran.Stdout + ran.Result); ran.ExitCode != 0 || got != want {
		t.Errorf("want %q, got %.1500s", want, ran.Text())
	}
}

// PerLanguage maps a language to its source. TypeScript falls back on JavaScript's.
type PerLanguage map[string]string

// Of returns the source for a language, which must have one.
func (p PerLanguage) Of(t *testing.T, language string) string {
	t.Helper()
	source, ok := p[language]
	if !ok && language == "typescript" {
		source, ok = p["javascript"]
	}
	if !ok {
		t.Fatalf("this case has no source in %s", language)
	}
	return source
}
