package sandbox

import (
	"cmp"
	"slices"

	"ctrbox/images"
	"ctrbox/runtimes"
)

// Packages is what has been installed for a sandbox. Its JSON is part of a session's record.
// It is replaced as a whole, never changed in place.
// Its zero value is no packages, on the runtime's current image.
type Packages struct {
	// Image is what the layers were built for. The session stays on it.
	Image images.Image `json:"image,omitzero"`
	// Language is attached as the packages folder.
	Language Installed `json:"language,omitzero"`
	System   Installed `json:"system,omitzero"`
	// Base is the snapshot of the System layer, if that adds anything to Image.
	Base string `json:"base,omitempty"`
}

// Installed is one manager's set of packages, and the key of their layer.
type Installed struct {
	Specs []string `json:"specs"`
	Layer string   `json:"layer"`
	// Project, if set, is the project whose dependencies the layer holds beside Specs.
	Project *runtimes.Project `json:"project,omitempty"`
}

// ProjectEnv returns the variables with which the usual tools find the installed project, if there is one.
func (i Installed) ProjectEnv(installer *runtimes.Installer, offline bool) []string {
	if i.Project == nil || i.Layer == "" || installer.Project == nil || installer.Project.Env == nil {
		return nil
	}
	return installer.Project.Env(i.Project.Path(), offline)
}

// Root is the snapshot that a sandbox with these packages runs on, or "" without any.
func (p Packages) Root() string { return cmp.Or(p.Base, p.Image.Snapshot) }

// Names lists the specs for callers, the system's with "apt:" before them. A project is "project:" and its folder.
func (p Packages) Names() []string {
	names := slices.Clone(p.Language.Specs)
	if project := p.Language.Project; project != nil {
		names = append(names, "project:"+project.Folder)
	}
	for _, spec := range p.System.Specs {
		names = append(names, "apt:"+spec)
	}
	return names
}
