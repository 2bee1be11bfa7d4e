package patterns

// template is an open Python f-string or JavaScript template, whose interpolations are code.
type template struct {
	quote       byte
	triple, raw bool
	// inCode is set within an interpolation, and brackets then counts those that are open.
	inCode   bool
	brackets int32
	// formats counts the open format specifications, which are text that can interpolate again.
	formats int32
}

func (t *template) isPython() bool { return t.quote != '`' }

func (t *template) delimiter() string {
	quotes := "```"
	switch t.quote {
	case '"':
		quotes = `"""`
	case '\'':
		quotes = "'''"
	}
	if t.triple {
		return quotes
	}
	return quotes[:1]
}

func (l *lexer) inTemplateText() bool { return len(l.open) > 0 && !l.open[len(l.open)-1].inCode }

// openTemplate starts a template. One that never interpolates is a plain string, with its text.
func (l *lexer) openTemplate(t template) {
	l.skip(len(t.delimiter()))
	l.open = append(l.open, t)
	l.continueTemplate(true)
}

// continueTemplate consumes the innermost template's text, up to its end or its next interpolation.
func (l *lexer) continueTemplate(isStart bool) {
	t, start := &l.open[len(l.open)-1], l.at
	for delimiter := t.delimiter(); l.at < len(l.source); {
		switch {
		case l.has(delimiter) || l.has("\n") && t.isPython() && !t.triple:
			whole := token{kind: quoted, offset: start}
			if isStart {
				whole.text = l.source[start:l.at]
			}
			l.send(whole)
			l.skip(len(delimiter))
			l.open = l.open[:len(l.open)-1]
			return
		case l.startsInterpolation(t):
			t.inCode = true
			l.emit(punctuation, 1)
			return
		}
	}
}

// startsInterpolation stops at the brace that opens one. Otherwise it consumes a little text.
func (l *lexer) startsInterpolation(t *template) bool {
	switch {
	case t.isPython() && !t.raw && l.has(`\N{`):
		l.skipPast("}")
	case t.isPython() && (l.has(`\{`) || l.has(`\}`)):
		l.skip(1) // A backslash escapes no brace.
	case l.has(`\`) || t.isPython() && t.formats == 0 && l.has("{{"):
		l.skip(2)
	case t.isPython() && l.has("{"):
		return true
	case !t.isPython() && l.has("${"):
		l.skip(1)
		return true
	case t.formats > 0 && l.has("}"):
		t.formats--
		l.skip(1)
	default:
		l.skip(1)
	}
	return false
}

// endsInterpolation follows the brackets within an interpolation, and consumes the mark c if that ends its code.
func (l *lexer) endsInterpolation(c byte) bool {
	if len(l.open) == 0 {
		return false
	}
	switch t := &l.open[len(l.open)-1]; {
	case c == '(' || c == '[' || c == '{':
		t.brackets++
	case t.brackets > 0 && (c == ')' || c == ']' || c == '}'):
		t.brackets--
	case t.brackets == 0 && (c == '}' || c == ':' && t.isPython()):
		if c == ':' {
			t.formats++
		}
		t.inCode = false
		l.emit(punctuation, 1)
		return true
	}
	return false
}
