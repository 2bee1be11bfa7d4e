package gowrap

import (
	"go/ast"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// missingImports returns an import spec for each standard package that the file uses and does not import.
func missingImports(file *ast.File) []string {
	imported := map[string]bool{}
	for _, spec := range file.Imports {
		if spec.Name != nil {
			imported[spec.Name.Name] = true
		} else {
			imported[packageName(importPath(spec))] = true
		}
	}
	members := map[string][]string{}
	ast.Inspect(file, func(node ast.Node) bool {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			if base, ok := selector.X.(*ast.Ident); ok && base.Obj == nil && !imported[base.Name] && standardByName[base.Name] != "" {
				members[base.Name] = append(members[base.Name], selector.Sel.Name)
			}
		}
		return true
	})
	var specs []string
	for _, name := range slices.Sorted(maps.Keys(members)) {
		specs = append(specs, strconv.Quote(standardPackage(name, members[name])))
	}
	return specs
}

// foreignImports returns the file's imports from outside the standard library.
func foreignImports(file *ast.File) []string {
	var paths []string
	for _, spec := range file.Imports {
		if imported := importPath(spec); !IsStandard(imported) {
			paths = append(paths, imported)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func importPath(spec *ast.ImportSpec) string {
	unquoted, err := strconv.Unquote(spec.Path.Value)
	if err != nil {
		return spec.Path.Value
	}
	return unquoted
}

// packageName is the name that convention gives the package at a path, such as "yaml" for
// "a.org/yaml.v3", "json" for "a.org/go-json" and "rand" for "math/rand/v2".
func packageName(importPath string) string {
	name := path.Base(importPath)
	if major, ok := strings.CutPrefix(name, "v"); ok && major != "" && strings.Trim(major, "0123456789") == "" {
		name = path.Base(path.Dir(importPath))
	}
	name = strings.TrimPrefix(name, "go-")
	if end := strings.IndexAny(name, ".-"); end >= 0 {
		return name[:end]
	}
	return name
}
