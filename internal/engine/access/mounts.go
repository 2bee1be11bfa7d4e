package engine

import (
	"context"
	"errors"
	"path"
	"path/filepath"
	"slices"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/access/hostfolder"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
)

const maxMounts = 32

// checkMounts goes by names alone. The folders are opened once, when there is a sandbox for them.
func (e *Engine) checkMounts(owner string, asked []api.Mount) (mounts []session.Mount, err error) {
	if len(asked) == 0 {
		return nil, nil
	}
	if len(asked) > maxMounts {
		return nil, fault.New(fault.TooLarge, "mounts has %d entries, and the limit is %d; mount a folder that holds several", len(asked), maxMounts)
	}
	offers := hostfolder.Offers(e.config.MountsFor(owner))
	var targets []string
	for _, one := range asked {
		mount := session.Mount{Writable: one.Writable}
		if len(one.Source) > maxPathBytes || len(one.Target) > maxPathBytes {
			return nil, fault.New(fault.TooLarge, "a mount's path has more than %d bytes, which is the limit; choose a shorter one", maxPathBytes)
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

func (b *backend) opener(ctx context.Context, owner string, user *api.User) hostfolder.Opener {
	// The owner's groups may have changed since the session was made.
	if caller := callerOf(ctx); caller.Owner == owner && caller.User != nil {
		user = caller.User
	}
	private := []string{b.dir.Path, b.dir.Run}
	if socket, err := filepath.EvalSymlinks(b.client.Address()); err == nil {
		private = append(private, socket)
	}
	return hostfolder.Opener{
		Offers: b.config.MountsFor(owner), User: user, Private: private,
		Sandbox: api.User{UID: b.dir.FirstID + layout.UID, GID: b.dir.FirstID + layout.GID},
	}
}

func attachMount(opener hostfolder.Opener, box *sandbox.Sandbox, mount session.Mount) error {
	tree, err := opener.Open(mount.Source, mount.Writable)
	if err != nil {
		return err
	}
	defer tree.Close()
	return opener.Attach(tree, box.ExposeWorkspace(), mount.Target)
}

// mountAll fails at the first folder that cannot be had.
func (b *backend) mountAll(ctx context.Context, who subject, reach session.Reach, box *sandbox.Sandbox) error {
	for _, mount := range reach.Mounts {
		if err := attachMount(b.opener(ctx, who.owner, reach.User), box, mount); err != nil {
			return b.auditRefusal(who, err)
		}
	}
	return nil
}

// mountInSession lets a session that exists already start without a folder, or its own files would be out of reach too.
func (b *backend) mountInSession(ctx context.Context, record *session.Record, box *sandbox.Sandbox) error {
	if record.CreatedAt.IsZero() {
		return b.mountAll(ctx, subject{owner: record.Owner}, record.Reach, box)
	}
	b.mountWherePossible(ctx, record, box, func(session.Mount) bool { return true })
	return nil
}

func (b *backend) mountWherePossible(ctx context.Context, record *session.Record, box *sandbox.Sandbox, wanted func(session.Mount) bool) {
	record.Mounts = slices.Clone(record.Mounts)
	for i, mount := range record.Mounts {
		if !wanted(mount) {
			continue
		}
		err := attachMount(b.opener(ctx, record.Owner, record.User), box, mount)
		if known, ok := errors.AsType[*fault.Error](err); ok {
			record.Mounts[i].Absent = known.Message
		} else if err != nil {
			record.Mounts[i].Absent = err.Error()
		} else {
			record.Mounts[i].Absent = ""
		}
	}
}

func isAbsent(mount session.Mount) bool { return mount.Absent != "" }

// withdrawn returns the refusal of a folder that a session has, and that is not on offer any more.
func (b *backend) withdrawn(s *session.Session) error {
	for _, mount := range s.Mounts {
		if _, err := hostfolder.Offers(b.config.MountsFor(s.Owner)).Covering(mount.Source, mount.Writable); err != nil && !isAbsent(mount) {
			return err
		}
	}
	return nil
}

// reviewMounts takes away the folders that are no longer on offer, and brings back the absent ones that can be had again.
func (b *backend) reviewMounts(ctx context.Context, s *session.Session) (*session.Session, error) {
	refusal := b.withdrawn(s)
	switch {
	case refusal == nil && !slices.ContainsFunc(s.Mounts, isAbsent):
		return s, nil
	case refusal != nil && b.lifetime != api.Server:
		// A command may simply lack the server's settings, which is no reason to cost the session its variables.
		return nil, refusal
	}
	return b.sessions.Change(ctx, s.Ref(), func(s *session.Session) error {
		// Only a new sandbox is sure to have no file of the folder open.
		if b.withdrawn(s) != nil || s.State() == api.Stopped {
			return b.sessions.Restart(ctx, s)
		}
		before := s.Mounts
		if b.mountWherePossible(ctx, &s.Record, s.Box, isAbsent); slices.Equal(before, s.Mounts) {
			return nil
		}
		// A sandbox must not keep a folder that its record calls absent.
		if err := b.sessions.Save(ctx, s); err != nil {
			return errors.Join(err, s.Box.Close())
		}
		return nil
	})
}

func shownTarget(mount session.Mount) string { return path.Join(layout.Workspace, mount.Target) }

func describeMounts(mounts []session.Mount) []api.SessionMount {
	var described []api.SessionMount
	for _, mount := range mounts {
		described = append(described, api.SessionMount{Source: mount.Source, Target: shownTarget(mount), Writable: mount.Writable, Absent: mount.Absent})
	}
	return described
}
