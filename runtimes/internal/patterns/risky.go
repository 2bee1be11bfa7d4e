package patterns

import (
	"strings"

	"ctrbox/runtimes/internal/ecma"
	"ctrbox/runtimes/internal/gowrap"
	"ctrbox/runtimes/internal/lex"
	"ctrbox/runtimes/internal/pylex"
	"ctrbox/runtimes/internal/rustwrap"
)

var (
	pythonNames    = []string{"os", "subprocess", "eval", "exec", "__import__"}
	scriptKeywords = []string{"child_process", "fs", "eval", "Function"}
)

// The languages that are screened by their tokens.
var (
	Python     = byTokens(pylex.Tokens, func() matcher { return matchPython }, pythonNames...)
	JavaScript = byTokens(ecma.JavaScript.Tokens, func() matcher { return matchScript }, scriptKeywords...)
	TypeScript = byTokens(ecma.TypeScript.Tokens, func() matcher { return matchScript }, scriptKeywords...)
	Go         = byTokens(gowrap.Tokens, newGoMatcher, "exec", "syscall", "unsafe")
	Rust       = byTokens(rustwrap.Tokens, newRustMatcher, "process", "os", "unsafe")
	// Plain is for a language of which nothing is known. It finds only the operator's patterns, in tokens as C has them.
	Plain = byTokens(ecma.JavaScript.Tokens, func() matcher { return func(*window) string { return "" } })
)

// isGlobal reports whether the current name stands alone, or is a member of one of the given global objects.
func (w *window) isGlobal(globals ...string) bool {
	return !w.previous.Is(".") || w.beforePrevious.Is(globals...)
}

func matchPython(w *window) string {
	// A definition, an assignment or a keyword argument makes the name the program's own.
	if w.current.Is(pythonNames...) && w.isGlobal("builtins", "__builtins__") && !w.previous.Is("def") && !w.next.Is("=") {
		return w.current.Text
	}
	return ""
}

func matchScript(w *window) string {
	if w.current.Kind == lex.Quoted {
		isModule := w.previous.Is("from", "import") ||
			w.previous.Is("(") && w.beforePrevious.Is("require", "import", "getBuiltinModule")
		module, _, _ := strings.Cut(strings.TrimPrefix(w.current.Text, "node:"), "/")
		if isModule && (module == "fs" || module == "child_process") {
			return module
		}
		return ""
	}
	switch {
	case !w.current.Is("child_process", "eval", "Function") || !w.isGlobal("globalThis", "global", "self", "window"):
		return ""
	case w.current.Is("Function") && !w.next.Is("(") && !w.previous.Is("new"):
		return "" // A type, or the right side of instanceof.
	case w.next.Is(":") && w.previous.Is("{", ","):
		return "" // A property's key.
	}
	return w.current.Text
}

// newGoMatcher finds imports, and also uses, since a snippet's missing imports are added for it.
func newGoMatcher() matcher {
	const outside, single, group = 0, 1, 2
	importing := outside
	return func(w *window) string {
		switch {
		case w.current.Is("import"):
			importing = single
			if w.next.Is("(") {
				importing = group
			}
		case w.current.Is(")"):
			importing = outside
		case w.current.Kind == lex.Quoted && importing != outside:
			if importing == single {
				importing = outside
			}
			if path := w.current.Text; path == "os/exec" || path == "syscall" || path == "unsafe" {
				return path
			}
		case w.current.Is("syscall", "unsafe") && w.next.Is(".") && w.isGlobal():
			return w.current.Text
		case w.current.Is("Command", "CommandContext", "Cmd", "LookPath") && w.previous.Is(".") && w.beforePrevious.Is("exec"):
			return "os/exec"
		}
		return ""
	}
}

func newRustMatcher() matcher {
	depth := 0 // of braces, within std::{…}
	return func(w *window) string {
		afterStd := w.previous.Is("::") && w.beforePrevious.Is("std")
		switch {
		case w.current.Is("unsafe"):
			return "unsafe"
		case w.current.Is("{") && (afterStd || depth > 0):
			depth++
		case w.current.Is("}") && depth > 0:
			depth--
		case w.current.Is("process", "os") && (afterStd || depth == 1 && w.previous.Is("{", ",")):
			return "std::" + w.current.Text
		}
		return ""
	}
}
