//go:build e2e

// Package sessions tests sessions, their files and their checkpoints.
package sessions

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
