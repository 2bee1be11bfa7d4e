package testbed

import (
	"path/filepath"
	"testing"
)

// SDKClients installs the official SDKs, and returns by language the commands of the programs NAME.mjs and NAME.py in internal/e2e/testdata/sdk.
func SDKClients(t testing.TB, name string) map[string][]string {
	t.Helper()
	if output, err := AsDeveloper("hack/sdks.sh").CombinedOutput(); err != nil {
		t.Fatalf("the SDKs were not installed: %v\n%s", err, output)
	}
	return map[string][]string{
		"JavaScript": {filepath.Join(Checkout(), ".tools/conda/bin/node"), filepath.Join(Checkout(), ".tools/sdk-node", name+".mjs")},
		"Python":     {filepath.Join(Checkout(), ".tools/sdk-python/bin/python"), filepath.Join(Checkout(), "internal/e2e/testdata/sdk", name+".py")},
	}
}
