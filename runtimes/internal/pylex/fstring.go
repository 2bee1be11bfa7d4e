package pylex

import "ctrbox/runtimes/internal/lex"

// fString is an open f-string or t-string.
type fString struct {
	quotes string
	// inCode is set within an interpolation, and brackets then counts those that are open.
	raw, inCode bool
	brackets    int32
	// formats counts the open format specifications, which are text that can interpolate again.
	formats int32
}

// continueFString consumes the innermost f-string's text, up to its end or its next interpolation.
// One that never interpolates is a plain string, with its text.
func (l *lexer) continueFString(isStart bool) {
	f, start := &l.open[len(l.open)-1], l.at
	for l.at < len(l.source) {
		switch {
		case l.closes(f.quotes):
			whole := lex.Token{Kind: lex.Quoted, Offset: start}
			if isStart {
				whole.Text = l.source[start:l.at]
			}
			l.visit(whole)
			l.skip(len(f.quotes))
			l.open = l.open[:len(l.open)-1]
			return
		case !f.raw && l.has(`\N{`):
			l.skipPast("}")
		case l.has(`\{`) || l.has(`\}`):
			l.skip(1) // A backslash escapes no brace.
		case l.has(`\`) || f.formats == 0 && l.has("{{"):
			l.skip(2)
		case l.has("{"):
			f.inCode = true
			l.emit(lex.Punctuation, 1)
			return
		case f.formats > 0 && l.has("}"):
			f.formats--
			l.skip(1)
		default:
			l.skip(1)
		}
	}
}

// endsInterpolation follows the brackets within an interpolation, and consumes the mark c if that ends its code.
func (l *lexer) endsInterpolation(c byte) bool {
	if len(l.open) == 0 {
		return false
	}
	switch f := &l.open[len(l.open)-1]; {
	case c == '(' || c == '[' || c == '{':
		f.brackets++
	case f.brackets > 0 && (c == ')' || c == ']' || c == '}'):
		f.brackets--
	case f.brackets == 0 && (c == '}' || c == ':'):
		if c == ':' {
			f.formats++
		}
		f.inCode = false
		l.emit(lex.Punctuation, 1)
		return true
	}
	return false
}
