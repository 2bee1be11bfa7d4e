package ecma

import (
	"cmp"
	"slices"
	"strings"
)

// edit replaces a range of bytes.
type edit struct {
	from, to int32
	text     string
}

// editor collects edits that do not overlap. Those at one offset apply in the order given.
type editor struct {
	*parser
	edits []edit
}

func (e *editor) insertBefore(index int, text string) {
	e.edits = append(e.edits, edit{e.tokens[index].start, e.tokens[index].start, text})
}

func (e *editor) insertAfter(index int, text string) {
	e.edits = append(e.edits, edit{e.tokens[index].end, e.tokens[index].end, text})
}

// overwrite puts text in the place of some tokens, with blanks that keep what follows in its line and column.
func (e *editor) overwrite(tokens span, text string) {
	if tokens.to <= tokens.from {
		return
	}
	from, to := e.tokens[tokens.from].start, e.tokens[tokens.to-1].end
	blanks := strings.Map(func(r rune) rune {
		if isLineEnd(r) {
			return r
		}
		return ' '
	}, e.source[from:to])
	e.edits = append(e.edits, edit{from, to, text + strings.TrimPrefix(blanks, strings.Repeat(" ", len(text)))})
}

// showLast hands the value of a final expression to the driver.
func (e *editor) showLast(statements []statement) {
	if len(statements) == 0 || statements[len(statements)-1].kind != expressionStatement {
		return
	}
	last := statements[len(statements)-1]
	// Opening the call at the end of the statement before keeps the columns of the expression's own line.
	if last.from > 0 {
		e.insertAfter(last.from-1, ";"+Hook+".show((")
	} else {
		e.insertBefore(0, Hook+".show((")
	}
	e.insertAfter(last.to-1, "))")
}

func (e *editor) apply() string {
	if strings.HasPrefix(e.source, "#!") {
		e.edits = append(e.edits, edit{0, 2, "//"})
	}
	slices.SortStableFunc(e.edits, func(a, b edit) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to)) })
	var out strings.Builder
	done := int32(0)
	for _, change := range e.edits {
		out.WriteString(e.source[done:change.from])
		out.WriteString(change.text)
		done = change.to
	}
	out.WriteString(e.source[done:])
	return out.String()
}
