package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ctrbox/internal/sandbox"
	"ctrbox/runtimes"
)

var commandNotFound = regexp.MustCompile(`(?m): ([\w.-]+): (?:command )?not found$`)

// projectNote is for a failure that installing a project would mend. It replaces the notes on a missing package and on the network.
func (x *Execution) projectNote(outcome sandbox.Outcome) string {
	if x.Runtime == nil || outcome.ExitCode == 0 && !x.Runtime.Installer.System {
		return ""
	}
	output := x.complaints(outcome)
	// A command that names its packages has a note already.
	if output == "" || slices.ContainsFunc(outcome.Notes, func(note string) bool { return strings.Contains(note, "sandbox_install") }) {
		return ""
	}
	failedFetch := func(r *runtimes.Runtime) bool {
		return len(x.Network) == 0 && r.Installer.Project.FailedFetch.MatchString(output)
	}
	if x.FindProject == nil {
		if x.Session != "" || !slices.ContainsFunc(x.Runtime.Ecosystems(), failedFetch) {
			return ""
		}
		return `Package managers cannot fetch from inside a sandbox. Put the project in a session, and call sandbox_install with {"session": …, "project": FOLDER}.`
	}
	for _, r := range x.languages() {
		if r.Installer.Project == nil {
			continue
		}
		var name string
		if outcome.ExitCode != 0 && r.Missing != nil {
			name = r.Missing(output)
		}
		if name == "" && !failedFetch(r) {
			command := commandNotFound.FindStringSubmatch(output)
			if command == nil {
				continue
			}
			name = command[1]
		}
		folder, installed := x.FindProject(r, name)
		call := fmt.Sprintf(`sandbox_install with {"session": %q, "project": %q}`, x.Session, folder)
		switch {
		case folder == "" || installed && name != "":
		case installed:
			return "The project is installed already, and its commands work offline. After a change to its manifests, call " + call + " again."
		case name != "":
			return fmt.Sprintf("The project in %q names %s, and is not installed. Call %s.", folder, name, call)
		default:
			return "Package managers cannot fetch from inside this sandbox. Call " + call + ", and the project's commands then work offline."
		}
	}
	return ""
}
