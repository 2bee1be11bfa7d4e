package runtimes

import (
	"cmp"
	"slices"
	"strings"
)

// Installer installs one ecosystem's packages into a layer.
type Installer struct {
	// Name is the package manager's: "uv", "npm", "bun", "go", "cargo" or "apt".
	Name string
	// Parse checks one package as a caller spells it. Its error says what a valid one looks like.
	Parse func(spec string) (Requirement, error)
	// Script, in the drivers folder, runs the phases that docs/languages.md describes.
	Script string
	// System marks an installer that changes the root filesystem, and not the packages folder.
	System bool
	// Project is nil for an installer that cannot install projects.
	Project *ProjectInstaller

	aliases []string
}

// AnswersTo reports whether callers know the installer by a name, in any letter case: uv also answers to "pip".
func (i *Installer) AnswersTo(name string) bool {
	name = strings.ToLower(strings.TrimSpace(name))
	return name == i.Name || slices.Contains(i.aliases, name)
}

// Manager is the name by which callers choose the installer's ecosystem: "pip", "npm", "go", "cargo" or "apt".
func (i *Installer) Manager() string { return cmp.Or(toolManagers[i.Name], i.Name) }

// Requirement is one package that a caller asked for.
type Requirement struct {
	// Name is the package's name, normalised as its ecosystem compares names.
	Name string
	// Spec is the whole requirement, normalised, as the installer's script takes it.
	Spec string
	// Pinned says that Spec admits exactly one version.
	Pinned bool
}
