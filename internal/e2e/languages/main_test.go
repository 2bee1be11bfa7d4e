//go:build e2e

// Package languages tests what each language does, in one-shots and in sessions.
package languages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
