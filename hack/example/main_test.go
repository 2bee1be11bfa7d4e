//go:build e2e

package main

import (
	"strings"
	"testing"

	"ctrbox/ctr"
	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestTheExampleRunsPythonUnprivileged(t *testing.T) {
	bed := testbed.New(t)
	var output strings.Builder
	where := ctr.Options{Address: bed.Address, Namespace: testbed.Namespace, StateDir: bed.StateDir}
	code, err := run(t.Context(), where, "import os; print(6 * 7, os.getuid(), os.access('/tmp', os.W_OK)); exit(3)", &output)
	if err != nil || code != 3 || output.String() != "42 1000 False\n" {
		t.Errorf("exit %d, %q, %v", code, output.String(), err)
	}
}
