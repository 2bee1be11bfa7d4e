// Package ecma rewrites the top level of JavaScript and TypeScript: it passes on the last expression's
// value, and makes a session's declarations outlive their call. Every line keeps its number.
//
// tokenize pairs all brackets. The parser then follows the grammar of statements, expressions and
// types at the top level only, and takes whatever stands in brackets as one token. Its time is linear
// and its depth bounded, whatever the source. It does not judge syntax: source that it cannot follow
// is left as it is, and the engine that runs it says what is wrong.
package ecma

import "slices"

// Dialect is the language of a source.
type Dialect bool

// The dialects.
const (
	JavaScript Dialect = false
	TypeScript Dialect = true
)

const (
	maxSourceBytes = 1 << 30 // Offsets are 32 bits wide.
	maxDepth       = 200
	// stepsPerToken bounds the work of trying text as a type and then going back.
	stepsPerToken = 3
)

// span is a half-open range of token indexes.
type span struct{ from, to int }

// parser moves through the tokens. A method that "passes" something moves past it, or sets failed.
type parser struct {
	source  string
	dialect Dialect
	tokens  []token
	at      int

	depth, stepsLeft int
	// failed makes the parser see the end of the source, which ends every loop.
	failed bool
}

// parse returns the top-level statements, or a nil parser for source that it cannot follow.
func parse(source string, dialect Dialect) (*parser, []statement) {
	if len(source) > maxSourceBytes {
		return nil, nil
	}
	tokens, ok := tokenize(source)
	if !ok {
		return nil, nil
	}
	p := &parser{source: source, dialect: dialect, tokens: tokens, stepsLeft: stepsPerToken*len(tokens) + maxDepth*maxDepth}
	var statements []statement
	for p.peek(0).kind != endOfSource {
		if s := p.statement(); s.kind != emptyStatement {
			statements = append(statements, s)
		}
	}
	if p.failed {
		return nil, nil
	}
	return p, statements
}

func oneOf(text string, choices ...string) bool { return slices.Contains(choices, text) }

// peek returns the token that lies so many ahead, counting those inside brackets too.
func (p *parser) peek(ahead int) token {
	if p.failed || p.at+ahead >= len(p.tokens) {
		return p.tokens[len(p.tokens)-1]
	}
	return p.tokens[p.at+ahead]
}

func (p *parser) textOf(t token) string { return p.source[t.start:t.end] }

// textAt returns the text of the token with an index, or "" where there is none.
func (p *parser) textAt(index int) string {
	if index < 0 || index >= len(p.tokens) {
		return ""
	}
	return p.textOf(p.tokens[index])
}

func (p *parser) text() string { return p.textOf(p.peek(0)) }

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
	if t := p.peek(0); t.kind == endOfSource || p.stepsLeft < 0 {
		p.failed = true
	} else {
		p.at = int(t.closer) + 1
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
	closer := int(p.peek(0).closer)
	for p.at++; p.at < closer && !p.failed; {
		if !p.accept(",") {
			p.nested(item)
			p.require(p.at == closer || p.is(","))
		}
	}
	p.at = closer + 1
}
