package ecma

import "strings"

// importDeclaration holds the parts of an import, each as JavaScript text.
type importDeclaration struct {
	specifier, attributes string
	bindings              []binding
}

// binding gives an export a local name. The export is a name, a string literal, or empty for the whole module.
type binding struct{ local, export string }

func (p *parser) importStatement(s *statement) {
	keyword := p.at
	p.skip()
	onlyTypes := p.dialect == TypeScript && p.is("type") && p.textAt(p.at+1) != "," && p.textAt(p.at+1) != "=" &&
		p.peek(2).kind != quoted
	if onlyTypes {
		p.skip()
	}
	if p.dialect == TypeScript && p.textAt(p.at+1) == "=" {
		// "import a = require(…)" declares a variable.
		p.at--
		s.kind, s.name, s.declarators = variableStatement, keyword, p.declarators()
	} else {
		s.kind = importStatement
		if p.peek(0).kind != quoted {
			before := p.kept
			s.imported.bindings = p.importClause()
			onlyTypes = onlyTypes || p.dialect == TypeScript && p.kept == before
			p.expect("from")
		}
		p.moduleSpecifier(&s.imported)
	}
	if onlyTypes {
		s.kind = noCodeStatement
	}
}

func (p *parser) importClause() []binding {
	var bindings []binding
	if p.peek(0).kind == word {
		if bindings = keep(p, bindings, binding{p.take(word), "default"}); !p.accept(",") {
			return bindings
		}
	}
	if p.accept("*") {
		p.expect("as")
		return keep(p, bindings, binding{local: p.take(word)})
	}
	if p.require(p.is("{")); p.failed {
		return nil
	}
	p.eachItem(func() {
		isType := p.dialect == TypeScript && p.is("type") && !oneOf(p.textAt(p.at+1), ",", "}", "as") && p.accept("type")
		export := p.take(word, quoted)
		local := export
		if p.accept("as") {
			local = p.take(word)
		}
		if !isType {
			bindings = keep(p, bindings, binding{local, export})
		}
	})
	return bindings
}

func (p *parser) moduleSpecifier(declaration *importDeclaration) {
	// The text moves to the first line, so it must span no others.
	declaration.specifier = strings.ReplaceAll(p.take(quoted), "\\\n", "")
	if (p.is("with") || p.continuesLine("assert")) && p.textAt(p.at+1) == "{" {
		p.skip()
		from := p.at
		p.skip()
		var attributes strings.Builder
		for i := from; i < p.at; i++ {
			attributes.WriteString(p.textAt(i))
		}
		declaration.attributes = attributes.String()
	}
}

// exportList passes what follows "export" if that is no declaration.
func (p *parser) exportList(s *statement) bool {
	if p.is("import") {
		p.importStatement(s)
		return true
	}
	onlyTypes := oneOf(p.textAt(p.at+1), "{", "*") && p.accept("type")
	if p.accept("*") {
		if p.accept("as") {
			p.take(word, quoted)
		}
	} else if !p.accept("{") {
		return false
	}
	s.kind = noCodeStatement
	if p.accept("from") {
		if p.moduleSpecifier(&s.imported); !onlyTypes {
			s.kind = importStatement
		}
	}
	return true
}

// literal returns the export as the driver takes it: a string, or null.
func (b binding) literal() string {
	switch {
	case b.export == "":
		return "null"
	case strings.ContainsAny(b.export, `"'`):
		return b.export
	}
	return quote(b.export)
}

// quote makes a string literal of a name, whose escapes mean the same in both.
func quote(name string) string { return `"` + name + `"` }
