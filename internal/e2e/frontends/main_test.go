//go:build e2e

// Package frontends tests the ways in: MCP, the command line, the daemon and HTTP.
package frontends

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
