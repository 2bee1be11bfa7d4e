package rustwrap

import "strings"

type pieceKind uint8

const (
	statement pieceKind = iota
	// header is an inner attribute or comment.
	header
	// rootItem is "mod name;" or "extern crate", which a function's body cannot hold.
	rootItem
	item
)

// piece is an item or a statement outside all brackets, with its attributes.
type piece struct {
	kind       pieceKind
	start, end int
	// name is that of a function, or of the macro that the piece begins with, with its "!".
	name string
	// tail marks an expression that ends the source with no semicolon, and not by a block.
	tail bool
}

func set(words string) map[string]bool {
	members := map[string]bool{}
	for _, member := range strings.Fields(words) {
		members[member] = true
	}
	return members
}

var (
	qualifiers = set("pub unsafe async const extern")
	// bracedItems end with their body or a semicolon, and plainItems only with a semicolon.
	bracedItems = set("fn struct enum trait impl mod")
	plainItems  = set("use type static")
	itemMacros  = set("macro_rules! thread_local! lazy_static! bitflags!")
	// blockStatements need no semicolon after their last block.
	blockStatements = set("if match for while loop {")
	// continuations show that a closing brace ended a pattern or an operand, not a statement.
	continuations = set("else in as . ? = | & > < , + - * / % ^ ! { ;")
)

// splitter cuts a source into pieces. It counts brackets and never recurses.
type splitter struct {
	lexer
	// this is the next token to take, and last the one before it.
	this, last token
	// unbalanced says that the brackets do not add up.
	unbalanced bool
}

// split visits each piece, and reports whether every bracket, string and comment is closed.
func split(source string, visit func(piece)) (closed bool) {
	s := splitter{lexer: lexer{source: source}}
	s.advance()
	for s.this.kind != end {
		p := piece{start: s.this.offset}
		if s.attributes() {
			p.kind = header
		} else {
			expression := s.this.offset == p.start && s.this.text != "let"
			braced := s.classify(&p)
			p.tail = !s.finish(p, braced) && expression && !braced && p.kind == statement
		}
		p.end = s.last.end()
		visit(p)
	}
	return !s.unbalanced && !s.unclosed
}

func (s *splitter) advance() { s.last, s.this = s.this, s.next() }

func (s *splitter) peek() token {
	ahead := s.lexer
	return ahead.next()
}

// skip takes one token, or a whole group in brackets.
func (s *splitter) skip() {
	for depth := 0; ; {
		switch s.this.text {
		case "(", "[", "{":
			depth++
		case ")", "]", "}":
			depth--
		}
		s.advance()
		if depth <= 0 || s.this.kind == end {
			s.unbalanced = s.unbalanced || depth != 0
			return
		}
	}
}

// attributes takes the outer attributes of a piece. It stops after an inner one, and reports that.
func (s *splitter) attributes() (inner bool) {
	for !inner && (s.this.text == "#" || s.this.kind == innerDoc || s.this.kind == outerDoc) {
		inner = s.this.kind == innerDoc
		if s.advance(); s.last.text != "#" {
			continue
		}
		if inner = s.this.text == "!"; inner {
			s.advance()
		}
		s.skip()
	}
	return inner
}

// classify sets a piece's kind and name, and reports whether a closing brace can end it.
func (s *splitter) classify(p *piece) (braced bool) {
	qualifier := ""
	for qualifiers[s.this.text] {
		qualifier = s.this.text
		s.advance()
		if qualifier == "pub" && s.this.text == "(" || qualifier == "extern" && s.this.kind == literal {
			s.skip()
		}
	}
	// A macro goes by the last name of its path.
	for s.this.text == "::" || s.this.kind == word && s.peek().text == "::" && !beginsPiece(s.this.text) {
		s.advance()
	}
	first, second := s.this, s.peek()
	switch {
	case qualifier == "extern" && first.text == "crate":
		p.kind = rootItem
		return false
	case first.text == "mod":
		s.advance()
		if p.kind = item; s.peek().text == ";" {
			p.kind = rootItem
		}
		return true
	case bracedItems[first.text], qualifier == "extern", first.text == "union" && second.kind == word && second.text != "as":
		if p.kind = item; first.text == "fn" {
			p.name = second.text
		}
		return true
	case plainItems[first.text], qualifier == "const" && first.text != "{":
		p.kind = item
		return false
	case first.kind == word && second.text == "!":
		s.advance()
		opening := s.peek().text
		if opening != "=" {
			p.name = first.text + "!"
		}
		if itemMacros[p.name] {
			p.kind = item
		}
		return p.kind == item || opening == "{"
	}
	return blockStatements[first.text] || first.kind == lifetime
}

func beginsPiece(word string) bool {
	return bracedItems[word] || plainItems[word] || blockStatements[word]
}

// finish takes the rest of a piece, and reports whether it ended before the source did.
func (s *splitter) finish(p piece, braced bool) bool {
	for s.this.kind != end {
		s.skip()
		if s.last.text == ";" || braced && s.last.text == "}" && !p.continuesWith(s.this) {
			return true
		}
	}
	return false
}

func (p piece) continuesWith(next token) bool {
	if p.kind == statement {
		return continuations[next.text]
	}
	return next.text == ">" || next.text == "," || next.text == ";" // As in Array<{ N }>.
}
