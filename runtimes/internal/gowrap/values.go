package gowrap

import (
	"go/ast"
	"go/token"
)

// moveValuesIntoMain moves each var and const that no function or type uses, so that it can use the results of earlier statements.
// In the given file they are all still global. It reports whether any moved.
func (d *draft) moveValuesIntoMain(file *ast.File) bool {
	var values []*ast.GenDecl
	var pending []ast.Node
	declaring := map[any]*ast.GenDecl{}
	for _, decl := range file.Decls {
		if group, ok := decl.(*ast.GenDecl); ok && (group.Tok == token.VAR || group.Tok == token.CONST) {
			values = append(values, group)
			for _, spec := range group.Specs {
				declaring[spec] = group
			}
		} else if function, ok := decl.(*ast.FuncDecl); !ok || function.Recv != nil || function.Name.Name != "main" {
			pending = append(pending, decl)
		}
	}

	needed := map[*ast.GenDecl]bool{}
	for i := 0; i < len(pending); i++ {
		eachUse(pending[i], func(declared any) {
			if group := declaring[declared]; group != nil && !needed[group] {
				needed[group] = true
				pending = append(pending, group)
			}
		})
	}

	moved := false
	for i := range d.pieces {
		if p := &d.pieces[i]; p.kind == value && len(values) > 0 {
			if !needed[values[0]] && !p.embeds {
				p.kind, moved = statement, true
			}
			values = values[1:]
		}
	}
	return moved
}

// eachUse visits the declaration of every name that the node uses. The parser's own resolution is
// deprecated because it cannot tell a field's name from a variable in T{name: 1}. The alternative,
// go/types, needs the imported packages, so a key counts only in a map literal or as a constant.
func eachUse(root ast.Node, visit func(declared any)) {
	fields := map[*ast.Ident]bool{}
	ast.Inspect(root, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.CompositeLit:
			if _, isMap := node.Type.(*ast.MapType); isMap {
				break
			}
			for _, element := range node.Elts {
				if pair, ok := element.(*ast.KeyValueExpr); ok {
					if key, ok := pair.Key.(*ast.Ident); ok {
						fields[key] = true
					}
				}
			}
		case *ast.Ident:
			if object := node.Obj; object != nil && (!fields[node] || object.Kind == ast.Con) {
				visit(object.Decl)
			}
		}
		return true
	})
}
