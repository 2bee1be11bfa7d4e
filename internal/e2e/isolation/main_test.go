//go:build e2e

// Package isolation tests what a sandbox cannot reach, use up or leave behind.
package isolation

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
