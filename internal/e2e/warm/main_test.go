//go:build e2e

// Package warm checks what ctrbox prepares ahead of a call, and that no result differs for it.
package warm

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
