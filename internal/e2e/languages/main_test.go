package e2e

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
