package patterns

import "strings"

var (
	pythonHints = []string{"os", "subprocess", "eval", "exec", "__import__"}
	scriptHints = []string{"child_process", "fs", "eval", "Function"}
	goHints     = []string{"exec", "syscall", "unsafe"}
	rustHints   = []string{"process", "os", "unsafe"}
)

// isFree reports whether the current name stands alone, or is a member of one of the given global objects.
func (w *window) isFree(globals ...string) bool {
	return !w.previous.is(".") || w.beforePrevious.is(globals...)
}

func matchPython(w *window) string {
	// A definition, an assignment or a keyword argument makes the name the program's own.
	if w.current.is(pythonHints...) && w.isFree("builtins", "__builtins__") && !w.previous.is("def") && !w.next.is("=") {
		return w.current.text
	}
	return ""
}

func matchScript(w *window) string {
	if w.current.kind == quoted {
		isModule := w.previous.is("from", "import") ||
			w.previous.is("(") && w.beforePrevious.is("require", "import", "getBuiltinModule")
		module, _, _ := strings.Cut(strings.TrimPrefix(w.current.text, "node:"), "/")
		if isModule && (module == "fs" || module == "child_process") {
			return module
		}
		return ""
	}
	switch {
	case !w.current.is("child_process", "eval", "Function") || !w.isFree("globalThis", "global", "self", "window"):
		return ""
	case w.current.is("Function") && !w.next.is("(") && !w.previous.is("new"):
		return "" // A type, or the right side of instanceof.
	case w.next.is(":") && w.previous.is("{", ","):
		return "" // A property's key.
	}
	return w.current.text
}

// newGoMatcher finds imports, and also uses, since a snippet's missing imports are added for it.
func newGoMatcher() matcher {
	const outside, single, group = 0, 1, 2
	importing := outside
	return func(w *window) string {
		switch {
		case w.current.is("import"):
			importing = single
			if w.next.is("(") {
				importing = group
			}
		case w.current.is(")"):
			importing = outside
		case w.current.kind == quoted && importing != outside:
			if importing == single {
				importing = outside
			}
			if path := w.current.text; path == "os/exec" || path == "syscall" || path == "unsafe" {
				return path
			}
		case w.current.is("syscall", "unsafe") && w.next.is(".") && w.isFree():
			return w.current.text
		case w.current.is("Command", "CommandContext", "Cmd", "LookPath") && w.previous.is(".") && w.beforePrevious.is("exec"):
			return "os/exec"
		}
		return ""
	}
}

func newRustMatcher() matcher {
	depth := 0 // of braces, within std::{…}
	return func(w *window) string {
		afterStd := w.previous.is("::") && w.beforePrevious.is("std")
		switch {
		case w.current.is("unsafe"):
			return "unsafe"
		case w.current.is("{") && (afterStd || depth > 0):
			depth++
		case w.current.is("}") && depth > 0:
			depth--
		case w.current.is("process", "os") && (afterStd || depth == 1 && w.previous.is("{", ",")):
			return "std::" + w.current.text
		}
		return ""
	}
}
