package access

import (
	"errors"
	"path/filepath"
	"slices"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/access/hostfolder"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/sandbox"
)

const maxMounts = 32

// checkMounts goes by names alone. The folders are opened once, when there is a sandbox for them.
func (o Offers) checkMounts(owner string, asked []api.Mount) (mounts []sandbox.Mount, err error) {
	if len(asked) == 0 {
		return nil, nil
	}
	if len(asked) > maxMounts {
		return nil, fault.New(fault.TooLarge, "mounts has %d entries, and the limit is %d; mount a folder that holds several", len(asked), maxMounts)
	}
	offers := hostfolder.Offers(o.Settings.MountsFor(owner))
	var targets []string
	for _, one := range asked {
		mount := sandbox.Mount{Writable: one.Writable}
		if len(one.Source) > params.MaxPathBytes || len(one.Target) > params.MaxPathBytes {
			return nil, fault.New(fault.TooLarge, "a mount's path has more than %d bytes, which is the limit; choose a shorter one", params.MaxPathBytes)
		}
		if mount.Source, err = offers.Source(one.Source); err != nil {
			return nil, err
		}
		if _, err = offers.Covering(mount.Source, mount.Writable); err != nil {
			return nil, err
		}
		if mount.Target, err = hostfolder.Target(one.Target, mount.Source, targets); err != nil {
			return nil, err
		}
		mounts, targets = append(mounts, mount), append(targets, mount.Target)
	}
	return mounts, nil
}

func (g *Granter) attach(caller api.Caller, needs sandbox.Needs, box *sandbox.Sandbox, mount sandbox.Mount) error {
	opener := hostfolder.Opener{
		Offers: g.Settings.MountsFor(needs.Who.Owner), User: needs.User, Private: []string{g.Dir.Path, g.Dir.Run},
		Sandbox: api.User{UID: g.Dir.FirstID + layout.UID, GID: g.Dir.FirstID + layout.GID},
	}
	// The owner's groups may have changed since the session was made.
	if caller.Owner == needs.Who.Owner && caller.User != nil {
		opener.User = caller.User
	}
	if socket, err := filepath.EvalSymlinks(g.ContainerdSocket); err == nil {
		opener.Private = append(opener.Private, socket)
	}
	tree, err := opener.Open(mount.Source, mount.Writable)
	if err != nil {
		return err
	}
	defer tree.Close()
	return opener.Attach(tree, box.ExposeWorkspace(), mount.Target)
}

// Mount attaches every mount, and fails at the first folder that cannot be opened.
func (g *Granter) Mount(caller api.Caller, needs sandbox.Needs, box *sandbox.Sandbox) error {
	for _, mount := range needs.Mounts {
		if err := g.attach(caller, needs, box, mount); err != nil {
			return g.recordRefusal(needs.Who, err)
		}
	}
	return nil
}

// Remount attaches the wanted mounts where it can. It returns all the mounts, and each that failed says why in Absent.
func (g *Granter) Remount(caller api.Caller, needs sandbox.Needs, box *sandbox.Sandbox, wanted func(sandbox.Mount) bool) []sandbox.Mount {
	mounts := slices.Clone(needs.Mounts)
	for i, mount := range mounts {
		if !wanted(mount) {
			continue
		}
		err := g.attach(caller, needs, box, mount)
		if known, ok := errors.AsType[*fault.Error](err); ok {
			mounts[i].Absent = known.Message
		} else if err != nil {
			mounts[i].Absent = err.Error()
		} else {
			mounts[i].Absent = ""
		}
	}
	return mounts
}

// Withdrawn returns the refusal of a folder that is mounted, but no longer on offer.
func (o Offers) Withdrawn(needs sandbox.Needs) error {
	for _, mount := range needs.Mounts {
		if _, err := hostfolder.Offers(o.Settings.MountsFor(needs.Who.Owner)).Covering(mount.Source, mount.Writable); err != nil && !mount.IsAbsent() {
			return err
		}
	}
	return nil
}
