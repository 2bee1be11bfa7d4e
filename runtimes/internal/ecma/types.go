package ecma

// annotation passes a colon and a type, if they come next.
func (p *parser) annotation() {
	if p.dialect == TypeScript && p.accept(":") {
		p.typeExpression()
	}
}

// typeExpression passes a TypeScript type.
func (p *parser) typeExpression() {
	conditions, branches := 0, 0
	for !p.failed {
		p.typePrefixes()
		if opener := p.at; p.accept("(") {
			if p.textAt(p.at) == "=>" && p.holdsParameters(opener) && p.accept("=>") {
				continue
			}
		} else if !p.accept("{", "[") && p.take(word, quoted, literal, template) == "import" {
			p.expect("(")
		}
		p.typeSuffixes()
		switch {
		case p.is("|", "&"), p.continuesLine("is"):
		case p.continuesLine("extends"):
			conditions++
		case conditions > 0 && p.is("?"):
			conditions, branches = conditions-1, branches+1
		case branches > 0 && p.is(":"):
			branches--
		default:
			return
		}
		p.skip()
	}
}

// holdsParameters tells, of the parentheses that open at an index, a function type's parameters from a type in
// parentheses, as in the return type of "(): (() => void) => {}".
func (p *parser) holdsParameters(opener int) bool {
	first := opener + 1
	if oneOf(p.textAt(first), ")", "...") {
		return true
	}
	return p.textAt(first) != "(" && oneOf(p.textAt(p.closer(first)+1), ":", ",", "?", ")")
}

func (p *parser) typePrefixes() {
	for {
		switch {
		case p.accept("|", "&", "-", "keyof", "typeof", "readonly", "new"):
		case p.is("unique", "infer", "asserts", "abstract", "const", "in", "out") && p.nextIs(word) &&
			!p.isOperatorWord(1) && p.textAt(p.at+1) != "extends":
			p.skip()
		case p.is("<"):
			p.angleBrackets()
		default:
			return
		}
	}
}

func (p *parser) typeSuffixes() {
	for {
		switch {
		case p.accept("."):
			p.take(word)
		case p.continuesLine("["):
			p.skip()
		case p.continuesLine("<"):
			if !p.attempt(p.angleBrackets) {
				return
			}
		default:
			return
		}
	}
}

// angleBrackets passes type parameters or type arguments.
func (p *parser) angleBrackets() {
	p.expect("<")
	p.nested(func() {
		for !p.failed && !p.accept(">") {
			p.typeExpression()
			p.require(p.is(">") || p.accept(",", "=", "extends"))
		}
	})
}
