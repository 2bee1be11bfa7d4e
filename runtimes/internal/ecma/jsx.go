package ecma

import "strings"

const (
	// elementMark stands in lexer.open for a JSX element, with all the elements that it holds directly.
	elementMark = '<'
	// maxOpenElements bounds the lexer's memory. Bun cannot parse that depth either.
	maxOpenElements = 10000
	// closingTagReach is how far to look for "</T>", to tell the element "<T>(" from the type of a generic function.
	closingTagReach = 1 << 10
)

// element is a JSX element that is not closed yet.
type element struct {
	name string
	// inTag says that the opening tag has not ended.
	inTag bool
	// outermost says that code surrounds the element, and not another element.
	outermost bool
}

// hasJSX reports whether source reads as JSX. A cast such as "<number>x" does not, because no tag closes it.
func (d Dialect) hasJSX(source string) bool {
	if d != TypeScript || !strings.Contains(source, "</") && !strings.Contains(source, "/>") {
		return false
	}
	l := lexer{source: source, jsx: true}
	_, whole := l.survey()
	return whole && l.elements != nil
}

func isTagNamePart(r rune) bool { return isWordPart(r) || r == '.' || r == '-' || r == ':' }

// tagName returns the name that follows an offset, and the offset of what comes after it.
func (l *lexer) tagName(from int) (name string, next int) {
	from = l.endOfRun(from, isBlank)
	end := l.endOfRun(from, isTagNamePart)
	return l.source[from:end], l.endOfRun(end, isBlank)
}

// startsElement tells, of a "<" where an operand may stand, an element from the type parameters that JSX allows there.
func (l *lexer) startsElement() bool {
	name, next := l.tagName(l.offset + 1)
	rest := l.source[next:min(next+closingTagReach, len(l.source))]
	switch {
	case rest == "", name == "const", strings.HasPrefix(rest, "extends "):
		return false
	case name != "" && strings.HasPrefix(rest, ">("):
		return strings.Contains(rest, "</"+name)
	default:
		return rest[0] == '>' || name != "" && (rest[0] == '/' || rest[0] == '{' || isWordPart(rune(rest[0])))
	}
}

// scanElement reads an element like a template: from its "<", or from the brace that ends code inside it, to the next code or to its end.
func (l *lexer) scanElement(kind tokenKind) {
	i := l.offset + 1
	if kind == template {
		l.open = append(l.open, elementMark)
		i = l.openElement(i, true)
	}
	for i < len(l.source) && !l.broken {
		if l.source[i] == '{' {
			l.add(kind, i+1, false)
			return
		}
		var closed bool
		if i, closed = l.scanMarkup(i); !closed {
			continue
		}
		innermost := l.elements[len(l.elements)-1]
		if l.elements = l.elements[:len(l.elements)-1]; innermost.outermost {
			l.open = l.open[:len(l.open)-1]
			l.add(kind, i, true)
			return
		}
	}
	l.broken = true
	l.add(kind, len(l.source), true)
}

// openElement passes the name in an opening tag.
func (l *lexer) openElement(from int, outermost bool) (next int) {
	name, next := l.tagName(from)
	l.elements = append(l.elements, element{name: name, inTag: true, outermost: outermost})
	l.broken = l.broken || len(l.elements) > maxOpenElements
	return next
}

// scanMarkup passes one piece of the innermost element, and reports whether that closed the element.
func (l *lexer) scanMarkup(i int) (next int, closed bool) {
	e, rest := &l.elements[len(l.elements)-1], l.source[i:]
	switch c := rest[0]; {
	case !e.inTag && strings.HasPrefix(rest, "</"):
		name, end := l.tagName(i + 2)
		l.broken = name != e.name || !strings.HasPrefix(l.source[end:], ">")
		return end + 1, !l.broken
	case !e.inTag && c == '<':
		return l.openElement(i+1, false), false
	case !e.inTag:
	case strings.HasPrefix(rest, "/>"):
		return i + 2, true
	case c == '"' || c == '\'':
		return l.after(i+1, rest[:1]), false
	case strings.HasPrefix(rest, "//"):
		return l.after(i, "\n"), false
	case strings.HasPrefix(rest, "/*"):
		return l.after(i+2, "*/"), false
	case c == '>':
		e.inTag = false
	}
	return i + 1, false
}

// after returns the offset that follows the next occurrence of a text, or the end of the source.
func (l *lexer) after(from int, text string) int {
	_, rest, _ := strings.Cut(l.source[from:], text)
	return len(l.source) - len(rest)
}
