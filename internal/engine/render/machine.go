package render

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/sandbox"
	"ctrbox/runtimes"
)

var (
	readOnlyLine  = regexp.MustCompile(`(?im)^.*(?:read-only file system|\bEROFS\b).*$`)
	notFoundLine  = regexp.MustCompile(`(?im)^.*(?:no such file|not found|NotFound|\bENOENT\b|not exist|cannot find).*$`)
	busyCoverLine = regexp.MustCompile(`(?im)^.*(?:node_modules.*resource busy|resource busy.*node_modules)`)
	// lastAbsolutePath finds the path that an error is about. The name of the script or the program comes before that.
	lastAbsolutePath = regexp.MustCompile(`^.*[\s'"‘(](/[\w.][^\s'"’:]*)`)
)

// machineNotes explains the failures that come from how a sandbox differs from the user's own machine.
func (x *Execution) machineNotes(stderr string) []string {
	notes := []string{x.readOnlyNote(stderr), x.hostPathNote(stderr), coverNote(stderr), x.portNote(stderr)}
	return slices.DeleteFunc(notes, func(note string) bool { return note == "" })
}

// systemNote gives the call that installs a missing command or shared library, or "".
func (x *Execution) systemNote(stderr string) string {
	lacking, packages := runtimes.MissingSystemPackages(stderr)
	list := `"packages": ["` + strings.Join(packages, `", "`) + `"]`
	switch {
	case packages == nil:
		return ""
	case x.Session != "":
		return fmt.Sprintf(`%s is not installed. Call sandbox_install with {"session": %q, %s, "manager": "apt"}.`, lacking, x.Session, list)
	case x.Runtime != nil && x.Runtime.Installer.System:
		return fmt.Sprintf(`%s is not installed. Repeat this call with %s.`, lacking, list)
	default:
		return fmt.Sprintf(`%s is not installed. Create a session, and call sandbox_install with {"session": …, %s, "manager": "apt"}.`, lacking, list)
	}
}

// readOnlyNote blames a read-only mount unless the error names a path outside the workspace. Nothing else in the workspace is read-only.
func (x *Execution) readOnlyNote(stderr string) string {
	line := readOnlyLine.FindString(stderr)
	if line == "" {
		return ""
	}
	var readOnly []string
	for _, mount := range x.Mounts {
		if !mount.Writable && !mount.IsAbsent() {
			readOnly = append(readOnly, mountPoint(mount))
		}
	}
	if named := lastAbsolutePath.FindStringSubmatch(line); readOnly == nil || named != nil && !strings.HasPrefix(named[1], layout.Workspace) {
		return "Only /workspace, /tmp and HOME are writable. Use a relative path."
	}
	return fmt.Sprintf(`Mounted read-only: %s. Write elsewhere, or create a session whose mount has "writable": true, if the folder is offered so.`,
		strings.Join(readOnly, ", "))
}

func coverNote(stderr string) string {
	if !busyCoverLine.MatchString(stderr) {
		return ""
	}
	return "node_modules is a mount of the installed packages, so it can be emptied but not moved. Once empty it is gone by the next call, " +
		"except in a host's folder, where it hides the user's own. sandbox_install with project brings the packages back."
}

// UncoveredNote says why a project lacks its packages.
func UncoveredNote(cause error) string {
	text := cause.Error()
	if known, ok := errors.AsType[*fault.Error](cause); ok {
		text = known.Message
	}
	return "The project is incomplete: " + text + "."
}

// hostPathNote is for code that looked for a mounted file where the host has it.
func (x *Execution) hostPathNote(stderr string) string {
	if len(x.Mounts) == 0 {
		return ""
	}
	lines := strings.Join(notFoundLine.FindAllString(stderr, 20), "\n")
	for _, mount := range x.Mounts {
		source := regexp.MustCompile(`(?m)(?:^|[\s'"‘(]|file://)` + regexp.QuoteMeta(strings.ToValidUTF8(mount.Source, "")) + `(?:$|[/\s'"’:])`)
		if !mount.IsAbsent() && mount.Source != mountPoint(mount) && source.MatchString(lines) {
			return fmt.Sprintf("%s is a path on the host. In the sandbox it is %s.", mount.Source, mountPoint(mount))
		}
	}
	return ""
}

func mountPoint(mount sandbox.Mount) string { return path.Join(layout.Workspace, mount.Target) }
