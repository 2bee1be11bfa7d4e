package sandbox

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"syscall"

	"ctrbox/images"
	"ctrbox/internal/sys/mounts"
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

// AttachPackages shows a host folder, read-only, as the package layer, in place of any other.
func (s *Sandbox) AttachPackages(layer string) error {
	if err := s.DetachPackages(); err != nil {
		return err
	}
	return mounts.Bind(layer, s.folder.path("packages"), true)
}

// DetachPackages leaves the packages folder empty.
func (s *Sandbox) DetachPackages() error { return mounts.Detach(s.folder.path("packages")) }

// packagesMark lies in a sandbox's folder while the attached layer may not be the one on record.
const packagesMark = "packages-in-doubt"

// SwitchPackages runs change, which attaches a layer and records that. Unless it succeeds, PackagesInDoubt
// is true from then on, for every server.
func (s *Sandbox) SwitchPackages(change func() error) error {
	if err := os.WriteFile(s.folder.path(packagesMark), nil, 0o600); err != nil && !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	_ = os.Remove(s.folder.path(packagesMark))
	return nil
}

// PackagesInDoubt reports that a SwitchPackages has failed, or that its server was killed.
func (s *Sandbox) PackagesInDoubt() bool {
	return syscall.Access(s.folder.path(packagesMark), 0) == nil
}
