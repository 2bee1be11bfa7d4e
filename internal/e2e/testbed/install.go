package testbed

import (
	"encoding/json"
	"testing"
	"time"
)

// Installation is the result of sandbox_install.
type Installation struct {
	Success, Cached, StateLost       bool
	InstalledPackages, Errors, Notes []string
	Resolved                         map[string]string
}

// Install calls sandbox_install with the session's own manager, which must succeed.
func (s *Server) Install(session string, packages ...string) (result Installation) {
	s.T.Helper()
	s.Do("sandbox_install", Args{"session": session, "packages": packages}, &result)
	return result
}

// Layer is an entry of `ctrbox cache list`.
type Layer struct {
	Key, Snapshot, Folder string
	Packages              []string
	LastUsedAt            time.Time
}

// Layers lists the bed's package layers, the most recently used first.
func (b *Bed) Layers() (layers []Layer) {
	b.T.Helper()
	if err := json.Unmarshal([]byte(b.Must("cache", "list", "--json")), &layers); err != nil {
		b.T.Fatal(err)
	}
	return layers
}

// InstallArgs returns the arguments of sandbox_install.
func InstallArgs(session string, specs ...string) Args {
	return Args{"session": session, "packages": specs}
}

// WithPackages returns the argument that asks for these packages.
func WithPackages(specs ...string) Args { return Args{"packages": specs} }

// NewWithRegistry returns a bed whose installers use a mock registry with the Python packages a, b and c at 1.0.
func NewWithRegistry(t *testing.T, settings ...string) (*Bed, *Registry) {
	t.Helper()
	registry := NewRegistry()
	t.Cleanup(registry.Close)
	for _, name := range []string{"a", "b", "c"} {
		registry.AddPython(Release{Name: name, Version: "1.0"})
	}
	return New(t, append(registry.Env(), settings...)...), registry
}
