//go:build e2e

// Package recovery tests what survives a crash, a restart or an upgrade.
package recovery

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
