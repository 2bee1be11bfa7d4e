package sandbox

import (
	"context"
	"os"
	"path"
	"slices"

	"ctrbox/internal/api"
	"ctrbox/internal/audit"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
	"ctrbox/runtimes"
)

// Needs is what a sandbox must have before it runs a caller's code.
type Needs struct {
	// Who is the subject of its audit events.
	Who audit.Subject
	// Runtime is a runtime's name.
	Runtime   string
	Packages  Packages
	Resources Resources
	// Template, if set, names the operator's template whose limits the sandbox has.
	Template string
	Access
}

// Host is the runtime whose image, limits, seccomp profile and variables the sandbox has. It is nil for an unknown Runtime.
func (n Needs) Host() *runtimes.Runtime {
	r := runtimes.Find(n.Runtime)
	if r != nil && n.Packages.Multi {
		return r.Multi()
	}
	return r
}

// Access is what a sandbox may use outside itself. Its JSON is part of a session's record.
// Its lists are replaced as a whole, never changed in place.
type Access struct {
	Mounts []Mount  `json:"mounts,omitempty"`
	Hosts  []string `json:"hosts,omitempty"`
	// Registries says that its package managers may read the host's registries.
	Registries bool `json:"registries,omitempty"`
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

// IsAbsent reports whether the present sandbox lacks the mount.
func (m Mount) IsAbsent() bool { return m.Absent != "" }

// WritesToHost reports whether the sandbox can change the host's files.
func (a Access) WritesToHost() bool {
	return slices.ContainsFunc(a.Mounts, func(m Mount) bool { return m.Writable })
}

// HasNetwork reports whether the sandbox needs a proxy.
func (a Access) HasNetwork() bool { return len(a.Hosts) > 0 || a.Registries }

// Network returns the hosts and the registries as callers name them.
func (a Access) Network() []string {
	if a.Registries && !slices.Contains(a.Hosts, api.Registries) {
		return append(slices.Clip(a.Hosts), api.Registries)
	}
	return a.Hosts
}

// DescribeMounts returns the mounts as callers see them.
func (a Access) DescribeMounts() (described []api.SessionMount) {
	for _, m := range a.Mounts {
		described = append(described, api.SessionMount{Source: m.Source, Target: path.Join(layout.Workspace, m.Target), Writable: m.Writable, Absent: m.Absent})
	}
	return described
}

// AddTo names the mounts and hosts in an event's details.
func (a Access) AddTo(details audit.Details) {
	if len(a.Mounts) > 0 {
		details["mounts"] = a.DescribeMounts()
	}
	if a.HasNetwork() {
		details["network"] = a.Network()
	}
}

// ExposeWorkspace returns the host's path of the workspace, for mounting the user's folders in it.
// From then on Scrub refuses, as it would empty them.
func (s *Sandbox) ExposeWorkspace() string {
	s.exposed = true
	return s.folder.path("workspace")
}

// RegistriesFile is the host's path of a file that servers share about the sandbox's registries. The sandbox cannot see it.
func (s *Sandbox) RegistriesFile() string { return s.folder.path("registries.json") }

// Forward has the agent relay a loopback port, which it returns, to ProxySocket, and gives the sandbox
// layout.Authorities. Each of loopback is a HOST:PORT that leads to the host's own.
func (s *Sandbox) Forward(ctx context.Context, loopback []string, authorities []byte) (int, error) {
	bundle := s.folder.hostPath(layout.Authorities)
	if err := os.WriteFile(bundle, authorities, 0o600); err != nil {
		return 0, err
	}
	if err := os.Chmod(bundle, 0o644); err != nil {
		return 0, err
	}
	reply, err := s.ask(ctx, wire.Request{Op: wire.OpForward, Loopback: loopback}, replyTimeout)
	return reply.Port, err
}
