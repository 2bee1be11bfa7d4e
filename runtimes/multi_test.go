package runtimes

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestAMultiImageHasAllThatEachLanguageNeeds(t *testing.T) {
	for _, r := range All() {
		host := r.Multi()
		for _, step := range r.Recipe.Steps {
			if !slices.ContainsFunc(host.Recipe.Steps, func(other Step) bool { return reflect.DeepEqual(step, other) }) {
				t.Errorf("%s lacks the step %q of %s", host.Name, step.Title, r.Name)
			}
		}
		for _, group := range r.Syscalls {
			if !slices.Contains(host.Syscalls, group) {
				t.Errorf("%s lacks the system calls %s", host.Name, group)
			}
		}
		if host.MinMemoryBytes < r.MinMemoryBytes || host.MinPids < r.MinPids || !host.Runs(r) {
			t.Errorf("%s cannot run %s", host.Name, r.Name)
		}
		for _, variable := range r.Variables(4, 1<<30) {
			if !slices.Contains(host.Variables(4, 1<<30), variable) {
				t.Errorf("%s lacks %s", host.Name, variable)
			}
		}
	}
}

// A session keeps its layers only if its new image begins with the old one.
func TestMultiImagesBeginWithTheSlowestOnes(t *testing.T) {
	for _, r := range []*Runtime{python, bash, golang, ml} {
		if steps := r.Recipe.Steps; !reflect.DeepEqual(r.Multi().Recipe.Steps[:len(steps)], steps) {
			t.Errorf("%s does not begin with %s", r.Multi().Name, r.Name)
		}
	}
}

func TestASessionHasOneInstallerForEachEcosystem(t *testing.T) {
	for own, want := range map[*Runtime]string{
		bash: "python javascript go rust", ml: "ml javascript go rust", typescript: "typescript python go rust", rust: "rust python javascript go",
	} {
		if got := strings.Join(Names(own.Ecosystems()), " "); got != want {
			t.Errorf("%s has %s", own.Name, got)
		}
	}
	if typescript.ForManager("NPM") != typescript || golang.ForManager("bun") != javascript || ml.ForManager("apt") != bash || bash.ForManager("gem") != nil {
		t.Error("a manager leads to the wrong installer")
	}
}

func TestMissingToolchain(t *testing.T) {
	for output, want := range map[string]*Runtime{
		"main.sh: line 2: ehco: command not found\nmain.sh: line 3: npx: command not found\n": javascript,
		"/usr/bin/env: ‘node’: No such file or directory\n":                                   javascript,
		"make: go: No such file or directory\n":                                               golang,
		"/bin/sh: 1: cargo: not found\n":                                                      rust,
		"cat: go: No such file or directory\n":                                                nil,
	} {
		if _, got := MissingToolchain(output); got != want {
			t.Errorf("%q is taken wrongly", output)
		}
	}
}
