package session

import (
	"slices"

	"ctrbox/internal/api"
)

// Reach is what a sandbox has asked for outside itself. The operator's settings are applied to it anew at
// each start and each use. Its lists are replaced as a whole, never changed in place.
type Reach struct {
	Mounts []Mount  `json:"mounts,omitempty"`
	Hosts  []string `json:"hosts,omitempty"`
	// User, if set, is whose rights bound the mounts.
	User *api.User `json:"user,omitempty"`
}

// Mount is a host folder in the workspace. Source is clean and absolute, and Target relative to the workspace.
type Mount struct {
	Source   string `json:"source"`
	Target   string `json:"target"`
	Writable bool   `json:"writable,omitempty"`
	// Absent says why the present sandbox lacks it.
	Absent string `json:"absent,omitempty"`
}

// Writes reports whether the sandbox can change the host's files.
func (r Reach) Writes() bool {
	return slices.ContainsFunc(r.Mounts, func(m Mount) bool { return m.Writable })
}
