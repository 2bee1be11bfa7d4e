package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/format"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// goProgram uses every name that a release exports. Its extension keeps renaming tools away from it.
const goProgram = "program.go.txt"

func TestAProgramWrittenAgainstAReleaseStillCompiles(t *testing.T) {
	if r, asked := newRelease(t); asked {
		r.write(t, goProgram, writeProgram(t, *releaseCheckout))
	}
	_, current := loadPublicPackages(t, testbed.Checkout())
	forEachRelease(t, func(t *testing.T, r release) {
		source, files := r.read(t, goProgram), token.NewFileSet()
		file, err := parser.ParseFile(files, goProgram, source, 0)
		check(t, err)
		checker := types.Config{Importer: current, Error: func(err error) {
			line := files.Position(err.(types.Error).Pos).Line //nolint:errorlint // The checker passes no other type.
			t.Errorf("%v\n%s", err, bytes.Split(source, []byte("\n"))[line-1])
		}}
		_, _ = checker.Check("program", files, []*ast.File{file}, nil)
	})
}

func isInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }

// loadPublicPackages compiles the packages that another module can import from a checkout. The importer also knows all that they import.
func loadPublicPackages(t *testing.T, checkout string) (paths []string, _ types.Importer) {
	list := func(args ...string) []byte {
		return outputOf(t, testbed.AsDeveloper(append([]string{"go", "-C", checkout, "list"}, args...)...))
	}
	paths = strings.Fields(string(list("-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...")))
	paths = slices.DeleteFunc(paths, func(path string) bool { return isInternal(path) || strings.HasPrefix(path, "ctrbox/hack/") })
	exports := map[string]string{}
	for listed := json.NewDecoder(bytes.NewReader(list(append([]string{"-export", "-deps", "-json=ImportPath,Export"}, paths...)...))); listed.More(); {
		var compiled struct{ ImportPath, Export string }
		check(t, listed.Decode(&compiled))
		exports[compiled.ImportPath] = compiled.Export
	}
	return paths, importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
}

// programWriter writes a statement for each exported name, which compiles only while the name keeps its type.
type programWriter struct {
	body strings.Builder
	// imports maps a name in the program to its package's path.
	imports map[string]string
	// aliases pairs each internal type with the public alias under which a program can name it.
	aliases []string
}

func writeProgram(t *testing.T, checkout string) []byte {
	paths, packages := loadPublicPackages(t, checkout)
	w := &programWriter{imports: map[string]string{}}
	var exported []types.Object
	for _, path := range paths {
		pkg, err := packages.Import(path)
		check(t, err)
		w.qualify(pkg)
		for _, name := range slices.DeleteFunc(pkg.Scope().Names(), func(name string) bool { return !token.IsExported(name) }) {
			object := pkg.Scope().Lookup(name)
			exported = append(exported, object)
			if alias, ok := object.Type().(*types.Alias); ok && alias.Obj() == object {
				w.aliases = append(w.aliases, types.TypeString(types.Unalias(alias), w.qualify), w.spell(alias))
			}
		}
	}
	for _, object := range exported {
		w.use(object)
	}
	var imports strings.Builder
	for _, name := range slices.Sorted(maps.Keys(w.imports)) {
		fmt.Fprintf(&imports, "%s %q\n", name, w.imports[name])
	}
	source, err := format.Source(fmt.Appendf(nil, "package program\nimport (\n%s)\nfunc is[T any](value T) T { return value }\n%s", &imports, &w.body))
	check(t, err)
	return source
}

func (w *programWriter) qualify(pkg *types.Package) string {
	if isInternal(pkg.Path()) {
		return pkg.Path()
	}
	name := pkg.Name()
	for w.imports[name] != "" && w.imports[name] != pkg.Path() {
		name += "_"
	}
	w.imports[name] = pkg.Path()
	return name
}

// resultName matches the name that the compiler makes up for a result.
var resultName = regexp.MustCompile(`#rv\d+ `)

func (w *programWriter) spell(t types.Type) string {
	return strings.NewReplacer(w.aliases...).Replace(resultName.ReplaceAllString(types.TypeString(t, w.qualify), ""))
}

// unnameable matches an internal or an unexported type.
var unnameable = regexp.MustCompile(`/internal/|\w\.[a-z]`)

// typed returns an expression that needs value to have type t, or only to exist if a program cannot name t.
func (w *programWriter) typed(value string, t types.Type) string {
	if spelled := w.spell(t); !unnameable.MatchString(spelled) {
		return fmt.Sprintf("is[%s](%s)", spelled, value)
	}
	return value
}

func (w *programWriter) statement(format string, args ...any) {
	fmt.Fprintf(&w.body, "_ = "+format+"\n", args...)
}

// use writes a function that uses one of a package's names.
func (w *programWriter) use(object types.Object) {
	name, t := w.qualify(object.Pkg())+"."+object.Name(), object.Type()
	var parameters, arguments []string
	if generic, ok := t.(interface{ TypeParams() *types.TypeParamList }); ok && generic.TypeParams().Len() > 0 {
		var own []types.Type
		for parameter := range generic.TypeParams().TypeParams() {
			parameters = append(parameters, parameter.String()+" "+w.spell(parameter.Constraint()))
			arguments, own = append(arguments, parameter.String()), append(own, parameter)
		}
		name += "[" + strings.Join(arguments, ", ") + "]"
		t, _ = types.Instantiate(nil, t, own, false) // Without validation, it cannot fail.
	}
	fmt.Fprintf(&w.body, "\nfunc _%s() {\n", strings.TrimPrefix("["+strings.Join(parameters, ", ")+"]", "[]"))
	switch object := object.(type) {
	case *types.TypeName:
		w.useType(name, t)
	case *types.Const:
		w.statement("%s", w.typed(name, types.Default(t)))
		w.statement("map[bool]int{false: 0, %s == %s: 0}", name, object.Val().ExactString()) // Another value makes a duplicate key.
	case *types.Var:
		w.statement("%s", w.typed("&"+name, types.NewPointer(t)))
	default:
		w.statement("%s", w.typed(name, t))
	}
	w.body.WriteString("}\n")
}

func (w *programWriter) useType(name string, t types.Type) {
	fmt.Fprintf(&w.body, "var x %s\n_ = &x\n", name)
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		for field := range underlying.Fields() {
			if field.Exported() {
				w.statement("%s{%s: %s}", name, field.Name(), w.typed("x."+field.Name(), field.Type()))
			}
		}
	case *types.Interface:
		// A new method would break every program that implements the interface.
		w.statement("is[%s](%s)", name, w.typed("x", underlying))
	default:
		w.statement("%s(%s(x))", name, w.spell(underlying))
	}
	ofValue := types.NewMethodSet(t)
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		receiver := "x"
		if ofValue.Lookup(method.Obj().Pkg(), method.Obj().Name()) != nil {
			receiver = "is(x)" // A result has no address, so the method must keep its value receiver.
		}
		if method.Obj().Exported() {
			w.statement("%s", w.typed(receiver+"."+method.Obj().Name(), method.Type()))
		}
	}
}
