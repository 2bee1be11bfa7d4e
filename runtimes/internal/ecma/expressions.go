package ecma

// expression passes an expression, with its commas.
func (p *parser) expression() {
	for p.assignment(); p.accept(","); {
		p.assignment()
	}
}

// assignment passes an expression up to a comma. Only its extent matters, so operators have no precedence.
func (p *parser) assignment() {
	for !p.failed {
		p.prefixes()
		p.operand()
		p.suffixes()
		if !p.accept("=>") {
			if !p.binaryOperator() {
				return
			}
		} else if p.accept("{") && !p.accept(":") {
			return
		}
	}
}

func (p *parser) prefixes() {
	for {
		switch {
		case p.is("new") && p.textAt(p.at+1) != ".", p.is("async") && p.nextIs(word) && !p.isOperatorWord(1):
			p.skip()
		case p.accept("!", "~", "+", "-", "++", "--", "typeof", "void", "delete", "await"):
		case p.is("<") && p.dialect == TypeScript:
			p.angleBrackets()
		case p.is("@"):
			p.decorators()
		default:
			return
		}
	}
}

func (p *parser) isOperatorWord(ahead int) bool {
	return oneOf(p.textAt(p.at+ahead), "in", "instanceof", "as", "satisfies")
}

func (p *parser) operand() {
	switch {
	case p.is("function"):
		_, hasBody := p.function()
		p.require(hasBody)
	case p.is("class"):
		p.classLike()
	case p.accept("(", "[", "{"):
	default:
		p.take(word, quoted, literal, template)
	}
}

func (p *parser) suffixes() {
	for {
		switch {
		case p.accept(".", "?."):
			if !p.is("(", "[", "<") {
				p.take(word)
			}
		case p.is("(", "["), p.peek(0).kind == template, p.continuesLine("++", "--"):
			p.skip()
		case p.dialect == TypeScript && p.typedSuffix():
		default:
			return
		}
	}
}

// typedSuffix passes one piece of TypeScript that can follow an operand.
func (p *parser) typedSuffix() bool {
	switch {
	case p.continuesLine("!"):
		p.skip()
		return true
	case p.continuesLine("as", "satisfies"):
		p.skip()
		p.typeExpression()
		return true
	case p.is("<"):
		return p.attempt(func() {
			p.angleBrackets()
			next := p.peek(0)
			p.require(next.onNewLine || next.kind == template || p.is("(", ";", ",", "?.", "as", ""))
		})
	case p.is(":") && p.textAt(p.at-1) == ")":
		return p.attempt(func() {
			p.annotation()
			p.require(p.is("=>"))
		})
	}
	return false
}

func (p *parser) binaryOperator() bool {
	if p.accept(">") {
		for p.is(">", "=") && p.peek(0).start == p.token(p.at-1).end {
			p.skip()
		}
		return true
	}
	isOperator := isAssignment(p.text()) || p.is("+", "-", "*", "/", "%", "**", "<", "<=", "<<", "==", "!=", "===", "!==",
		"&", "|", "^", "&&", "||", "??", "?", ":", "in", "instanceof")
	if isOperator {
		p.skip()
	}
	return isOperator
}

func isAssignment(text string) bool {
	return oneOf(text, "=", "+=", "-=", "*=", "/=", "%=", "**=", "<<=", "&=", "|=", "^=", "&&=", "||=", "??=")
}

// function passes a function from its keyword on. It returns the index of its name, or 0.
func (p *parser) function() (name int, hasBody bool) {
	p.expect("function")
	p.accept("*")
	if p.peek(0).kind == word {
		name = p.at
		p.skip()
	}
	if p.is("<") {
		p.angleBrackets()
	}
	p.expect("(")
	p.annotation()
	return name, p.accept("{")
}

// classLike passes a class, an interface, an enum or a namespace.
func (p *parser) classLike() {
	for !p.failed && !p.accept("{") {
		if p.is("<") {
			p.angleBrackets()
		} else {
			p.skip()
		}
	}
}

func (p *parser) decorators() {
	for p.accept("@") {
		if p.accept("(") {
			continue
		}
		for p.take(word); p.accept("."); {
			p.take(word)
		}
		if p.is("<") {
			p.angleBrackets()
		}
		p.accept("(")
	}
}
