// Package runtimes describes each language that ctrbox runs.
//
// A Runtime is an image's recipe, a driver that boots before any call arrives, a function that
// turns a call into the driver's request, and an installer. docs/languages.md gives the protocols
// of drivers and installers. The package is data and pure functions: it starts nothing.
package runtimes

import (
	"slices"
	"strings"

	"ctrbox/oci"
	"ctrbox/runtimes/internal/patterns"
)

// Runtime is one image and the way to run a language on it.
type Runtime struct {
	// Name names the image: a language, "ml", "multi" or "ml-multi".
	Name string
	// Language is the name that callers use. It is Python for the images that are not named after a language.
	Language string
	// Aliases are other spellings of Language, in lower case.
	Aliases []string
	// Extensions are the endings of its source files' names, such as ".py".
	Extensions []string

	Recipe Recipe
	// Version is a command whose first line of output names the toolchain's version.
	Version []string
	// Libraries lists what the image offers beyond the language's standard library.
	Libraries []string
	// Example is a short program that shows the language at work.
	Example string

	// Syscalls are the groups of system calls that the language needs, beyond those that every sandbox allows.
	Syscalls []oci.SyscallGroup
	// MinMemoryBytes and MinPids raise a security level's limits to what the toolchain needs.
	MinMemoryBytes, MinPids int64
	// Env returns the sandbox's environment variables, as NAME=value, given its limits in whole CPUs and bytes of memory.
	Env func(cpus int, memory int64) []string

	Driver Driver
	// Compiled says that the driver builds a program first, and sends the event "compiled" before it runs that.
	Compiled bool
	// Prepare turns a call into what the driver runs. It must be safe on hostile source.
	Prepare func(Call) Program
	// LeadingImports, if set, lists the libraries that a source imports before it does anything else, as far as a fork server may import them ahead.
	// extra names more such modules.
	LeadingImports func(source string, extra []string) []string
	// Missing finds, in the standard error of a failed call, the package that would supply a
	// missing module or command. It returns "" where there is none. It may be nil.
	Missing func(stderr string) string
	// Installer installs the language's packages.
	Installer *Installer

	// screening finds what the security levels refuse. Every runtime must have it.
	screening *patterns.Language
	wording   wording
	hints     []hint

	everyLanguage, byOperator bool
}

// Pattern is an operator's own pattern: a Language, the code to Match, and whether that is Destructive.
type Pattern = patterns.Pattern

// Finding is a risky Construct, the Line of its first use, and whether it is Destructive.
type Finding = patterns.Finding

// Scanner returns a function that finds the language's built-in patterns and the extra ones, each once, in order of first use.
// The function is safe for concurrent use, and takes linear time on any source.
func (r *Runtime) Scanner(extra ...Pattern) (func(source string) []Finding, error) {
	scan, err := r.screening.Scanner(extra)
	return func(source string) []Finding {
		defer oneAtATime(source)()
		return scan(source)
	}, err
}

// Driver is the program that starts with a sandbox, waits for calls, and runs their code.
type Driver struct {
	// Argv starts it. Argv[0] is looked up in the image's PATH.
	Argv []string
	// Env holds NAME=value pairs for the driver alone, which win over any others.
	Env []string
	// Forks marks a fork server: a driver that runs no call itself, and forks a child that does.
	Forks bool
	// Stateless marks a driver that exits after every call, even in a session. Its exit does not count as lost state.
	Stateless bool
	// BootOption, as in "--name=FILE", makes it start sooner. It follows Argv[0] where the image has that program and FILE,
	// and the caller has set no variable, since FILE was made without those.
	BootOption string
}

// Call is what a caller asks a driver to run.
type Call struct {
	// Source has no byte order mark, Markdown fence or CRLF line end.
	Source string
	// Session keeps the interpreter and its state for later calls.
	Session bool
	// Args are the program's arguments.
	Args []string
	// Env holds NAME=value pairs for this call of a session. A one-shot's variables are set when its driver starts.
	Env []string
	// LimitEnv holds the pairs that have changed with a session's limits. A driver that keeps state sets them whenever they differ from the last call's.
	LimitEnv []string
	// Layer names the attached package layer, and changes when the layer does. It is empty without one.
	Layer string
	// Registries says that the session's own package managers reach the host's registries.
	Registries bool
	// Imports are the source's LeadingImports. A driver that has imported any other library ahead runs the call in a fresh interpreter.
	Imports []string
	// Optimize has a compiler optimise where it would not by default.
	Optimize bool
}

// Program is a call made ready for its driver.
type Program struct {
	// Files are written into /ctrbox/call, under names with no folder, before the request is sent.
	Files map[string][]byte
	// Request goes to the driver as it is.
	Request []byte
	// Notes are sentences for the caller.
	Notes []string
}

// All returns every runtime: the languages, then Python's larger images. All callers share them, so change only a copy.
// Those that Define has added come last.
func All() []*Runtime {
	if added := defined.Load(); added != nil {
		return append(builtIn(), *added...)
	}
	return builtIn()
}

func builtIn() []*Runtime {
	return []*Runtime{python, typescript, javascript, golang, rust, bash, ml, multi, mlMulti}
}

// Languages returns the runtimes that callers name as a language.
func Languages() []*Runtime {
	return slices.DeleteFunc(All(), func(r *Runtime) bool { return r.Name != r.Language })
}

// Find returns the runtime with the given name or alias, in any letter case, or nil.
func Find(name string) *Runtime { return findIn(All(), name) }

func findIn(some []*Runtime, name string) *Runtime {
	name = strings.ToLower(strings.TrimSpace(name))
	for _, r := range some {
		if r.Name == name || slices.Contains(r.Aliases, name) {
			return r
		}
	}
	return nil
}

// Names returns the Name of each runtime.
func Names(some []*Runtime) []string {
	names := make([]string, len(some))
	for i, r := range some {
		names[i] = r.Name
	}
	return names
}
