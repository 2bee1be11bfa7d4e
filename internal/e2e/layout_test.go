package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestInternalHasFewFolders(t *testing.T) {
	const most = 18
	entries, err := os.ReadDir(filepath.Join(testbed.Checkout(), "internal"))
	if err != nil {
		t.Fatal(err)
	}
	if folders := slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return !entry.IsDir() }); len(folders) > most {
		t.Errorf("internal/ has %d folders, and may have %d; put the new package below the folder whose job it shares", len(folders), most)
	}
}
