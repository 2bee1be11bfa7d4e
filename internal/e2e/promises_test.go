package e2e

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestEveryPromiseNamesATestThatExists(t *testing.T) {
	checkout := os.DirFS(testbed.Checkout())
	var tests strings.Builder
	err := fs.WalkDir(checkout, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !strings.HasSuffix(path, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(checkout, path)
		tests.Write(source)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	page, err := fs.ReadFile(checkout, "docs/security.md")
	named := regexp.MustCompile("`((?:Test|Fuzz)\\w+)").FindAllSubmatch(page, -1)
	if len(named) == 0 {
		t.Fatalf("docs/security.md names no test (%v)", err)
	}
	for _, name := range named {
		if !strings.Contains(tests.String(), "\nfunc "+string(name[1])+"(") {
			t.Errorf("docs/security.md names %s, which does not exist", name[1])
		}
	}
}
