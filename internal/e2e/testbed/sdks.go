package testbed

import (
	"path/filepath"
	"testing"
)

// nodeFolder installs the pinned node and npm, and returns their folder.
func nodeFolder(t testing.TB) string {
	t.Helper()
	if output, err := AsDeveloper("hack/conda.sh", "node").CombinedOutput(); err != nil {
		t.Fatalf("Node.js was not installed: %v\n%s", err, output)
	}
	return filepath.Join(Checkout(), ".tools/conda/bin")
}

// SDKClients installs the official SDKs, and returns by language the commands of the programs NAME.mjs and NAME.py in internal/e2e/testdata/sdk.
func SDKClients(t testing.TB, name string) map[string][]string {
	t.Helper()
	if output, err := AsDeveloper("hack/sdks.sh").CombinedOutput(); err != nil {
		t.Fatalf("the SDKs were not installed: %v\n%s", err, output)
	}
	return map[string][]string{
		"JavaScript": {filepath.Join(nodeFolder(t), "node"), filepath.Join(Checkout(), ".tools/sdk-node", name+".mjs")},
		"Python":     {filepath.Join(Checkout(), ".tools/sdk-python/bin/python"), filepath.Join(Checkout(), "internal/e2e/testdata/sdk", name+".py")},
	}
}
