package provision

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/sandbox"
	"ctrbox/runtimes"
	"ctrbox/snapshots"
)

// Addition is a set of packages with more added, and a hold on the layer that has those.
type Addition struct {
	*snapshots.Hold
	Set sandbox.Packages
	// Changed is false if the set had them all already.
	Changed bool
}

// AddPackages provides the layer for the packages in needs with specs added, and records that. The caller must Release it.
// manager is "", "apt", or a name of the language's own installer.
func (p *Provider) AddPackages(ctx context.Context, caller api.Caller, needs sandbox.Needs, manager string, specs []string) (*Addition, error) {
	request, err := newRequest(needs.Runtime, manager)
	if err != nil {
		return nil, err
	}
	if limit := p.Settings.Limits.Packages; len(specs) > limit {
		return nil, fault.New(fault.TooLarge,
			"%d packages were named, and the limit for one call is %d (limits.packages); install them in several calls", len(specs), limit)
	}
	if err := p.Events.Require(); err != nil {
		return nil, err
	}
	began := time.Now()
	// Only what has been parsed is recorded: a refused URL may hold a password.
	request.Packages, err = snapshots.Merge(request.Installer, nil, specs)
	details := audit.Details{"manager": request.Installer.Name, "packages": request.Packages}
	var added *Addition
	if err == nil {
		added, err = p.extend(ctx, caller, needs.Packages, request)
	}
	event := needs.Who.Event(audit.PackageInstall, details)
	known, _ := errors.AsType[*fault.Error](err)
	switch {
	case err == nil:
		details["cached"], details["layer"] = added.Cached, added.Key
	case known == nil || known.Code == fault.Busy:
		return nil, err // The install has no outcome yet.
	case known.Code == fault.Blocked:
		event = needs.Who.Failure(audit.PackageInstallBlocked, audit.Warn, details, known.Error())
	default:
		event = needs.Who.Failure(audit.PackageInstall, audit.Error, details, string(known.Code))
	}
	event.Duration = api.Milliseconds(time.Since(began))
	p.Events.Record(event)
	return added, err
}

func newRequest(runtime, manager string) (request snapshots.Request, err error) {
	switch request.Runtime, err = params.Runtime(runtime, false); {
	case err != nil:
	case runtimes.SystemInstaller().AnswersTo(manager):
		request.Installer = runtimes.SystemInstaller()
	case strings.TrimSpace(manager) == "" || request.Runtime.Installer.AnswersTo(manager):
		request.Installer = request.Runtime.Installer
	default:
		err = fault.New(fault.InvalidArgument, "a %s session cannot install with %.40q; "+
			"leave manager out for the language's own packages, or give apt for system packages", request.Runtime.Language, manager)
	}
	return request, err
}

// extend provides the layer that has a set's packages and the request's.
func (p *Provider) extend(ctx context.Context, caller api.Caller, set sandbox.Packages, request snapshots.Request) (*Addition, error) {
	set, err := p.withImage(ctx, caller, request.Runtime, set)
	if err != nil {
		return nil, err
	}
	request.Image = set.Image
	system, part := request.Installer.System, &set.System
	if !system {
		request.Base, part = set.Base, &set.Language
	}
	if request.Packages, err = snapshots.Merge(request.Installer, part.Specs, request.Packages); err != nil {
		return nil, err
	}
	if part.Layer != "" {
		if old, err := p.Layers.Open(ctx, part.Layer); err == nil {
			if slices.Equal(request.Packages, part.Specs) {
				return &Addition{Hold: old, Set: set}, nil
			}
			old.Release()
			// Debian's archive has only one version of each package, so none can be held.
			if !system {
				request.Held = old.Resolved
			}
		}
	}
	hold, err := api.AwaitJob(ctx, caller, "installing", func(ctx context.Context, progress func(string)) (*snapshots.Hold, error) {
		return p.Layers.Ensure(ctx, request, progress)
	})
	if err != nil {
		return nil, err
	}
	*part = sandbox.Installed{Specs: request.Packages, Layer: hold.Key}
	if system && !hold.Redundant {
		set.Base = hold.Snapshot
	}
	return &Addition{Hold: hold, Set: set, Changed: true}, nil
}

// AttachPackages shows a set's language layer, if it has one, in a sandbox.
func (p *Provider) AttachPackages(ctx context.Context, box *sandbox.Sandbox, set sandbox.Packages) error {
	if set.Language.Layer == "" {
		return nil
	}
	hold, err := p.Layers.Open(ctx, set.Language.Layer)
	if err != nil {
		return err
	}
	defer hold.Release()
	return box.AttachPackages(hold.Folder)
}
