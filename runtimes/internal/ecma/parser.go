// Package ecma rewrites the top level of JavaScript and TypeScript: it passes on the last expression's
// value, and makes a session's declarations outlive their call. Every line keeps its number.
//
// tokenize pairs all brackets. The parser then follows the grammar of statements, expressions and
// types at the top level only, and takes whatever stands in brackets as one token. Its time is linear,
// and its depth and its lists are bounded, whatever the source. It does not judge syntax: source that
// it cannot follow is left as it is, and the engine that runs it says what is wrong.
package ecma

import (
	"iter"
	"slices"
)

// Dialect is the language of a source.
type Dialect bool

// The dialects.
const (
	JavaScript Dialect = false
	TypeScript Dialect = true
)

const (
	maxDepth = 200
	// maxKept bounds the names, declarators and edits of one source together, and so the memory that they take.
	maxKept = 1 << 18
	// stepsPerToken bounds the work of trying text as a type and then going back.
	stepsPerToken = 3
)

// span is a half-open range of token indexes.
type span struct{ from, to int }

// parser moves through the tokens. A method that "passes" something moves past it, or sets failed.
type parser struct {
	source  string
	dialect Dialect
	tokens  []packedToken
	at      int

	// last is the last statement that is not empty.
	last statement
	// isModule says that a statement imports or exports.
	isModule bool

	depth, stepsLeft, kept int
	// failed makes the parser see the end of the source, which ends every loop.
	failed bool
}

// parse returns nil for source that it cannot follow.
func parse(source string, dialect Dialect) *parser {
	if len(source) > maxSourceBytes {
		return nil
	}
	p := &parser{source: source, dialect: dialect, tokens: tokenize(source, dialect)}
	if p.tokens == nil {
		return nil
	}
	// This pass needs no lists, so it starts with no room for them.
	p.kept = maxKept
	for s := range p.statements() {
		p.last = s
		p.isModule = p.isModule || s.kind == importStatement || s.exported.to > s.exported.from
	}
	if p.failed {
		return nil
	}
	p.kept = 0
	return p
}

// statements parses the top level anew each time, because a list of its statements would take many times the source's size.
func (p *parser) statements() iter.Seq[statement] {
	return func(yield func(statement) bool) {
		p.at, p.stepsLeft = 0, stepsPerToken*len(p.tokens)+maxDepth*maxDepth
		for p.peek(0).kind != endOfSource {
			if s := p.statement(); s.kind != emptyStatement && !p.failed && !yield(s) {
				return
			}
		}
	}
}

// hasRoom counts one more item to keep, and reports whether that is within maxKept.
func (p *parser) hasRoom() bool {
	p.kept++
	return p.kept <= maxKept
}

// keep appends an item if there is room for it.
func keep[T any](p *parser, list []T, item T) []T {
	if !p.hasRoom() {
		return list
	}
	return grow(list, item)
}

// grow appends an item, and doubles a full list. On a long list, append would leave four times as much garbage.
func grow[T any](list []T, item T) []T {
	if len(list) == cap(list) {
		list = append(make([]T, 0, max(2*len(list), 1)), list...)
	}
	return append(list, item)
}

func oneOf(text string, choices ...string) bool { return slices.Contains(choices, text) }

// peek returns the token that lies so many ahead, counting those inside brackets too.
func (p *parser) peek(ahead int) token {
	if p.failed || p.at+ahead >= len(p.tokens) {
		return p.token(len(p.tokens) - 1)
	}
	return p.token(p.at + ahead)
}

// textAt returns the text of the token with an index, or "" where there is none.
func (p *parser) textAt(index int) string {
	if index < 0 || index >= len(p.tokens) {
		return ""
	}
	start, end := p.tokens[index].extent()
	return p.source[start:end]
}

func (p *parser) text() string {
	if p.failed {
		return ""
	}
	return p.textAt(p.at)
}

func (p *parser) is(choices ...string) bool { return oneOf(p.text(), choices...) }

// continuesLine reports whether the current token is one of the choices, on the line of the one before.
func (p *parser) continuesLine(choices ...string) bool {
	return !p.peek(0).onNewLine && p.is(choices...)
}

// nextIs reports whether the token after the current one has a kind, and is on the same line.
func (p *parser) nextIs(kind tokenKind) bool { return p.peek(1).kind == kind && !p.peek(1).onNewLine }

// skip passes one token, or one pair of brackets with all that they hold.
func (p *parser) skip() {
	p.stepsLeft--
	if p.peek(0).kind == endOfSource || p.stepsLeft < 0 {
		p.failed = true
	} else {
		p.at = p.closer(p.at) + 1
	}
}

func (p *parser) accept(choices ...string) bool {
	found := p.is(choices...)
	if found {
		p.skip()
	}
	return found
}

func (p *parser) expect(choices ...string) { p.require(p.accept(choices...)) }

func (p *parser) require(condition bool) { p.failed = p.failed || !condition }

// take passes a token of one of the kinds, and returns its text.
func (p *parser) take(kinds ...tokenKind) string {
	text := p.text()
	p.require(slices.Contains(kinds, p.peek(0).kind))
	p.skip()
	return text
}

// nested runs a recursive rule, and fails past maxDepth.
func (p *parser) nested(rule func()) {
	p.depth++
	if p.require(p.depth <= maxDepth); !p.failed {
		rule()
	}
	p.depth--
}

// attempt runs a rule, and backtracks if it fails.
func (p *parser) attempt(rule func()) bool {
	if p.failed {
		return false
	}
	from := p.at
	if rule(); !p.failed {
		return true
	}
	p.at, p.failed = from, p.stepsLeft < 0
	return false
}

// eachItem runs a rule for each item of the list in the current brackets, and passes them.
func (p *parser) eachItem(item func()) {
	closer := p.closer(p.at)
	for p.at++; p.at < closer && !p.failed; {
		if !p.accept(",") {
			p.nested(item)
			p.require(p.at == closer || p.is(","))
		}
	}
	p.at = closer + 1
}
