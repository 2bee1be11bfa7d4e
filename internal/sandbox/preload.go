package sandbox

import (
	"context"

	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sys/mounts"
)

// Preload has the fork server of a sandbox that has run no code import the standard library's common modules, and then these.
// They may come from a layer, unless that is zero. After an error the sandbox must be closed.
func (s *Sandbox) Preload(ctx context.Context, layer Layer, modules []string) error {
	// Read-only, and with no overlay, so that the fork server holds nothing that a call could write.
	if layer.Key != "" {
		if err := mounts.Bind(layer.Folder, s.folder.path("packages"), true); err != nil {
			return err
		}
	}
	_, err := s.ask(ctx, wire.Request{Op: wire.OpPreload, Preload: &wire.Preload{Layer: layer.Key, Modules: modules}}, bootTimeout)
	if err != nil || len(modules) == 0 {
		return err
	}
	return s.Scrub(ctx)
}

// HeldBytes is the memory of the sandbox's processes, without the files that they share with others.
func (s *Sandbox) HeldBytes() int64 { return s.cgroup.MemoryInUse() }
