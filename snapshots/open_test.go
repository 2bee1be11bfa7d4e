//go:build e2e

package snapshots_test

import (
	"os"
	"strings"
	"testing"

	"ctrbox/ctr"
	"ctrbox/snapshots"
)

func TestOpenNeedsOnlyExportedNames(t *testing.T) {
	// Not t.TempDir: below a private folder, the run folder would be made outside it.
	folder, err := os.MkdirTemp("/var/tmp", "ctrbox-layers-")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(folder)
	store, closeStore, err := snapshots.Open(new(ctr.Client), folder, snapshots.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := store.Open(t.Context(), "absent"); err == nil || !strings.HasPrefix(err.Error(), "not_found: ") {
		t.Errorf("an absent layer: got %v, want the class not_found", err)
	}
	if err := closeStore(); err != nil {
		t.Error(err)
	}
}
