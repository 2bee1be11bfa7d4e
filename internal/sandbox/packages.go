package sandbox

import (
	"cmp"
	"maps"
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
	// Multi says that the session has moved to the image with every language.
	Multi bool `json:"multi,omitempty"`
	// Language is from the runtime's own installer, and Others from the rest, by their Manager. Together they fill the packages folder.
	Language Installed            `json:"language,omitzero"`
	Others   map[string]Installed `json:"others,omitempty"`
	System   Installed            `json:"system,omitzero"`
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

// Of returns what r's installer has installed in a session of own.
func (p Packages) Of(own, r *runtimes.Runtime) Installed {
	switch {
	case r.Installer.System:
		return p.System
	case r == own:
		return p.Language
	}
	return p.Others[r.Installer.Manager()]
}

// With returns the set with another part in place of what Of returns.
func (p Packages) With(own, r *runtimes.Runtime, part Installed) Packages {
	switch {
	case r.Installer.System:
		p.System = part
	case r == own:
		p.Language = part
	default:
		others := map[string]Installed{}
		maps.Copy(others, p.Others)
		others[r.Installer.Manager()], p.Others = part, others
	}
	return p
}

// Layers returns the keys of the layers that fill the packages folder.
func (p Packages) Layers() []string {
	keys := []string{p.Language.Layer}
	for _, manager := range slices.Sorted(maps.Keys(p.Others)) {
		keys = append(keys, p.Others[manager].Layer)
	}
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" })
}

// ProjectEnv returns the variables of every project in a session of own.
func (p Packages) ProjectEnv(own *runtimes.Runtime, offline bool) (env []string) {
	for _, r := range own.Ecosystems() {
		env = append(env, p.Of(own, r).ProjectEnv(r.Installer, offline)...)
	}
	return env
}

// Root is the snapshot that a sandbox with these packages runs on, or "" without any.
func (p Packages) Root() string { return cmp.Or(p.Base, p.Image.Snapshot) }

// Names lists the specs for callers, each with its manager before it, as in "apt:jq", unless that is the runtime's own.
// A project is "project:" and its folder.
func (p Packages) Names() []string {
	names := p.Language.names("")
	for _, manager := range slices.Sorted(maps.Keys(p.Others)) {
		names = append(names, p.Others[manager].names(manager+":")...)
	}
	return append(names, p.System.names("apt:")...)
}

func (i Installed) names(prefix string) (names []string) {
	for _, spec := range i.Specs {
		names = append(names, prefix+spec)
	}
	if i.Project != nil {
		names = append(names, prefix+"project:"+i.Project.Folder)
	}
	return names
}
