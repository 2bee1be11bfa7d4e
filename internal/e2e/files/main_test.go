//go:build e2e

// Package files tests edits, handing files over, and what code shows.
package files

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
