package session

import (
	"cmp"
	"context"
	"slices"

	"ctrbox/images"
)

// Packages is what has been installed for a sandbox. It is replaced as a whole, never changed in place.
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
}

// Root is the snapshot that a sandbox with these packages runs on, or "" without any.
func (p Packages) Root() string { return cmp.Or(p.Base, p.Image.Snapshot) }

// Names lists the specs for callers, the system's with "apt:" before them.
func (p Packages) Names() []string {
	names := slices.Clone(p.Language.Specs)
	for _, spec := range p.System.Specs {
		names = append(names, "apt:"+spec)
	}
	return names
}

// Layers returns the keys of the layers that any session needs.
func (m *Manager) Layers(ctx context.Context) ([]string, error) {
	records, err := m.records.all(ctx)
	var keys []string
	for _, record := range records {
		for _, kept := range record.states() {
			keys = append(keys, kept.Packages.Language.Layer, kept.Packages.System.Layer)
		}
	}
	return keys, err
}
