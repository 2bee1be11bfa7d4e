//go:build e2e

// Package processes tests named processes, terminals and ports.
package processes

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
