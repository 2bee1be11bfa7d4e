//go:build e2e

// Package packages tests package installs, their cache, and images.
package packages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
