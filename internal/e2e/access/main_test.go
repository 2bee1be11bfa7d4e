//go:build e2e

// Package access tests the folders and hosts that an operator opens to sandboxes.
package access

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
