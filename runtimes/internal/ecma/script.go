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
	// Body is the rewritten source.
	Body string `json:"body"`
	// Implicit lists what sloppy TypeScript assigns without declaring it. Bun runs Body as a module,
	// where such an assignment throws unless the driver makes the variable first.
	Implicit []string `json:"implicit,omitempty"`
	// Cell is set for a session.
	Cell *Cell `json:"cell,omitempty"`
}

// OneShot rewrites a whole program, or returns nil for source that must run as it is.
func OneShot(source string, dialect Dialect) *Script {
	p, statements := parse(source, dialect)
	if p == nil {
		return nil
	}
	e := editor{parser: p}
	e.showLast(statements)
	script := &Script{Body: e.apply()}
	if dialect == TypeScript && p.isCommonJS(statements) && !p.isStrict() {
		script.Implicit = p.undeclaredTargets()
	}
	return script
}

func (p *parser) isStrict() bool { return oneOf(p.textAt(0), `"use strict"`, `'use strict'`) }

// isCommonJS follows Bun, which takes a file for a module unless it uses only what CommonJS offers.
func (p *parser) isCommonJS(statements []statement) bool {
	for _, s := range statements {
		if s.kind == importStatement || s.exported.to > s.exported.from {
			return false
		}
	}
	return len(p.wordsWhere(func(i int) bool { return oneOf(p.textAt(i), "require", "module", "exports") })) > 0
}

// wordsWhere returns the distinct words that pass a test, sorted. It looks inside brackets too, and leaves out property names.
func (p *parser) wordsWhere(test func(index int) bool) []string {
	found := map[string]bool{}
	for i, t := range p.tokens {
		if t.kind == word && p.source[t.start] != '#' && !oneOf(p.textAt(i-1), ".", "?.") && test(i) {
			found[p.textOf(t)] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func (p *parser) followsDeclarator(i int) bool { return oneOf(p.textAt(i-1), "let", "const", "var") }

// undeclaredTargets returns the names that start a statement or a loop by being assigned, and that no keyword declares.
func (p *parser) undeclaredTargets() []string {
	declared := p.wordsWhere(p.followsDeclarator)
	return p.wordsWhere(func(i int) bool {
		before, after := p.textAt(i-1), p.textAt(i+1)
		startsLoop := before == "(" && p.textAt(i-2) == "for" && oneOf(after, "=", "of", "in")
		startsStatement := after == "=" && (oneOf(before, "", ";", "{", "}", ")", "=", "else") || p.tokens[i].onNewLine)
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
			if closer := int(p.tokens[i-1].closer); p.textAt(closer+1) == "=" {
				inPattern = max(inPattern, closer)
			}
		}
		if p.tokens[i].isBinding {
			return false
		}
		rest := p.source[p.tokens[i+1].start:]
		return i < inPattern || isAssignment(after) && !p.followsDeclarator(i) ||
			oneOf(before, "++", "--") || oneOf(after, "++", "--") ||
			strings.HasPrefix(rest, ">>=") || strings.HasPrefix(rest, ">>>=") ||
			before == "(" && oneOf(after, "of", "in")
	})
}

func (p *parser) followsOperand(i int) bool { return i > 0 && p.tokens[i-1].endsOperand }
