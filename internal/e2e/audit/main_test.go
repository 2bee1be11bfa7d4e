//go:build e2e

// Package audit tests the audit log and its queries.
package audit

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
