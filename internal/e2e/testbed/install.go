package testbed

import (
	"encoding/json"
	"time"
)

// Installation is the result of sandbox_install.
type Installation struct {
	Success, Cached, StateLost bool
	InstalledPackages, Errors  []string
	Resolved                   map[string]string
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
