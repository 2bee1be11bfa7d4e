package snapshots

import (
	"ctrbox/ctr"
	"ctrbox/internal/state"
)

// Open returns a Store on a state folder, and a function that closes both. It needs root,
// and does not talk to containerd.
//
// The client's namespace should not be one that ctrbox uses: this Store would evict the layers of its sessions.
func Open(client *ctr.Client, stateDir string, options Options) (*Store, func() error, error) {
	dir, err := state.Open(stateDir)
	if err != nil {
		return nil, nil, err
	}
	s := New(client, dir, options)
	return s, func() error {
		s.Close()
		return dir.Close()
	}, nil
}
