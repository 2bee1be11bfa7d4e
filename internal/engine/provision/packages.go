package provision

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/engine/files"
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

// Versions maps the layer's packages to their versions. Of a project's it has only the direct ones.
func (a *Addition) Versions() map[string]string {
	members, versions := a.Resolved, map[string]string{}
	if a.Project != "" {
		members = a.Direct
	}
	for _, member := range slices.Backward(members) {
		versions[member.Name] = member.Version
	}
	return versions
}

// Wanted is what a caller asks to have installed.
type Wanted struct {
	// Manager is "", "apt", or a name of the language's own installer.
	Manager string
	Specs   []string
	// Project, if set, is read from Workspace.
	Project   *runtimes.Project
	Workspace files.Workspace
}

// AddPackages provides the layer for the packages in needs with the wanted ones added, and records that. The caller must Release it.
func (p *Provider) AddPackages(ctx context.Context, caller api.Caller, needs sandbox.Needs, wanted Wanted) (*Addition, error) {
	request, err := newRequest(needs.Runtime, wanted.Manager)
	if err != nil {
		return nil, err
	}
	if limit := p.Settings.Limits.Packages; len(wanted.Specs) > limit {
		return nil, fault.New(fault.TooLarge,
			"%d packages were named, and the limit for one call is %d (limits.packages); install them in several calls", len(wanted.Specs), limit)
	}
	if err := p.Events.Require(); err != nil {
		return nil, err
	}
	began := time.Now()
	// Only what has been parsed is recorded: a refused URL may hold a password.
	request.Packages, err = snapshots.Merge(request.Installer, nil, wanted.Specs)
	details := audit.Details{"manager": request.Installer.Name, "packages": request.Packages}
	if wanted.Project != nil {
		details["project"] = wanted.Project.Folder
	}
	var added *Addition
	if err == nil {
		added, err = p.extend(ctx, caller, needs.Packages, request, wanted)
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
func (p *Provider) extend(ctx context.Context, caller api.Caller, set sandbox.Packages, request snapshots.Request, wanted Wanted) (*Addition, error) {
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
	var old *snapshots.Hold
	if part.Layer != "" {
		old, _ = p.Layers.Open(ctx, part.Layer) // One that is gone is built again.
	}
	earlier := *part
	if part.Project, request.Manifests, err = manifestsFor(ctx, wanted, request.Installer, earlier.Project, old); err != nil {
		old.Release()
		return nil, err
	}
	if old != nil && slices.Equal(request.Packages, part.Specs) && old.BuiltFrom(request.Manifests) {
		return &Addition{Hold: old, Set: set, Changed: !reflect.DeepEqual(earlier.Project, part.Project)}, nil
	}
	old.Release()
	// Debian's archive has only one version of each package, so none can be held.
	if old != nil && !system {
		request.Held = old.Resolved
	}
	hold, err := api.AwaitJob(ctx, caller, "installing", func(ctx context.Context, progress func(string)) (*snapshots.Hold, error) {
		return p.Layers.Ensure(ctx, request, progress)
	})
	if err != nil {
		return nil, err
	}
	part.Specs, part.Layer = request.Packages, hold.Key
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
	layer := sandbox.Layer{Key: hold.Key, Folder: hold.Folder}
	if project := set.Language.Project; project != nil {
		layer.Project = project.Folder
	}
	return box.AttachPackages(layer)
}
