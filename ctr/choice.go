package ctr

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/containerd/containerd/v2/defaults"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/lock"
)

const (
	choiceFile   = "containerd.json"
	choiceFormat = 1
	// systemWait allows for a system's containerd that is restarting, as Colima's does during each boot.
	systemWait = 10 * time.Second
)

// systemAddress is a variable so that a test's build can point it at the test's own containerd.
var systemAddress = defaults.DefaultAddress

// choice records which containerd a state folder uses when no address is set. Sessions and images are stored in
// that containerd, so they would seem to vanish if a later start chose the other one.
type choice struct {
	Format int `json:"format"`
	// Address is a socket's path, or Private.
	Address string `json:"address"`
}

// chooseAddress returns the address for a state folder when none is set, and waits until a system's containerd listens.
func chooseAddress(ctx context.Context, private *daemon) (string, error) {
	address, err := recordedAddress(ctx, private)
	if err != nil || address == Private {
		return address, err
	}
	for deadline := time.Now().Add(systemWait); !isListening(address); {
		if time.Now().After(deadline) {
			return "", fault.New(fault.Unavailable,
				"the sessions and images of %s are in the system's containerd, which does not answer at %s; start it (sudo systemctl start containerd), "+
					`then try again. To go on without them, set address = "private" in ctrbox's configuration`, private.stateDir, address)
		}
		if !retry.Sleep(ctx, 50*time.Millisecond) {
			return "", ctx.Err()
		}
	}
	return address, nil
}

// recordedAddress reads the choice, or makes and records it. The lock makes servers that start together agree.
func recordedAddress(ctx context.Context, private *daemon) (string, error) {
	unlock, err := lock.File(filepath.Join(private.stateDir, "locks")).Lock(ctx, choiceFile)
	if err != nil {
		return "", err
	}
	defer unlock()
	path := filepath.Join(private.stateDir, choiceFile)
	if address, err := readChoice(path); !errors.Is(err, fs.ErrNotExist) {
		return address, err
	}
	address := firstChoice(private)
	// A private containerd that cannot start is not recorded, so that installing the system's remains a remedy.
	if address == Private {
		if err := private.ensure(ctx); err != nil {
			return "", err
		}
	}
	content, err := json.Marshal(choice{choiceFormat, address})
	if err == nil {
		err = state.WriteFile(path, content)
	}
	if err != nil {
		return "", fault.Wrap(err, fault.Unavailable, "cannot record which containerd is used (%v); make room in the state folder", err)
	}
	return address, nil
}

func readChoice(path string) (string, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	var known choice
	err = errors.Join(err, json.Unmarshal(content, &known))
	if known.Format > choiceFormat {
		return "", fault.New(fault.Unavailable, "%s was written by a newer ctrbox; upgrade this one", path)
	}
	if err != nil || known.Address != Private && !filepath.IsAbs(known.Address) {
		return "", fault.Wrap(err, fault.Unavailable,
			"%s, which says which containerd holds the sessions, is damaged; delete it, and ctrbox works that out again from the state folder", path)
	}
	return known.Address, nil
}

// firstChoice is for a state folder without a record: a new one, or one of an older ctrbox. It keeps to the containerd that the folder has used.
func firstChoice(private *daemon) string {
	switch {
	case private.used():
		return Private
	case hasDisksOf(private.stateDir, systemAddress):
		return systemAddress
	case !hasDisksOf(private.stateDir, Private) && isListening(systemAddress):
		return systemAddress
	}
	return Private
}

// hasDisksOf reports whether sessions' disks were ever made for a containerd. Their folder is named after the namespace and the address's digest.
func hasDisksOf(stateDir, address string) bool {
	folders, _ := fs.Glob(os.DirFS(stateDir), "disks/*-"+state.Digest(4, address))
	return len(folders) > 0
}
