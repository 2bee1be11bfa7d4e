//go:build e2e

package languages

import (
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

var goModule = snippetFiles(map[string]string{
	"go.mod":               "module example\n\ngo 1.22\n",
	"internal/a/a.go":      "package a\n\nfunc Four() int { return 4 }\n",
	"internal/a/a_test.go": "package a\n\nimport (\n\t_ \"net/http\"\n\t\"testing\"\n)\n\nfunc TestFour(t *testing.T) { Four() }\n",
})

func TestGoSnippets(t *testing.T) {
	runSnippets(t, "go", map[string]snippet{
		"a statement alone":        {code: `fmt.Println(strings.ToUpper("a"))`, stdout: "A\n"},
		"a comment before package": {code: "// Hello.\npackage main\n\nfunc main() { fmt.Print(1) }", stdout: "1"},
		"an exit code":             {code: "os.Exit(3)", exit: 3},
		"no standard package is compiled": {
			code:   "import \"net/http\"\nhome, _ := os.ReadDir(os.Getenv(\"HOME\"))\nfmt.Print(http.StatusText(200), home)",
			stdout: "OK[]",
		},
		"declarations among statements": {
			code:   "x := 2\nimport \"fmt\"\nvar y = x * 2\nvar calls int\ntype T struct{}\nfunc (T) Call() { calls++ }\nT{}.Call()\nfmt.Print(y, calls)",
			stdout: "4 1",
		},
		"input and variables": {
			code: "var word string\nfmt.Scan(&word)\nfmt.Print(word, os.Getenv(\"kit\"))",
			more: testbed.Args{"stdin": "a\n", "env": map[string]string{"kit": "b"}}, stdout: "ab",
		},
		"a compile error": {
			code: "f()\nfunc f() {}\n  var s string = 1\nprintln(s)", exit: 1, compileFailed: true, shows: []string{"main.go:3:18: cannot use 1"},
		},
		"a panic": {
			code: "f(nil)\nfunc f(a []int) {\n\ta[0]++\n}", exit: 2, shows: []string{"index out of range", "\tmain.go:3", "\tmain.go:1"},
		},
		"a failing test": {code: `func TestA(t *testing.T) { t.Error("no") }`, exit: 1, shows: []string{"main.go:1: no", "--- FAIL: TestA"}},
		"a test and an example": {
			code:  "func TestA(t *testing.T) {}\nfunc ExampleB() {\n\tfmt.Println(1)\n\t// Output: 1\n}",
			shows: []string{"--- PASS: TestA", "--- PASS: ExampleB"},
		},
		"too long to examine": {
			code: "package main\nimport \"fmt\"\nvar table = []byte{" + strings.Repeat("1,", 140_000) + "}\nfunc main() { fmt.Print(len(table)) }", stdout: "140000",
		},
		"too deep to examine": {
			code: "import \"fmt\"\nn := 1\nfmt.Print(n" + strings.Repeat("+1", 9000) + ")", shows: []string{"9001", "nested too deeply"},
		},
		"only declarations": {code: "func init() { os.Exit(1) }", shows: []string{"nothing ran"}},
		"cgo":               {code: "// int two() { return 2; }\nimport \"C\"\nfmt.Print(C.two())", stdout: "2"},
		"an embedded file": {
			code: "import _ \"embed\"\n//go:embed a.txt\nvar text string\nfmt.Print(text)",
			more: snippetFiles(map[string]string{"a.txt": "hi"}), stdout: "hi",
		},
		"the workspace's module": {code: "import \"example/internal/a\"\nfmt.Print(a.Four())", more: goModule, stdout: "4"},
		"a missing module": {
			code: "import \"example.org/absent\"\nabsent.F()", exit: 1, compileFailed: true, shows: []string{"main.go:1:8", "example.org/absent"},
		},
		"300 KB": {code: "n := 0\n" + strings.Repeat("n += 1 // One more.\n", 15000) + "fmt.Print(n)", stdout: "15000"},
	})
}

func TestGoSession(t *testing.T) {
	runSnippetsInSession(testbed.New(t).Serve(), "go", nil,
		snippet{code: "import \"example/internal/a\"\nfmt.Print(a.Four())", more: goModule, stdout: "4"},
		snippet{code: `fmt.Print(os.Getenv("A"), os.Getenv("b.c"))`, more: testbed.Args{"env": map[string]string{"A": "'$1", "b.c": "2"}}, stdout: "'$12"},
		snippet{code: "for {}", more: testbed.Args{"timeout": 1000}, exit: 124, shows: []string{}},
		snippet{code: `fmt.Print(os.Getenv("A"))`},
		snippet{code: "fmt.Print(earlier)", exit: 1, compileFailed: true, shows: []string{"a program of its own"}},
		// Only the package with its test, and the test's main, are compiled.
		snippet{code: "go test -x ./... 2>&1 | grep -c -e '/compile ' -e '^ok'; ls -A; cat go.mod", more: snippetInBash,
			stdout: "3\ngo.mod\ninternal\nmodule example\n\ngo 1.22\n"},
	)
}
