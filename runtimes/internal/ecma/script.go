package ecma

import (
	"maps"
	"slices"
	"strings"
)

// Hook names the object through which rewritten code calls its driver.
const Hook = "__ctrbox"

// Script is source made ready for a driver.
type Script struct {
	// Prefix and Body together are the rewritten source. Prefix is one line, which a driver may put above the first.
	Prefix string `json:"-"`
	Body   string `json:"-"`
	// Shifts let a driver give an error the column that it has in the source. They are in the source's order.
	Shifts []Shift `json:"shifts,omitempty"`
	// Implicit lists what sloppy TypeScript assigns without declaring it. Bun runs Body as a module,
	// where such an assignment throws unless the driver makes the variable first.
	Implicit []string `json:"implicit,omitempty"`
	// Cell is set for a session.
	Cell *Cell `json:"cell,omitempty"`
}

// Shift is a line and a column of the source, and the width of the text that Body has in addition before that column.
type Shift [3]int32

// OneShot rewrites a whole program, or returns nil for source that must run as it is.
func OneShot(source string, dialect Dialect) *Script {
	p := parse(source, dialect)
	if p == nil {
		return nil
	}
	e := editor{parser: p}
	e.showLast()
	script := e.apply()
	if dialect == TypeScript && p.isCommonJS() && !p.isStrict() {
		script.Implicit = p.undeclaredTargets()
	}
	return script
}

func (p *parser) isStrict() bool { return oneOf(p.textAt(0), `"use strict"`, `'use strict'`) }

// isCommonJS follows Bun, which takes a file for a module unless it uses only what CommonJS offers.
func (p *parser) isCommonJS() bool {
	return !p.isModule && len(p.wordsWhere(func(i int) bool { return oneOf(p.textAt(i), "require", "module", "exports") })) > 0
}

// wordsWhere returns the distinct words that pass a test, sorted. It looks inside brackets too, and leaves out property names.
func (p *parser) wordsWhere(test func(index int) bool) []string {
	found := map[string]bool{}
	for i := range p.tokens {
		if text := p.textAt(i); p.tokens[i].kind() == word && text[0] != '#' && !oneOf(p.textAt(i-1), ".", "?.") && test(i) && !found[text] && p.hasRoom() {
			found[text] = true
		}
	}
	words := slices.AppendSeq(make([]string, 0, len(found)), maps.Keys(found))
	slices.Sort(words)
	return words
}

func (p *parser) followsDeclarator(i int) bool { return oneOf(p.textAt(i-1), "let", "const", "var") }

// undeclaredTargets returns the names that start a statement or a loop by being assigned, and that no keyword declares.
func (p *parser) undeclaredTargets() []string {
	declared := p.wordsWhere(p.followsDeclarator)
	return p.wordsWhere(func(i int) bool {
		before, after := p.textAt(i-1), p.textAt(i+1)
		startsLoop := before == "(" && p.textAt(i-2) == "for" && oneOf(after, "=", "of", "in")
		startsStatement := after == "=" && (oneOf(before, "", ";", "{", "}", ")", "=", "else") || p.token(i).onNewLine)
		_, isDeclared := slices.BinarySearch(declared, p.textAt(i))
		return (startsLoop || startsStatement) && !isDeclared
	})
}

// reassigned returns the names that the source may assign apart from a plain declaration.
func (p *parser) reassigned() []string {
	inPattern := 0
	return p.wordsWhere(func(i int) bool {
		before, after := p.textAt(i-1), p.textAt(i+1)
		if oneOf(before, "[", "{") && !p.followsDeclarator(i-1) && !p.followsOperand(i-1) {
			if closer := p.closer(i - 1); p.textAt(closer+1) == "=" {
				inPattern = max(inPattern, closer)
			}
		}
		if p.tokens[i]&flagBinding != 0 {
			return false
		}
		return i < inPattern || p.precedesAssignment(i) && !p.followsDeclarator(i) ||
			oneOf(before, "++", "--") || oneOf(after, "++", "--") ||
			before == "(" && oneOf(after, "of", "in")
	})
}

// precedesAssignment allows for the operators that the lexer splits, since > may also close a type.
func (p *parser) precedesAssignment(i int) bool {
	rest := p.source[p.token(i+1).start:]
	return isAssignment(p.textAt(i+1)) || strings.HasPrefix(rest, ">>=") || strings.HasPrefix(rest, ">>>=")
}

func (p *parser) followsOperand(i int) bool { return i > 0 && p.token(i-1).endsOperand }
