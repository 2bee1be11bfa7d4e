//go:build e2e

package languages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestGoPackages(t *testing.T) {
	use := "import \"github.com/google/uuid\"\nimport \"golang.org/x/sync/errgroup\"\nfmt.Print(len(uuid.NewString()), new(errgroup.Group).Wait())"
	project := map[string]string{
		"go.mod":    "module example\n\ngo 1.24\n\nrequire github.com/google/uuid v1.6.0\n",
		"a_test.go": "package a\n\nimport (\n\t\"testing\"\n\n\t\"github.com/google/uuid\"\n)\n\nfunc TestNew(t *testing.T) { uuid.New() }\n",
	}
	runSnippetsInSession(testbed.New(t).Serve(), "go", nil,
		snippet{code: `import _ "github.com/google/uuid"`, exit: 1, compileFailed: true, shows: []string{`["github.com/google/uuid"]`}},
		// The newest release of the second needs a newer Go.
		snippet{code: use, more: testbed.Args{"packages": []string{"github.com/google/uuid@v1.6.0", "golang.org/x/sync/errgroup"}}, stdout: "36 <nil>"},
		snippet{code: use, more: snippetFiles(project), stdout: "36 <nil>"},
		snippet{code: "ls -A; cat go.mod", more: snippetInBash, stdout: "a_test.go\ngo.mod\n" + project["go.mod"]},
		// The layer's packages are not compiled again.
		snippet{code: "go test -x ./... 2>&1 | grep -c -e '/compile ' -e '^ok'", more: snippetInBash, stdout: "3\n"},
	)
}
