package patterns

import (
	"errors"
	"io"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"ctrbox/runtimes/internal/lex"
)

const (
	// maxStatementBytes bounds the syntax tree in memory, which can be a hundred times its source.
	maxStatementBytes = 1 << 20
	// maxScriptDepth bounds how often the same text is parsed again, as in bash -c "eval …".
	maxScriptDepth = 4

	// tooComplex counts as risky, because the unchecked part may hold anything. It is not destructive, because it may be harmless.
	tooComplex = "shell too large or too deeply nested to check"
)

// Bash is parsed, because what a word means depends on its place in a command.
var Bash = &Language{keywords: []string{"rm", "mkfs", "dd", "curl", "wget", "()", "( ", "function"}, split: splitCommand, scan: scanShell}

// shellScript is the source itself, or a script inside it, such as the argument of eval or bash -c.
type shellScript struct {
	text  string
	depth int
	// origin is the offset, in the source, of the command that runs an inner script.
	origin int
}

type shellScan struct {
	rules   []rule
	found   firstUses
	current shellScript
	waiting []shellScript
}

func scanShell(source string, rules []rule, found firstUses) {
	s := &shellScan{rules: rules, found: found, waiting: []shellScript{{text: source}}}
	parser := syntax.NewParser(syntax.Variant(syntax.LangBash))
	for len(s.waiting) > 0 {
		s.current, s.waiting = s.waiting[0], s.waiting[1:]
		input := &meteredReader{text: strings.NewReader(s.current.text)}
		last := 0
		// Like bash, this takes one statement at a time, and goes no further than a syntax error.
		for statement, err := range parser.StmtsSeq(input) {
			switch {
			case err == nil:
				syntax.Walk(statement, s.visit)
				input.used, last = 0, int(statement.Pos().Offset())
			case errors.Is(err, errTooLarge) || strings.Contains(err.Error(), "nesting is deeper"):
				s.add(tooComplex, false, last)
			}
		}
	}
}

var errTooLarge = errors.New("the statement is too large")

// meteredReader fails once more than one statement's share has been read.
type meteredReader struct {
	text io.Reader
	used int
}

func (r *meteredReader) Read(data []byte) (int, error) {
	if r.used > maxStatementBytes {
		return 0, errTooLarge
	}
	n, err := r.text.Read(data)
	r.used += n
	return n, err
}

// locate turns an offset in the current script into one in the source.
func (s *shellScan) locate(offset int) int {
	if s.current.depth > 0 {
		return s.current.origin
	}
	return offset
}

func (s *shellScan) add(construct string, destructive bool, offset int) {
	s.found.add(construct, destructive, s.locate(offset))
}

// visit is for syntax.Walk, whose depth the parser has bounded.
func (s *shellScan) visit(node syntax.Node) bool {
	statement, ok := node.(*syntax.Stmt)
	if !ok {
		return true
	}
	stages := pipeline(statement)
	if len(stages) == 1 {
		s.checkStatement(statement)
		return true
	}
	// Going straight to the stages keeps each shorter pipeline within this one from being checked again.
	s.checkPipeline(stages)
	for _, stage := range stages {
		syntax.Walk(stage, s.visit)
	}
	return false
}

// pipeline returns a statement's stages in order: itself, if it has no pipe.
func pipeline(statement *syntax.Stmt) []*syntax.Stmt {
	var stages []*syntax.Stmt
	for pending := []*syntax.Stmt{statement}; len(pending) > 0; {
		next := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if pipe, ok := next.Cmd.(*syntax.BinaryCmd); ok && (pipe.Op == syntax.Pipe || pipe.Op == syntax.PipeAll) {
			pending = append(pending, pipe.Y, pipe.X)
		} else {
			stages = append(stages, next)
		}
	}
	return stages
}

func (s *shellScan) checkPipeline(stages []*syntax.Stmt) {
	download := slices.IndexFunc(stages, func(stage *syntax.Stmt) bool { return commandOf(stage).downloads() })
	if download >= 0 && slices.ContainsFunc(stages[download:], func(stage *syntax.Stmt) bool { return commandOf(stage).runsInput() }) {
		s.add(downloadToShell, true, int(stages[download].Pos().Offset()))
	}
}

func (s *shellScan) checkStatement(statement *syntax.Stmt) {
	offset := int(statement.Pos().Offset())
	if function, ok := statement.Cmd.(*syntax.FuncDecl); ok && isForkBomb(function) {
		s.add(forkBomb, true, offset)
	}
	written := wordsOf(statement)
	cmd := written.unwrapped()
	if construct := cmd.destruction(); construct != "" {
		s.add(construct, true, offset)
	}
	for _, r := range s.rules {
		if cmd.matches(r.tokens) || written.matches(r.tokens) {
			s.add(r.Match, r.Destructive, offset)
		}
	}
	switch text := cmd.script(statement.Redirs); {
	case text == "":
	case strings.TrimSpace(text) == downloaded:
		s.add(downloadToShell, true, offset)
	case s.current.depth == maxScriptDepth:
		s.add(tooComplex, false, offset)
	default:
		s.waiting = append(s.waiting, shellScript{text, s.current.depth + 1, s.locate(offset)})
	}
}

// splitCommand returns the words of a rule for bash, or nothing unless it is one plain command.
func splitCommand(match string) []lex.Token {
	file, err := syntax.NewParser().Parse(strings.NewReader(match), "")
	if err != nil || len(file.Stmts) != 1 || len(file.Stmts[0].Redirs) > 0 {
		return nil
	}
	var tokens []lex.Token
	for _, word := range wordsOf(file.Stmts[0]) {
		if strings.Contains(word, computed) {
			return nil
		}
		tokens = append(tokens, lex.Token{Kind: lex.Name, Text: word})
	}
	return tokens
}
