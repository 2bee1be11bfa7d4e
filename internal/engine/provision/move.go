package provision

import (
	"context"
	"errors"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/files"
	"ctrbox/internal/sandbox"
	"ctrbox/runtimes"
)

// Runs reports whether a session can run a language in the sandbox that it has.
func (p *Provider) Runs(needs sandbox.Needs, r *runtimes.Runtime) bool {
	host, image := needs.Host(), needs.Packages.Image
	// A session may have kept an image from before every recipe had Python. Those do not say when they were built.
	lacksPython := image.Snapshot != "" && image.Built.IsZero() && host.Language != "python" && p.Settings.Images.Use[host.Name] == ""
	return host.Runs(r) && (r.Language != "python" || !lacksPython)
}

// CanMove is false for a session that would lose the operator's own image by moving to the one with every language.
func (p *Provider) CanMove(needs sandbox.Needs) bool {
	own := p.Settings.Images.Use
	if runtimes.Find(needs.Runtime).IsDefined() {
		return false
	}
	return own[needs.Runtime] == "" || own[needs.Host().Multi().Name] != ""
}

// move provides the image with every language, for a session that needs r, and the session's packages on it. The caller must Release the result.
func (p *Provider) move(ctx context.Context, caller api.Caller, needs sandbox.Needs, r *runtimes.Runtime, box files.Workspace) (*Addition, error) {
	own, old := runtimes.Find(needs.Runtime), needs.Packages
	if r.IsDefined() || own.IsDefined() {
		return nil, fault.New(fault.InvalidArgument, "no image has both %s and %s; use a one-shot or a session of its own for %[2]s", own.Language, r.Language)
	} else if !p.CanMove(needs) {
		return nil, fault.New(fault.InvalidArgument, "this session runs on the operator's own %s image, so it cannot add %s; "+
			"create a %[2]s session, or have the operator name an image with every language (images.use.%s)", own.Name, r.Language, own.Multi().Name)
	}
	t, err := p.template(ctx, caller, own.Multi())
	if err != nil {
		return nil, err
	}
	moved := &Addition{Set: old, Changed: true}
	if moved.Set.Multi = true; old.Root() == "" {
		return moved, nil
	}
	moved.Set.Image, moved.Set.Base = t.image, ""
	// apt's layer lies on the image, so it is always built again, and first. The others stay if the toolchains that built them do.
	stale := []*runtimes.Runtime{own.ForManager("apt")}
	if !p.Images.Extends(ctx, t.image, old.Image) {
		stale = append(stale, own.Ecosystems()...)
	}
	for _, ecosystem := range stale {
		part := old.Of(own, ecosystem)
		if len(part.Specs) == 0 && part.Project == nil {
			continue
		}
		needs.Packages = moved.Set
		again, err := p.extend(ctx, caller, needs, ecosystem, Wanted{Workspace: box, again: true})
		if err != nil {
			moved.Release()
			return nil, blameMove(err, r, ecosystem)
		}
		moved.Set, moved.others = again.Set, append(moved.others, again)
	}
	return moved, nil
}

func blameMove(err error, wanted, failed *runtimes.Runtime) error {
	known, ok := errors.AsType[*fault.Error](err)
	if !ok || known.Code == fault.Busy {
		return err
	}
	return fault.Wrap(known.Cause, known.Code, "for %s the session needs another image, where its packages from %s could not be installed again. "+
		"It is unchanged, and a separate %[1]s session would work. The cause: %[3]s", wanted.Language, failed.Installer.Manager(), known.Message)
}
