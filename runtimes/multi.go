package runtimes

import (
	"slices"
	"strings"
)

// The images with every language. A session moves to one when it needs a toolchain that its own image lacks.
var (
	multi   = withEveryLanguage("multi", python)
	mlMulti = withEveryLanguage("ml-multi", ml)
)

// withEveryLanguage adds the other toolchains to a Python runtime. Go comes first, because its steps take longest,
// and an image shares only its first steps with another.
func withEveryLanguage(name string, base *Runtime) *Runtime {
	r := *base
	r.Name, r.Aliases, r.Extensions, r.everyLanguage = name, nil, nil, true
	r.Recipe.Steps, r.Syscalls = slices.Clone(r.Recipe.Steps), slices.Clone(r.Syscalls)
	others := []*Runtime{golang, typescript, rust}
	for _, other := range others {
		for _, step := range other.Recipe.Steps {
			if !slices.ContainsFunc(r.Recipe.Steps, func(known Step) bool { return known.Title == step.Title }) {
				r.Recipe.Steps = append(r.Recipe.Steps, step)
			}
		}
		r.Syscalls = append(r.Syscalls, other.Syscalls...)
		r.MinMemoryBytes, r.MinPids = max(r.MinMemoryBytes, other.MinMemoryBytes), max(r.MinPids, other.MinPids)
	}
	r.Env = func(cpus int, memory int64) []string {
		env := base.Env(cpus, memory)
		for _, other := range others {
			env = overriding(env, other.Env(cpus, memory))
		}
		return env
	}
	return &r
}

// overriding returns the NAME=value pairs of both lists. Those of the second win.
func overriding(env, winners []string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.ContainsFunc(winners, func(winner string) bool { return strings.HasPrefix(winner, name+"=") })
	})
	return append(env, winners...)
}

// Variables returns Env, and what Python needs, since it runs beside every language.
func (r *Runtime) Variables(cpus int, memory int64) []string {
	if r.Env == nil {
		return sharedPythonEnv(cpus)
	}
	return overriding(sharedPythonEnv(cpus), r.Env(cpus, memory))
}

// Multi returns the runtime that has all that r has, and every other language.
func (r *Runtime) Multi() *Runtime {
	if r == ml || r == mlMulti {
		return mlMulti
	}
	return multi
}

// IsMulti reports whether r's image has every language.
func (r *Runtime) IsMulti() bool { return r.everyLanguage }

// Runs reports whether a sandbox of r can run another language too.
func (r *Runtime) Runs(other *Runtime) bool {
	return r.everyLanguage && !other.byOperator || other.Language == r.Language ||
		other.Language == python.Language || other == bash || r == typescript && other == javascript
}

// Ecosystems returns the runtimes whose installers a session of r uses, one for each of pip, npm, go and cargo. Its own comes first.
func (r *Runtime) Ecosystems() []*Runtime {
	others := slices.DeleteFunc([]*Runtime{python, javascript, golang, rust}, func(other *Runtime) bool { return r.Installer.AnswersTo(other.Installer.Name) })
	if r.Installer.System {
		return others
	}
	return append([]*Runtime{r}, others...)
}

// ForManager returns the runtime whose installer answers to a name in a session of r, or nil. For apt that is Bash.
func (r *Runtime) ForManager(name string) *Runtime {
	for _, candidate := range append(r.Ecosystems(), bash) {
		if candidate.Installer.AnswersTo(name) {
			return candidate
		}
	}
	return nil
}

// toolchainCommands maps commands to the language whose image has them.
var toolchainCommands = map[string]*Runtime{
	"node": javascript, "npm": javascript, "npx": javascript, "bun": typescript, "bunx": typescript,
	"go": golang, "gofmt": golang, "cargo": rust, "rustc": rust, "rustfmt": rust,
}

// MissingToolchain finds, in a call's output, a command that was not found and that another language's image has.
func MissingToolchain(output string) (command string, language *Runtime) {
	for _, command := range missingPrograms(output) {
		if language := toolchainCommands[command]; language != nil {
			return command, language
		}
	}
	return "", nil
}
