package gowrap

import (
	"go/ast"
	"go/parser"
	"go/token"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// outline is a wrapped source's imports, and the names that it declares outside functions.
func outline(t *testing.T, source string) (imports, names string) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	if err != nil || file.Name.Name != "main" {
		t.Fatalf("not a main package: %v\n%s", err, source)
	}
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			names += decl.Name.Name + " "
		case *ast.GenDecl:
			switch spec := decl.Specs[0].(type) {
			case *ast.ImportSpec:
				imports += importPath(spec) + " "
			case *ast.TypeSpec:
				names += spec.Name.Name + " "
			case *ast.ValueSpec:
				names += spec.Names[0].Name + " "
			}
		}
	}
	return strings.TrimSpace(imports), strings.TrimSpace(names)
}

var cases = []struct {
	name, source, imports, names string
	kind                         Kind
}{
	{"statement", `fmt.Println(strings.ToUpper("a"))`, "fmt strings", "main", Program},
	{"whole program", "// Hi.\npackage demo\nimport \"os\"\nfunc main() { fmt.Println(os.Args) }", "fmt os", "main", Program},
	{"script line", "#!/usr/bin/env go\nprintln()", "", "main", Program},
	{"late import", "x := 1\nimport \"os\"\nos.Exit(x)", "os", "main", Program},
	{"method and literal", "type T int\nfunc (T) M() {}\nfunc(t T) int { return 1 }(0)", "", "T M main", Program},
	{"loop header", "for i := 0; i < 2; i++ { f() }\nfunc f() {}", "", "main f", Program},
	{"main in a string", "println(`\nfunc main() {}\n`)", "", "main", Program},
	{"local value", "x := 1\nvar y = x\nprintln(y)", "", "main", Program},
	{"shared values", "const n = 2\nvar a [n]int\nvar b = 1\nfunc f() { a[0]++ }\nf(); _ = b", "", "n a f main", Program},
	{"parameter and field", "type T struct{ n int }\nfunc f(m int) T { return T{n: m} }\nvar n, m = 1, 2\n_ = f(n + m)", "", "T f main", Program},
	{"shadowed package", "url := struct{ Host int }{}\nprintln(url.Host)", "", "main", Program},
	{"foreign namesake", "import \"a.org/go-json/v2\"\njson.Do()", "a.org/go-json/v2", "main", Program},
	{"default rand", "rand.Intn(1)", "math/rand", "main", Program},
	{"newer rand", "rand.IntN(1)", "math/rand/v2", "main", Program},
	{"secure rand", "rand.Read(nil)", "crypto/rand", "main", Program},
	{"tests", "func TestA(t *testing.T) {}", "testing regexp testing", "TestA main", Tests},
	{"tests and main", "func TestA(t *testing.T) {}\nfunc main() {}", "testing", "TestA main", Program},
	{"test main", "func TestMain(m *testing.M) {}", "testing", "TestMain", Suite},
	{"no test", "func Testify(t *testing.T) {}\nfunc TestN(n int) {}", "testing", "Testify TestN main", Declarations},
	{"declarations", "var x = 1\n// The end.", "", "x main", Declarations},
}

func TestWrap(t *testing.T) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			wrapped := Wrap(c.source)
			if imports, names := outline(t, wrapped.Source); imports != c.imports || names != c.names || wrapped.Kind != c.kind {
				t.Errorf("got imports %q, names %q, kind %d; want %q, %q, %d", imports, names, wrapped.Kind, c.imports, c.names, c.kind)
			}
		})
	}
}

func TestPositionsAreTheUsers(t *testing.T) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", Wrap("a() /*\n*/ func b() {}; c()\nimport d \"os\"\n  e()").Source, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	ast.Inspect(file, func(node ast.Node) bool {
		if name, ok := node.(*ast.Ident); ok && name.Name != "main" {
			got[name.Name] = files.Position(name.Pos()).String()
		}
		return true
	})
	want := map[string]string{"a": "main.go:1:1", "b": "main.go:2:9", "c": "main.go:2:17", "d": "main.go:3:8", "e": "main.go:4:3"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestStandardIsSorted(t *testing.T) {
	if !slices.IsSorted(standard) {
		t.Error("IsStandard needs a sorted list")
	}
}

func TestHostileSourceGrowsLinearly(t *testing.T) {
	for _, unit := range []string{"(", "}", "-", "a.", "a;type b c;", "var a=b;", "/*", "`", "\x00", "if a{}else "} {
		source := strings.Repeat(unit, (1<<18)/len(unit))
		if size := len(Wrap(source).Source); size < len(source) || size > 8*len(source) {
			t.Errorf("%q: %d bytes became %d", unit, len(source), size)
		}
	}
}

func TestHostileSourceTakesBoundedMemory(t *testing.T) {
	for _, unit := range []string{"a;", "a+", "a();", "a;type b c;", "var a=b;", "{};", "\n", "//\n"} {
		for _, size := range []int{maxTokens - 100, 4 << 20} {
			source := "var v int\n" + strings.Repeat(unit, size/len(unit))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			Wrap(source)
			runtime.ReadMemStats(&after)
			if mib := (after.TotalAlloc - before.TotalAlloc) >> 20; mib > 200 {
				t.Errorf("%d bytes of %q took %d MiB", size, unit, mib)
			}
		}
	}
}

// FuzzWrap checks that no source panics, and that a valid file stays valid.
func FuzzWrap(f *testing.F) {
	for _, c := range cases {
		f.Add(c.source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		wrapped := Wrap(source)
		if _, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution); err == nil && !strings.HasPrefix(source, "\ufeff") {
			file, err := parser.ParseFile(token.NewFileSet(), "", wrapped.Source, parser.SkipObjectResolution)
			if err != nil || file.Name.Name != "main" {
				t.Errorf("%q became %q: %v", source, wrapped.Source, err)
			}
		}
	})
}
