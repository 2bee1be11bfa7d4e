package runtimes

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"ctrbox/internal/guest/layout"
	"ctrbox/oci"
	"ctrbox/runtimes/internal/patterns"
)

// Definition is a language that an operator has added by configuration.
type Definition struct {
	Aliases []string `toml:"aliases"`
	// Apt lists the Debian packages that its image has beside the usual tools. Image, if set, is used in place of that.
	Apt   []string `toml:"apt"`
	Image string   `toml:"image"`
	// File is the name under which the source is written.
	File string `toml:"file"`
	// Compile, which may be empty, and Run are commands for sh. They find the source's path in $SOURCE, and its folder in $BUILD.
	// Compile starts in that folder, and Run in the workspace.
	Compile string `toml:"compile"`
	Run     string `toml:"run"`
}

var (
	defined atomic.Pointer[[]*Runtime]

	definedName = regexp.MustCompile(`^[a-z][a-z0-9]{0,19}$`)
	definedFile = regexp.MustCompile(`^\w[\w.-]*\.\w+$`)
)

// Define replaces the languages that All and Find know beside the built-in ones. A process calls it before it uses any.
func Define(definitions map[string]Definition) error {
	var added []*Runtime
	for _, name := range slices.Sorted(maps.Keys(definitions)) {
		d := definitions[name]
		r := d.runtime(name)
		taken := func(word string) bool { return findIn(slices.Concat(builtIn(), added), word) != nil }
		switch {
		case !definedName.MatchString(name):
			return fmt.Errorf("%q cannot name a language; use small letters and digits, and put other spellings in aliases", name)
		case taken(name) || slices.ContainsFunc(r.Aliases, taken):
			return fmt.Errorf("the name or an alias of %s is that of another language; choose another", name)
		case !definedFile.MatchString(d.File) || d.File == "call.sh":
			return fmt.Errorf(`%s needs a file, which is the source's name with its ending, such as "main.cpp"`, name)
		case strings.TrimSpace(d.Run) == "":
			return fmt.Errorf(`%s needs run, which is a command such as "Rscript $SOURCE"`, name)
		case d.Image != "" && len(d.Apt) > 0:
			return fmt.Errorf("%s has both apt and image; an image is used as it is, so keep one of them", name)
		case slices.ContainsFunc(d.Apt, isNoDebianName):
			return fmt.Errorf("apt of %s must list the names of Debian packages, one in each string", name)
		}
		added = append(added, r)
	}
	defined.Store(&added)
	return nil
}

func isNoDebianName(text string) bool {
	parsed, err := parseDebianPackage(text)
	return err != nil || parsed.Name != text
}

func (d Definition) runtime(name string) *Runtime {
	r := &Runtime{
		Name: name, Language: name, Extensions: []string{strings.ToLower(path.Ext(d.File))}, Recipe: onSharedSteps(),
		Version: []string{"echo", cmp.Or(d.Image, strings.Join(d.Apt, " "), "the usual tools")},
		// Nothing is known of the toolchain, so it gets what the most demanding built-in ones need.
		Syscalls: []oci.SyscallGroup{oci.JIT, oci.Numeric}, MinPids: 128,
		Driver:   Driver{Argv: []string{"sh", layout.Drivers + "/defined.sh"}, Stateless: true},
		Compiled: d.Compile != "", Installer: apt, screening: patterns.Plain, wording: wording{title: name}, byOperator: true,
	}
	for _, alias := range d.Aliases {
		r.Aliases = append(r.Aliases, strings.ToLower(alias))
	}
	if len(d.Apt) > 0 {
		r.Recipe = onSharedSteps(Step{Title: "The packages of " + name, Apt: d.Apt})
	}
	places := "export BUILD=" + layout.Call + " SOURCE=" + layout.Call + "/" + d.File + "\n"
	// A configuration saved on Windows keeps its line ends in a string of several lines.
	script := func(command string) string {
		return places + strings.ReplaceAll(strings.TrimSpace(command), "\r\n", "\n")
	}
	r.Prepare = func(call Call) Program {
		program := compiledProgram(call, d.File, call.Source, false, "compile="+script(d.Compile))
		program.Files["main"] = []byte("#!/bin/sh\n" + script(d.Run) + ` "$@"` + "\n")
		return program
	}
	return r
}

// IsDefined reports whether an operator has added the language. The image with every language lacks it.
func (r *Runtime) IsDefined() bool { return r.byOperator }
