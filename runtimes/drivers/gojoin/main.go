// Gojoin makes a call's source one package with the Go files at the top of the workspace.
// go.sh runs it inside the sandbox, in the call folder, when the source does not compile alone.
//
// It copies the files that the source needs into the folder "joined", and changes nothing in the workspace.
// It fails if the workspace declares nothing that the source lacks.
package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"strings"
)

func main() {
	if err := join("main.go", "/workspace", "joined"); err != nil {
		fmt.Fprintln(os.Stderr, "gojoin:", err)
		os.Exit(1)
	}
}

func join(sourcePath, workspace, out string) error {
	source, err := parse(sourcePath)
	if err != nil {
		return err
	}
	p := &program{declared: map[string]bool{}, used: map[string]bool{}}
	p.add(source)
	p.declared["main"] = true // Even a source of tests replaces the workspace's main function.
	joined := p.choose(packageFiles(workspace))
	if len(joined) == 0 {
		return errors.New("the workspace has nothing that the source lacks")
	}
	for i, f := range joined {
		start, end := offset(f.tree.Name.Pos()), offset(f.tree.Name.End())
		text := fmt.Sprintf("//line %s:1:1\n%smain%s", f.path, f.text[:start], f.text[end:])
		if err := os.WriteFile(filepath.Join(out, fmt.Sprintf("%05d", i)), []byte(text), 0o600); err != nil {
			return err
		}
	}
	// gowrap takes an unknown name such as "log" for a standard package, but it may be the workspace's own.
	for _, spec := range source.tree.Imports {
		if spec.Comment.Text() == "added\n" && p.declared[path.Base(strings.Trim(spec.Path.Value, `"`))] {
			copy(source.text[offset(spec.Pos())-len("import "):], "//")
		}
	}
	return os.WriteFile(sourcePath, source.text, 0o600)
}

// program is the names that the files joined so far declare, and those that they look for outside themselves.
type program struct{ declared, used map[string]bool }

// choose adds the files that belong with the source, and returns them. That is all of them, except those that declare a name again.
// Such a file is probably another program or an older copy of the source, so it joins only if it has something that is lacking.
func (p *program) choose(files []*file) (joined []*file) {
	needed := false
	for _, f := range files {
		needed = needed || p.needs(f)
	}
	// Files without a clash go first. After each file the search starts again, because that one may need others.
	for needed {
		best := -1
		for i, f := range files {
			if !p.clashesWith(f) {
				best = i
				break
			}
			if best < 0 && p.needs(f) {
				best = i
			}
		}
		if best < 0 {
			break
		}
		p.add(files[best])
		joined, files = append(joined, files[best]), append(files[:best], files[best+1:]...)
	}
	return joined
}

// needs reports whether a file declares a name that is lacking, or a new method of a type from another file.
func (p *program) needs(f *file) bool {
	for name := range f.declares {
		receiver, _, isMethod := strings.Cut(name, ".")
		if !p.declared[name] && (p.used[name] || isMethod && p.declared[receiver] && f.declares[receiver] == nil) {
			return true
		}
	}
	return false
}

func (p *program) clashesWith(f *file) bool {
	for name := range f.declares {
		if p.declared[name] {
			return true
		}
	}
	return false
}

// add renames to "_" what a file declares again, so the earlier declaration wins and every position stays.
func (p *program) add(f *file) {
	for name, at := range f.declares {
		if p.declared[name] {
			copy(f.text[offset(at.Pos()):], "_"+strings.Repeat(" ", len(at.Name)-1))
		}
		p.declared[name] = true
	}
	for _, name := range f.tree.Unresolved {
		p.used[name.Name] = true
	}
}

// file is a parsed Go file.
type file struct {
	path string
	text []byte
	tree *ast.File
	// declares holds its top-level names. A method is "Type.Method".
	declares map[string]*ast.Ident
}

// offset relies on each file having a FileSet of its own.
func offset(position token.Pos) int { return int(position) - 1 }

// packageFiles returns the files that "go build" would take from a folder. One with a syntax error is kept, for the compiler to report.
func packageFiles(folder string) (files []*file) {
	paths, _ := filepath.Glob(filepath.Join(folder, "*.go"))
	for _, name := range paths {
		if matches, _ := build.Default.MatchFile(folder, filepath.Base(name)); matches && !strings.HasSuffix(name, "_test.go") {
			if f, _ := parse(name); f != nil && f.tree.Name.Name != "" {
				files = append(files, f)
			}
		}
	}
	return files
}

// parse returns as much of a file as it could parse, even with an error.
func parse(name string) (*file, error) {
	text, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	// A byte order mark is valid only at the very start, where the copy has a line directive.
	f := &file{path: name, text: []byte(strings.TrimPrefix(string(text), "\ufeff")), declares: map[string]*ast.Ident{}}
	f.tree, err = parser.ParseFile(token.NewFileSet(), name, f.text, parser.ParseComments)
	ast.Inspect(f.tree, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			f.declare(receiverPrefix(node), node.Name)
		case *ast.TypeSpec:
			f.declare("", node.Name)
		case *ast.ValueSpec:
			f.declare("", node.Names...)
		case *ast.File, *ast.GenDecl:
			return true
		}
		return false
	})
	return f, err
}

func (f *file) declare(prefix string, names ...*ast.Ident) {
	for _, name := range names {
		if name.Name != "_" && prefix+name.Name != "init" {
			f.declares[prefix+name.Name] = name
		}
	}
}

// receiverPrefix returns "T." for a method of T, *T or T[K], and "" for a function.
func receiverPrefix(function *ast.FuncDecl) (prefix string) {
	if function.Recv.NumFields() > 0 {
		ast.Inspect(function.Recv.List[0].Type, func(node ast.Node) bool {
			if name, ok := node.(*ast.Ident); ok && prefix == "" {
				prefix = name.Name + "."
			}
			return true
		})
	}
	return prefix
}
