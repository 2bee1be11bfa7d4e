package ecma

type statementKind uint8

const (
	otherStatement statementKind = iota
	emptyStatement
	expressionStatement
	variableStatement
	functionStatement
	classStatement // also an enum
	namespaceStatement
	importStatement
	// defaultExport exports a value that has no name.
	defaultExport
	// noCodeStatement does nothing at run time, such as a type or "export {a}".
	noCodeStatement
)

type statement struct {
	kind statementKind
	// span leaves out the semicolon.
	span
	// exported holds the words "export" and "default".
	exported span
	// name is the index of the declared name, or of a variable statement's keyword.
	name        int
	declarators []declarator
	imported    importDeclaration
}

// declarator is one item of a variable statement.
type declarator struct {
	names []string
	// annotation is the type after the target. It is empty where there is none.
	annotation  span
	initialized bool
}

func (p *parser) statement() statement {
	s := statement{span: span{from: p.at}}
	needsSemicolon := false
	switch {
	case p.accept(";"):
		s.kind = emptyStatement
	case p.is("{") && p.isFinalObject():
		s.kind = expressionStatement
		p.expression()
	case p.compound():
	case p.is("import") && !oneOf(p.textAt(p.at+1), "(", "."):
		p.importStatement(&s)
		needsSemicolon = true
	default:
		needsSemicolon = p.exportOrDeclaration(&s)
	}
	s.to = p.at
	if needsSemicolon {
		p.require(p.accept(";") || p.peek(0).onNewLine || p.peek(0).kind == endOfSource)
	}
	return s
}

// isFinalObject reports whether the current braces end the source and look like an object, which a REPL prefers to a block.
func (p *parser) isFinalObject() bool {
	if p.token(p.closer(p.at)+1).kind != endOfSource || p.depth > 0 {
		return false
	}
	first, second, third := p.textAt(p.at+1), p.textAt(p.at+2), p.textAt(p.at+3)
	isLabel := oneOf(third, "for", "while", "do", "switch", "if")
	return first == "..." || second == "," || second == ":" && !isLabel
}

func (p *parser) body() { p.nested(func() { p.statement() }) }

// compound passes a block, or a statement that holds others, if one comes next.
func (p *parser) compound() bool {
	switch {
	case p.accept("{"):
	case p.is("if"):
		for p.accept("if") {
			p.expect("(")
			if p.body(); !p.accept("else") {
				return true
			}
		}
		p.body()
	case p.accept("for", "while", "with", "switch"):
		p.accept("await")
		p.expect("(")
		p.body()
	case p.accept("do"):
		p.body()
		p.expect("while")
		p.expect("(")
		p.accept(";")
	case p.accept("try"):
		for p.expect("{"); p.accept("catch", "finally"); p.expect("{") {
			p.accept("(")
		}
	case p.peek(0).kind == word && p.textAt(p.at+1) == ":":
		p.skip()
		p.skip()
		p.body()
	default:
		return false
	}
	return true
}

// exportOrDeclaration passes any other statement, and reports whether a semicolon ends it.
func (p *parser) exportOrDeclaration(s *statement) bool {
	p.decorators()
	s.exported.from = p.at
	isDefault := p.accept("export") && p.accept("default", "=")
	s.exported.to = p.at
	if s.exported.to > s.exported.from && !isDefault && p.exportList(s) {
		return true
	}
	p.decorators()
	if p.dialect == TypeScript && p.is("declare") && p.nextIs(word) && !p.isOperatorWord(1) {
		p.skip()
		needsSemicolon := p.ambient(s)
		s.kind = noCodeStatement
		return needsSemicolon
	}
	needsSemicolon := p.declaration(s)
	isAnonymous := s.name == 0 && (s.kind == functionStatement || s.kind == classStatement)
	if isDefault && (isAnonymous || s.kind == expressionStatement) {
		s.kind = defaultExport
	} else {
		p.require(!isAnonymous)
	}
	return needsSemicolon
}

// ambient passes what follows "declare".
func (p *parser) ambient(s *statement) bool {
	if !p.accept("global", "module") {
		return p.declaration(s)
	}
	for p.peek(0).kind == quoted || p.peek(0).kind == word && !p.peek(0).onNewLine || p.is(".") {
		p.skip()
	}
	return !p.accept("{")
}

func (p *parser) declaration(s *statement) (needsSemicolon bool) {
	if next := p.textAt(p.at + 1); p.nextIs(word) &&
		oneOf(p.text()+" "+next, "async function", "abstract class", "const enum", "await using") {
		p.skip()
	}
	switch {
	case p.is("function"):
		var hasBody bool
		if s.name, hasBody = p.function(); hasBody {
			s.kind = functionStatement
			return false
		}
		p.require(p.dialect == TypeScript)
		s.kind = noCodeStatement
	case p.is("class", "enum"):
		s.kind = classStatement
		if p.peek(1).kind == word && !oneOf(p.textAt(p.at+1), "extends", "implements") {
			s.name = p.at + 1
		}
		p.classLike()
		return false
	case p.is("const", "var"), p.is("let") && (p.peek(1).kind == word || oneOf(p.textAt(p.at+1), "[", "{")):
		s.kind, s.name = variableStatement, p.at
		s.declarators = p.declarators()
	case p.is("using") && p.nextIs(word) && !p.isOperatorWord(1):
		p.declarators()
	case p.dialect == TypeScript && p.is("type", "interface", "namespace", "module") && p.nextIs(word) && !p.isOperatorWord(1):
		return p.typeDeclaration(s)
	case p.accept("throw", "return", "break", "continue", "debugger"):
		if !p.is(";", "") && !p.peek(0).onNewLine {
			p.expression()
		}
	default:
		s.kind = expressionStatement
		p.expression()
	}
	return true
}

func (p *parser) typeDeclaration(s *statement) (needsSemicolon bool) {
	s.kind, s.name = noCodeStatement, p.at+1
	if p.is("namespace", "module") {
		s.kind = namespaceStatement
	}
	if !p.accept("type") {
		p.classLike()
		return false
	}
	if p.skip(); p.is("<") {
		p.angleBrackets()
	}
	p.expect("=")
	p.typeExpression()
	return true
}

// declarators passes a variable statement from its keyword on.
func (p *parser) declarators() []declarator {
	var list []declarator
	p.skip()
	for more := true; more; more = p.accept(",") {
		var d declarator
		p.pattern(&d.names)
		d.annotation.from = p.at
		if p.dialect == TypeScript && p.continuesLine("!") {
			p.skip()
		}
		p.annotation()
		d.annotation.to = p.at
		if d.initialized = p.accept("="); d.initialized {
			p.assignment()
		}
		list = keep(p, list, d)
	}
	return list
}

// pattern passes a name or a destructuring pattern, and adds the names that it binds.
func (p *parser) pattern(names *[]string) {
	if !p.is("[", "{") {
		p.tokens[min(p.at, len(p.tokens)-1)] |= flagBinding
		*names = keep(p, *names, p.take(word))
		return
	}
	isObject := p.is("{")
	p.eachItem(func() {
		if !p.accept("...") && isObject && p.textAt(p.closer(p.at)+1) == ":" {
			p.skip()
			p.skip()
		}
		if p.pattern(names); p.accept("=") {
			p.assignment()
		}
	})
}
