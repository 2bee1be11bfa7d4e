package ecma

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// edit puts text in the place of a range of bytes. Blanks fill the rest of the range, so that what follows keeps its line and column.
type edit struct {
	from, to int32
	text     string
}

// editor collects edits that do not overlap. Those at one offset apply in the order given.
type editor struct {
	*parser
	prefix strings.Builder
	edits  []edit
}

func (e *editor) insertBefore(index int, text string) {
	e.edits = keep(e.parser, e.edits, edit{e.token(index).start, e.token(index).start, text})
}

func (e *editor) insertAfter(index int, text string) {
	e.edits = keep(e.parser, e.edits, edit{e.token(index).end, e.token(index).end, text})
}

func (e *editor) overwrite(tokens span, text string) {
	if tokens.to > tokens.from {
		e.edits = keep(e.parser, e.edits, edit{e.token(tokens.from).start, e.token(tokens.to - 1).end, text})
	}
}

// showLast hands the value of a final expression to the driver.
func (e *editor) showLast() {
	if e.last.kind != expressionStatement {
		return
	}
	// After the comma, V8 gives the expression a position of its own, as it does a statement.
	const opening = Hook + ".last=(0,"
	// Starting the assignment at the end of the statement before keeps the columns of the expression's own line.
	if e.last.from > 0 {
		e.insertAfter(e.last.from-1, ";"+opening)
	} else {
		e.prefix.WriteString(opening)
	}
	e.insertAfter(e.last.to-1, ")")
}

func (e *editor) apply() *Script {
	if strings.HasPrefix(e.source, "#!") {
		e.edits = append(e.edits, edit{0, 2, "//"})
	}
	slices.SortStableFunc(e.edits, func(a, b edit) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to)) })
	size := len(e.source)
	for _, change := range e.edits {
		size += len(change.text)
	}
	var body strings.Builder
	body.Grow(size)
	script := &Script{Prefix: e.prefix.String()}
	at, done := position{1, 1}, int32(0)
	for _, change := range e.edits {
		body.WriteString(e.source[done:change.from])
		body.WriteString(change.text)
		at.advance(e.source[done:change.from])
		width, gap := columns(change.text), e.source[change.from:change.to]
		for ; width > 0 && gap != "" && gap[0] < utf8.RuneSelf && !isLineEnd(rune(gap[0])); gap = gap[1:] {
			width--
			at.column++
		}
		// No error points at the end of a line.
		if next := e.source[change.to:]; width > 0 && next != "" && next[0] != '\n' {
			script.Shifts = grow(script.Shifts, Shift{at.line, at.column, width})
		}
		writeBlanks(&body, gap)
		at.advance(gap)
		done = change.to
	}
	body.WriteString(e.source[done:])
	script.Body = body.String()
	return script
}

// writeBlanks writes the line ends of a text, and a space for each of its other columns.
func writeBlanks(out *strings.Builder, text string) {
	for _, r := range text {
		if isLineEnd(r) {
			out.WriteRune(r)
		} else {
			out.WriteString("  "[:utf16.RuneLen(r)])
		}
	}
}

// position counts as the engines do: from 1, and in UTF-16 code units.
type position struct{ line, column int32 }

func (p *position) advance(text string) {
	for i, r := range text {
		if !isLineEnd(r) {
			p.column += int32(utf16.RuneLen(r))
		} else if !strings.HasPrefix(text[i:], "\r\n") {
			p.line, p.column = p.line+1, 1
		}
	}
}

// columns returns the width of a text that has no line end.
func columns(text string) int32 {
	var p position
	p.advance(text)
	return p.column
}
