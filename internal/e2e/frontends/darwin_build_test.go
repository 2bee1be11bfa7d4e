//go:build e2e

package frontends

import (
	"os"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// What needs the engine belongs in a file that ends in _linux.go, and package api must not import it.
func TestBuildsForMacWithoutCgo(t *testing.T) {
	build := testbed.AsDeveloper("go", "build", "-trimpath", "-buildvcs=false", "-o", os.DevNull, "./cmd/ctrbox")
	build.Env = append(os.Environ(), "GOOS=darwin", "GOARCH=arm64", "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
