package images

import (
	"ctrbox/ctr"
	"ctrbox/internal/state"
)

// Open returns a Store on a state folder, and a function that closes that folder. It needs root, and does not talk to containerd.
func Open(client *ctr.Client, stateDir string, options Options) (*Store, func() error, error) {
	dir, err := state.Open(stateDir)
	if err != nil {
		return nil, nil, err
	}
	return New(client, dir, options), dir.Close, nil
}
