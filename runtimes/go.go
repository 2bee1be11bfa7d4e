package runtimes

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ctrbox/internal/guest/layout"
	"ctrbox/runtimes/internal/gowrap"
	"ctrbox/runtimes/internal/patterns"
)

var golang = &Runtime{
	Name:       "go",
	Language:   "go",
	Aliases:    []string{"golang"},
	Extensions: []string{".go"},
	Recipe:     goRecipe,
	Version:    []string{"go", "version"},
	Example:    "words := strings.Fields(\"warm and ready\")\nslices.Sort(words)\nfmt.Println(\"Go\", words)\n",

	MinMemoryBytes: 512 << 20,
	MinPids:        128,
	Env: func(cpus int, memory int64) []string {
		return []string{
			"GOMAXPROCS=" + strconv.Itoa(cpus),
			// Without a limit the collector lets the heap double, and garbage alone could get the program killed.
			"GOMEMLIMIT=" + strconv.FormatInt(memory/8*7, 10),
			"GOTOOLCHAIN=local",
			"GOPATH=" + layout.Home + "/go",
			// This file of a package layer makes that layer the module proxy. Without a layer it does not exist.
			"GOENV=" + layout.Packages + "/go/env",
		}
	},

	Driver:    Driver{Argv: []string{"sh", layout.Drivers + "/go.sh"}, Stateless: true},
	Compiled:  true,
	Prepare:   prepareGo,
	Missing:   missingGoPackage,
	Installer: &Installer{Name: "go", Parse: parseGoPackage, Script: "go-install.sh", Project: goProject},
	screening: patterns.Go,
	wording:   wording{title: "Go", installer: "Go modules", addsMain: true},
}

func prepareGo(call Call) Program {
	wrapped := gowrap.Wrap(call.Source)
	if wrapped.OnlyBenchmarks {
		call.Args = slices.Concat([]string{"-test.bench=."}, call.Args)
	}
	if wrapped.Kind == gowrap.Tests || wrapped.Kind == gowrap.Suite {
		call.Args = slices.Concat([]string{"-test.v"}, call.Args)
	}
	program := compiledProgram(call, gowrap.FileName, wrapped.Source, wrapped.Kind == gowrap.Declarations,
		"suite="+strconv.FormatBool(wrapped.Kind == gowrap.Suite),
		"needs_go="+strconv.FormatBool(wrapped.NeedsGoCommand),
		"imports="+strings.Join(wrapped.Foreign, " "))
	if wrapped.TooLong && !strings.Contains(call.Source, "func main(") {
		program.Notes = append(program.Notes, "A source this long is compiled as it is, so it needs package main, its imports and func main.")
	}
	if wrapped.TooDeep {
		program.Notes = append(program.Notes, "This source is nested too deeply to examine, so missing imports are not added and tests are not found.")
	}
	return program
}

// unknownGoPackage matches the go command's messages for an import, and for a line of go.mod, that nothing supplies.
var unknownGoPackage = regexp.MustCompile(`module provid(?:es|ing) package ([^\s:;]+)|(\S+@v[^\s:]+): (?:module lookup disabled|reading file:|Get ")`)

func missingGoPackage(stderr string) string {
	match := unknownGoPackage.FindStringSubmatch(stderr)
	if match == nil {
		return ""
	}
	requirement, err := parseGoPackage(match[1] + match[2])
	if err != nil {
		return ""
	}
	return requirement.Spec
}
