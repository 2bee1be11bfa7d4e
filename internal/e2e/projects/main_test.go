//go:build e2e

// Package projects tests the install of a project from its manifests.
package projects

import (
	"maps"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func wantResolved(t *testing.T, got testbed.Installation, pairs ...string) {
	t.Helper()
	want := map[string]string{}
	for _, pair := range pairs {
		name, version, _ := strings.Cut(pair, " ")
		want[name] = version
	}
	if !maps.Equal(got.Resolved, want) {
		t.Errorf("resolved is %v, not %v", got.Resolved, want)
	}
}

func wantOutput(t *testing.T, got, want string) {
	t.Helper()
	if strings.TrimSpace(got) != want {
		t.Errorf("got %q, not %q", got, want)
	}
}
