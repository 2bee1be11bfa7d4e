package patterns

import (
	"errors"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"ctrbox/runtimes/internal/lex"
)

const (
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
	// origin is the offset in the source of the text, or for an inner script that of the command that runs it.
	origin int
}

// shellScan is one run of the parser over a script.
type shellScan struct {
	shellScript
	rules []rule
	found firstUses
	// inner holds the scripts within the current statement.
	inner []shellScript
	nodes int
}

func scanShell(source string, rules []rule, found firstUses) {
	shellScript{text: source}.scan(rules, found)
}

func (script shellScript) scan(rules []rule, found firstUses) {
	for script.text != "" {
		s := &shellScan{shellScript: script, rules: rules, found: found}
		done := s.run()
		script = shellScript{script.text[done:], script.depth, s.locate(done)}
	}
}

// run takes one statement at a time, as bash does, and goes no further than a syntax error. It returns how much of the text is done.
// A parser keeps parts of earlier statements in memory, so after a while run leaves the rest to a new one.
func (s *shellScan) run() (done int) {
	input := &meteredReader{text: s.text}
	last, sharesHeredocLine := 0, false
	for statement, err := range syntax.NewParser(syntax.Variant(syntax.LangBash)).StmtsSeq(input) {
		if err != nil {
			if errors.Is(err, errTooComplex) || strings.Contains(err.Error(), "nesting is deeper") {
				s.add(tooComplex, false, last)
			}
			break
		}
		// A new parser cannot start between a here-document's operator and its body.
		isFirst, start := s.nodes == 0, int(statement.Pos().Offset())
		newline := strings.LastIndexByte(s.text[last:start], '\n')
		sharesHeredocLine = sharesHeredocLine && newline < 0 || strings.Contains(s.text[last+newline+1:start], "<<")
		if !isFirst && input.cost > newParserCost && !sharesHeredocLine {
			return start
		}
		syntax.Walk(statement, s.visit)
		if last = start; isFirst {
			input.cost = s.nodes * nodeCost // For a long here-document this is far below the estimate.
		}
		for _, script := range s.inner {
			script.scan(s.rules, s.found)
		}
		s.inner = nil
	}
	return len(s.text)
}

// locate turns an offset in the script into one in the source.
func (s *shellScan) locate(offset int) int {
	if s.depth > 0 {
		return s.origin
	}
	return s.origin + offset
}

func (s *shellScan) add(construct string, destructive bool, offset int) {
	s.found.add(construct, destructive, s.locate(offset))
}

// visit is for syntax.Walk, whose depth the parser has bounded.
func (s *shellScan) visit(node syntax.Node) bool {
	if node != nil {
		s.nodes++
	}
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
	case s.depth == maxScriptDepth:
		s.add(tooComplex, false, offset)
	default:
		s.inner = append(s.inner, shellScript{text, s.depth + 1, s.locate(offset)})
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
