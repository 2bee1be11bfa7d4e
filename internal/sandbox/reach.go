package sandbox

import (
	"context"
	"os"

	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
)

// ExposeWorkspace returns the host's path of the workspace, for mounting the user's folders in it.
// From then on Scrub refuses, as it would empty them.
func (s *Sandbox) ExposeWorkspace() string {
	s.exposed = true
	return s.folder.path("workspace")
}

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
