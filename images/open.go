package images

import (
	"ctrbox/ctr"
	"ctrbox/internal/state"
)

// Open is New for programs other than ctrbox. It takes the state folder's path, and the returned function lets go of that folder.
func Open(client *ctr.Client, stateDir string, options Options) (*Store, func() error, error) {
	dir, err := state.Open(stateDir)
	if err != nil {
		return nil, nil, err
	}
	return New(client, dir, options), dir.Close, nil
}
