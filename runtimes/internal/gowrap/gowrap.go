// Package gowrap turns Go as people type it into one file of package main.
//
// It reports no errors. Source that does not parse is passed on as well as it can be, so that every
// message comes from the compiler, and line directives keep the user's positions in them.
package gowrap

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strings"
)

// FileName is the name that compiler messages and panics show.
const FileName = "main.go"

// Kind says what to do with a wrapped source.
type Kind int

const (
	// Program has a main function.
	Program Kind = iota
	// Tests has a generated main function that runs its tests.
	Tests
	// Suite is for "go test": it has a TestMain, examples, fuzz targets or benchmarks.
	Suite
	// Declarations has nothing to run.
	Declarations
)

// Wrapped is a source made ready for the compiler.
type Wrapped struct {
	Source string
	Kind   Kind
	// Foreign lists the imports from outside the standard library.
	Foreign []string
	// NeedsGoCommand marks cgo and the directives that the compiler does not handle alone.
	NeedsGoCommand bool
	// OnlyBenchmarks marks a Suite in which nothing else would run.
	OnlyBenchmarks bool
	// TooLong marks a source with too many tokens to be examined. It is left as it is, so it must be a whole program.
	TooLong bool
	// TooDeep marks a source that is nested too deeply to be parsed. Its statements get a main function, but it gets no imports.
	TooDeep bool
}

// Wrap takes a whole program, or statements with declarations and imports among them.
func Wrap(source string) Wrapped {
	source = withoutShebang(source)
	draft := split(source)
	if draft == nil {
		return Wrapped{Source: "//line " + FileName + ":1:1\n" + source, NeedsGoCommand: true, TooLong: true}
	}
	draft.addsMain = !draft.hasMain && draft.has(statement)
	file := draft.parse()
	if draft.addsMain && file != nil && draft.moveValuesIntoMain(file) {
		file = draft.parse()
	}

	wrapped := Wrapped{NeedsGoCommand: draft.hasDirective || draft.tooDeep, TooDeep: draft.tooDeep}
	var imports []string
	var ending string
	if file != nil {
		imports = missingImports(file)
		wrapped.Foreign = foreignImports(file)
		if slices.Contains(wrapped.Foreign, "C") {
			wrapped.NeedsGoCommand = true
		}
	}
	if !draft.hasMain && !draft.addsMain {
		found := findTests(file)
		switch {
		case found.needsSuite():
			wrapped.Kind, wrapped.NeedsGoCommand, wrapped.OnlyBenchmarks = Suite, true, found.onlyBenchmarks()
		case len(found.tests) > 0:
			wrapped.Kind, ending = Tests, found.main()
			imports = append(imports, testImports...)
		default:
			wrapped.Kind = Declarations
			if file != nil {
				ending = "func main() {}\n"
			}
		}
	}
	wrapped.Source = draft.assemble(imports) + ending
	return wrapped
}

// withoutShebang turns a first line that starts with #! into a comment.
func withoutShebang(source string) string {
	if strings.HasPrefix(source, "#!") {
		return "//" + source[2:]
	}
	return source
}

// parse returns the draft's syntax tree with its names resolved, or nil where it has an error.
func (d *draft) parse() *ast.File {
	if d.badToken || d.tooDeep {
		return nil
	}
	file, err := parser.ParseFile(token.NewFileSet(), FileName, d.assemble(nil), 0)
	if err != nil {
		return nil
	}
	return file
}

// assemble writes the file, with the given import specs added.
func (d *draft) assemble(imports []string) string {
	var out strings.Builder
	if d.has(packageClause) {
		d.write(&out, packageClause)
	} else {
		out.WriteString("package main\n")
	}
	for _, spec := range imports {
		out.WriteString("import " + spec + " // added\n") // drivers/gojoin looks for this comment.
	}
	d.write(&out, importDecl)
	if !d.addsMain {
		d.write(&out, declaration, value, statement)
		return out.String()
	}
	// The source's last piece stays last, so a bracket left open there swallows nothing else.
	endsInMain := d.pieces[len(d.pieces)-1].kind == statement
	if endsInMain {
		d.write(&out, declaration, value)
	}
	fmt.Fprintf(&out, "//line %s:1:1\nfunc main() {\n", FileName)
	d.write(&out, statement)
	fmt.Fprintf(&out, "//line %s:%d:1\n}\n", FileName, d.lines)
	if !endsInMain {
		d.write(&out, declaration, value)
	}
	return out.String()
}

// write copies the pieces of the given kinds, each run of them under a line directive.
func (d *draft) write(out *strings.Builder, kinds ...pieceKind) {
	running := false
	for _, p := range d.pieces {
		if !slices.Contains(kinds, p.kind) {
			running = false
			continue
		}
		if !running {
			endLine(out)
			// Cgo would read a directive above its preamble as C.
			if !p.cgo {
				fmt.Fprintf(out, "//line %s:%d:%d\n", FileName, p.line, p.column)
			}
		}
		out.WriteString(p.text)
		running = true
	}
	endLine(out)
}

func endLine(out *strings.Builder) {
	if out.Len() > 0 && !strings.HasSuffix(out.String(), "\n") {
		out.WriteByte('\n')
	}
}
