package gowrap

import (
	"fmt"
	"go/ast"
	"strings"
	"unicode"
	"unicode/utf8"
)

// testImports are what a generated main needs, under names that no source uses.
var testImports = []string{`ctrboxRegexp "regexp"`, `ctrboxTesting "testing"`}

// testFunctions are the functions of a file that "go test" would call.
type testFunctions struct {
	tests                                []string
	testMain, examples, fuzz, benchmarks bool
}

func findTests(file *ast.File) testFunctions {
	var found testFunctions
	if file == nil {
		return found
	}
	for _, decl := range file.Decls {
		function, ok := decl.(*ast.FuncDecl)
		if !ok || function.Recv != nil || function.Type.Results != nil {
			continue
		}
		switch name, parameter := function.Name.Name, testingParameter(function); {
		case parameter == "T" && hasTestPrefix(name, "Test"):
			found.tests = append(found.tests, name)
		case parameter == "M" && name == "TestMain":
			found.testMain = true
		case parameter == "F" && hasTestPrefix(name, "Fuzz"):
			found.fuzz = true
		case parameter == "B" && hasTestPrefix(name, "Benchmark"):
			found.benchmarks = true
		case function.Type.Params.NumFields() == 0 && hasTestPrefix(name, "Example"):
			found.examples = true
		}
	}
	return found
}

// needsSuite reports whether there is more to run than a generated main can. An example alone is
// as likely an ordinary function.
func (f testFunctions) needsSuite() bool {
	return f.testMain || f.fuzz || f.benchmarks || f.examples && len(f.tests) > 0
}

func (f testFunctions) onlyBenchmarks() bool {
	return f.benchmarks && !f.fuzz && len(f.tests) == 0
}

func (f testFunctions) main() string {
	var out strings.Builder
	out.WriteString("func main() { ctrboxTesting.Main(ctrboxRegexp.MatchString, []ctrboxTesting.InternalTest{")
	for _, name := range f.tests {
		fmt.Fprintf(&out, "{Name: %q, F: %s}, ", name, name)
	}
	return out.String() + "}, nil, nil) }\n"
}

// hasTestPrefix applies the go command's rule: TestSum is a test, and Testify is not.
func hasTestPrefix(name, prefix string) bool {
	rest, ok := strings.CutPrefix(name, prefix)
	next, _ := utf8.DecodeRuneInString(rest)
	return ok && !unicode.IsLower(next)
}

// testingParameter returns "T" for a function whose one parameter is a *testing.T, and so on.
func testingParameter(function *ast.FuncDecl) string {
	if function.Type.Params.NumFields() != 1 {
		return ""
	}
	if pointer, ok := function.Type.Params.List[0].Type.(*ast.StarExpr); ok {
		switch target := pointer.X.(type) {
		case *ast.SelectorExpr:
			return target.Sel.Name
		case *ast.Ident:
			return target.Name
		}
	}
	return ""
}
