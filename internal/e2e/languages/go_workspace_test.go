//go:build e2e

package languages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

const (
	goManifest = "module example\n\ngo 1.24\n"
	goUtil     = "package main\n\nfunc two() int { return 2 }\n"
	// goProgram would panic if two copies of it ran, because they would define the same flag.
	goProgram = "package main\n\nimport (\n\t\"flag\"\n\t\"fmt\"\n)\n\nvar n = flag.Int(\"n\", 1, \"\")\n\nfunc main() { fmt.Println(*n + two()) }\n"
)

// goWorkspace has a go.mod, and the files that pairs of a name and a content give.
func goWorkspace(pairs ...string) testbed.Args {
	files := map[string]string{"go.mod": goManifest}
	for i := 0; i < len(pairs); i += 2 {
		files[pairs[i]] = pairs[i+1]
	}
	return snippetFiles(files)
}

func TestGoSourceJoinsTheWorkspacesFiles(t *testing.T) {
	project, library := goWorkspace("util.go", goUtil, "main.go", goProgram), goWorkspace("a.go", "package example\n\nfunc Four() int { return 4 }\n")
	runSnippets(t, "go", map[string]snippet{
		"a function in another file":  {code: "func main() { fmt.Println(two()) }", more: goWorkspace("util.go", goUtil), stdout: "2\n"},
		"without go.mod":              {code: "fmt.Println(two())", more: snippetFiles(map[string]string{"util.go": goUtil}), stdout: "2\n"},
		"a copy of its own main":      {code: goProgram, more: project, stdout: "3\n"},
		"a name from beside its main": {code: "fmt.Println(*n, two())", more: project, stdout: "1 2\n"},
		"the source's own declaration wins": {
			code: "func two() int { return 20 }\nfmt.Println(three())", stdout: "21\n",
			more: goWorkspace("util.go", goUtil+"func three() int { return two() + 1 }\n"),
		},
		"methods, init and a standard package's name": {
			code: "type T struct{}\nfunc main() { fmt.Println(T{}.Name(), list.size) }", stdout: "t 3\n",
			more: goWorkspace("a.go", "package main\nvar list struct{ size int }\nfunc (T) Name() string { return \"t\" }\n",
				"b.go", "package main\nfunc init() { list.size = 3 }\n"),
		},
		"other programs, systems and tests stay out": {
			code: "fmt.Println(two())", stdout: "2\n",
			more: goWorkspace("util.go", goUtil, "a.go", "package main\nfunc main() { broken }\n", "b_windows.go", "package main\nvar _ = broken\n",
				"c.go", "//go:build ignore\n\npackage main\nvar _ = broken\n", "d_test.go", "package main\nvar _ = broken\n"),
		},
		"a whole source is left alone": {code: "fmt.Println(1)", more: goWorkspace("a.go", "package main\nfunc init() { panic(1) }\n"), stdout: "1\n"},
		"tests": {
			code: "func TestTwo(t *testing.T) { t.Log(two()) }\nfunc BenchmarkA(b *testing.B) {}", more: project, shows: []string{"main.go:1: 2"},
		},
		"a library's names":  {code: "fmt.Println(Four())", more: library, stdout: "4\n"},
		"a library's import": {code: "import \"example\"\nfmt.Println(example.Four())", more: library, stdout: "4\n"},
		"an error in the other file": {
			code: "two()", more: goWorkspace("util.go", "package main\n\nfunc two() int { return \"\" }\n"),
			exit: 1, compileFailed: true, shows: []string{"util.go:3:25: cannot use"},
		},
		"a name that no file has": {code: "three()", more: project, exit: 1, compileFailed: true, shows: []string{"main.go:1:1: undefined: three"}},
	})
}

func TestGoSessionJoinsTheWorkspacesFiles(t *testing.T) {
	runSnippetsInSession(testbed.New(t).Serve(), "go", nil,
		snippet{code: "func main() { fmt.Println(two()) }", more: goWorkspace("util.go", goUtil, "main.go", goProgram), stdout: "2\n"},
		snippet{code: "fmt.Println(two())", more: goWorkspace("util.go", "package main\nfunc two() string { return \"two\" }\n"), stdout: "two\n"},
		snippet{code: "import \"embed\"\n//go:embed go.mod\nvar files embed.FS\nfunc two() int { return 1 }\nfmt.Println(two())", stdout: "1\n"},
		snippet{code: "ls -A; cat main.go", more: snippetInBash, stdout: "go.mod\nmain.go\nutil.go\n" + goProgram},
	)
}
