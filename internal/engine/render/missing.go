package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ctrbox/internal/sandbox"
	"ctrbox/runtimes"
)

// missingNote gives the call that supplies what a program lacked, or "".
func (x *Execution) missingNote(outcome sandbox.Outcome) string {
	if x.Runtime == nil {
		return ""
	}
	stderr, inShell := x.complaints(outcome), x.Runtime.Installer.System
	if outcome.ExitCode != 0 || inShell && strings.Contains(stderr, "not found") {
		if note := x.toolchainNote(stderr); note != "" {
			return note
		}
	}
	if outcome.ExitCode == 0 {
		// An object that could not be shown fails no call, and its error is in a note.
		return x.systemNote(strings.Join(outcome.Notes, "\n"))
	}
	for _, r := range x.languages() {
		if r.Missing == nil || x.Host != nil && !x.Host.Runs(r) {
			continue
		}
		name := r.Missing(stderr)
		if _, err := r.Installer.Parse(name); err == nil {
			return x.installNote(r, name)
		}
	}
	return x.systemNote(stderr)
}

// complaints returns the output that may say what went wrong. A script often goes on after a failure, and sends its errors down a pipe.
func (x *Execution) complaints(outcome sandbox.Outcome) string {
	text := string(outcome.Stderr.Head) + string(outcome.Stderr.Tail)
	if x.Runtime.Installer.System && slices.ContainsFunc([]string{"command not found", "npm error", "ERROR: ", "error: "}, outcome.Stdout.Contains) {
		text += "\n" + string(outcome.Stdout.Head) + string(outcome.Stdout.Tail)
	}
	return text
}

// languages returns those that the code may have run. A session's shell can run any.
func (x *Execution) languages() []*runtimes.Runtime {
	if x.Runtime.Installer.System && x.SessionRuntime != nil {
		return append(x.SessionRuntime.Ecosystems(), x.Runtime)
	}
	return []*runtimes.Runtime{x.Runtime}
}

// toolchainNote is for a command of another language. apt would supply an older toolchain, without its installer's layers.
func (x *Execution) toolchainNote(output string) string {
	command, r := runtimes.MissingToolchain(output)
	switch {
	case r == nil || cmp.Or(x.Host, x.Runtime).Runs(r):
		return ""
	case x.Session == "":
		return fmt.Sprintf(`%s is not in this image. Create a %s session, and run this there with "language": %q.`, command, r.Language, x.Runtime.Language)
	case !x.CanMove:
		return ""
	}
	return fmt.Sprintf(`%s is not in this session yet. Call sandbox_install with {"session": %q, "project": FOLDER, "manager": %q}, or without a project `+
		`sandbox_execute with {"session": %[2]q, "language": %[4]q, "code": "// start"}. Either adds every language, with one restart; files and packages stay.`,
		command, x.Session, r.Installer.Manager(), r.Language)
}

func (x *Execution) installNote(r *runtimes.Runtime, name string) string {
	if x.Session == "" {
		if r.Name == "python" && slices.Contains(runtimes.Find("ml").Libraries, name) {
			return fmt.Sprintf(`%s is not installed. Repeat this call with "ml": true, whose image has it, or with "packages": [%[1]q].`, name)
		}
		return fmt.Sprintf(`%s is not installed. Repeat this call with "packages": [%[1]q], or use sandbox_install in a session.`, name)
	}
	manager := ""
	if r.Installer.System || !cmp.Or(x.SessionRuntime, r).Installer.AnswersTo(r.Installer.Name) {
		manager = fmt.Sprintf(`, "manager": %q`, r.Installer.Manager())
	}
	return fmt.Sprintf(`%s is not installed. Call sandbox_install with {"session": %q, "packages": [%[1]q]%[3]s}.`, name, x.Session, manager)
}
