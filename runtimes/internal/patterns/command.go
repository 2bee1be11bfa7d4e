package patterns

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"ctrbox/runtimes/internal/lex"
)

// Placeholders for the parts of a word that are known only at run time: any expansion, and the output of curl or wget.
// Both are valid shell, so that a word can be parsed again as a script.
const (
	computed   = "${_}"
	downloaded = computed + "${_download}"
)

// command is the words of a simple command, without their quotes.
type command []string

// wrappers run their arguments as a command. Each lists its options that take a value.
var wrappers = map[string][]string{
	"builtin": nil, "busybox": nil, "command": nil, "nohup": nil, "setsid": nil,
	"doas":    {"-u", "-C"},
	"env":     {"-u", "-C", "--unset", "--chdir"},
	"exec":    {"-a"},
	"nice":    {"-n", "--adjustment"},
	"stdbuf":  {"-i", "-o", "-e"},
	"sudo":    {"-u", "-g", "-h", "-p", "-C", "-D", "-R", "-T", "-U", "--user", "--group"},
	"time":    {"-f", "-o"},
	"timeout": {"-k", "-s", "--kill-after", "--signal"},
	"xargs":   {"-a", "-d", "-I", "-L", "-n", "-P", "-s"},
}

func commandOf(statement *syntax.Stmt) command { return wordsOf(statement).unwrapped() }

func wordsOf(statement *syntax.Stmt) command {
	call, ok := statement.Cmd.(*syntax.CallExpr)
	if !ok {
		return nil
	}
	words := make(command, len(call.Args))
	for i, word := range call.Args {
		words[i] = wordText(word)
	}
	return words
}

func wordText(word *syntax.Word) string {
	var text strings.Builder
	writeParts(&text, word.Parts, false)
	return text.String()
}

func writeParts(text *strings.Builder, parts []syntax.WordPart, inQuotes bool) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			writeUnescaped(text, part.Value, inQuotes)
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			writeParts(text, part.Parts, true)
		case *syntax.CmdSubst:
			text.WriteString(outputOf(part.Stmts))
		case *syntax.ProcSubst:
			text.WriteString(outputOf(part.Stmts))
		default:
			text.WriteString(computed)
		}
	}
}

func writeUnescaped(text *strings.Builder, literal string, inQuotes bool) {
	for i := 0; i < len(literal); i++ {
		if literal[i] == '\\' && i+1 < len(literal) && (!inQuotes || strings.IndexByte("\"\\$`", literal[i+1]) >= 0) {
			i++
		}
		text.WriteByte(literal[i])
	}
}

// outputOf returns a substitution's placeholder. It reads only the first word, so that nested substitutions take linear time.
func outputOf(statements []*syntax.Stmt) string {
	if len(statements) == 1 {
		if call, ok := statements[0].Cmd.(*syntax.CallExpr); ok && len(call.Args) > 0 && (command{call.Args[0].Lit()}).downloads() {
			return downloaded
		}
	}
	return computed
}

func (c command) name() string {
	if len(c) == 0 {
		return ""
	}
	return path.Base(c[0])
}

// unwrapped returns the command that finally runs, without wrappers such as sudo.
func (c command) unwrapped() command {
	for {
		wrapper := c.name()
		valued, wraps := wrappers[wrapper]
		if !wraps {
			return c
		}
		for c = c[1:]; len(c) > 0 && (strings.HasPrefix(c[0], "-") || strings.Contains(c[0], "=")); c = c[1:] {
			if wrapper == "command" && strings.ContainsAny(c[0], "vV") {
				return nil // It only looks the name up.
			}
			if len(c) > 1 && slices.Contains(valued, c[0]) {
				c = c[1:]
			}
		}
		if wrapper == "timeout" && len(c) > 0 {
			c = c[1:] // The duration.
		}
	}
}

// matches reports whether this is the rule's command, with the rule's arguments in order among its own.
func (c command) matches(rule []lex.Token) bool {
	if len(c) == 0 || c.name() != rule[0].Text && c[0] != rule[0].Text {
		return false
	}
	wanted := rule[1:]
	for _, argument := range c[1:] {
		if len(wanted) > 0 && argument == wanted[0].Text {
			wanted = wanted[1:]
		}
	}
	return len(wanted) == 0
}

// shellCall is how a command starts a shell.
type shellCall struct {
	// inline is the -c option, and readsInput means that the script is the standard input.
	inline, readsInput bool
	operand            string
}

func (c command) asShell() shellCall {
	if !slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "zsh", "source", "."}, c.name()) {
		return shellCall{}
	}
	var call shellCall
	args := c[1:]
	for ; len(args) > 0 && (strings.HasPrefix(args[0], "-") || strings.HasPrefix(args[0], "+")); args = args[1:] {
		option := args[0]
		if strings.HasPrefix(option, "--") {
			continue
		}
		if option[0] == '-' && strings.Contains(option, "n") {
			return shellCall{} // It only checks the syntax.
		}
		call.inline = call.inline || strings.Contains(option, "c")
		call.readsInput = call.readsInput || strings.Contains(option, "s")
		if len(args) > 1 && strings.ContainsAny(option, "oO") {
			args = args[1:]
		}
	}
	if len(args) > 0 {
		call.operand = args[0]
	}
	call.readsInput = !call.inline && (call.readsInput || len(args) == 0 || call.operand == "/dev/stdin")
	return call
}

func (c command) runsInput() bool { return c.asShell().readsInput }

// script returns the text that the command runs as shell code, if any.
func (c command) script(redirects []*syntax.Redirect) string {
	if c.name() == "eval" {
		return strings.Join(c[1:], " ")
	}
	call := c.asShell()
	if !call.readsInput {
		if call.inline || call.operand == downloaded {
			return call.operand
		}
		return ""
	}
	for _, redirect := range redirects {
		var text strings.Builder
		switch {
		case redirect.Hdoc != nil:
			writeParts(&text, redirect.Hdoc.Parts, true)
			return text.String()
		case redirect.Op == syntax.WordHdoc || redirect.Op == syntax.RdrIn && wordText(redirect.Word) == downloaded:
			return wordText(redirect.Word)
		}
	}
	return ""
}
