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
	// others holds the layers that a move has built again.
	others []*Addition
}

// Release ends its holds.
func (a *Addition) Release() {
	a.Hold.Release()
	for _, other := range a.others {
		other.Release()
	}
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
	// Manager is a name of any installer, or "" for the language's own.
	Manager string
	Specs   []string
	// Project, if set, is read from Workspace.
	Project   *runtimes.Project
	Workspace files.Workspace
	// Language, if set, is one that the session must be able to run.
	Language *runtimes.Runtime

	// again builds the set even if it has a layer, which is for another image.
	again bool
}

// AddPackages provides the layer for the packages in needs with the wanted ones added, and records that. The caller must Release it.
func (p *Provider) AddPackages(ctx context.Context, caller api.Caller, needs sandbox.Needs, wanted Wanted) (*Addition, error) {
	r, err := installingRuntime(needs.Runtime, wanted.Manager)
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
	wanted.Specs, err = snapshots.Merge(r.Installer, nil, wanted.Specs)
	details := audit.Details{"manager": r.Installer.Name, "packages": wanted.Specs}
	if wanted.Project != nil {
		details["project"] = wanted.Project.Folder
	}
	var added *Addition
	if err == nil {
		added, err = p.extend(ctx, caller, needs, r, wanted)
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

// installingRuntime returns the runtime whose installer a manager names.
func installingRuntime(runtime, manager string) (*runtimes.Runtime, error) {
	own, err := params.Runtime(runtime, false)
	if err != nil || strings.TrimSpace(manager) == "" {
		return own, err
	}
	if r := own.ForManager(manager); r != nil {
		return r, nil
	}
	return nil, fault.New(fault.InvalidArgument,
		"the manager %.40q is unknown; give pip, npm, go, cargo or apt, or leave it out for the language's own packages", manager)
}

// extend provides the layer that has a set's packages from r's installer, and the wanted ones. It moves a set whose image lacks that installer.
func (p *Provider) extend(ctx context.Context, caller api.Caller, needs sandbox.Needs, r *runtimes.Runtime, wanted Wanted) (_ *Addition, err error) {
	own, system := runtimes.Find(needs.Runtime), r.Installer.System
	earlier := needs.Packages.Of(own, r)
	part, request := earlier, snapshots.Request{Runtime: r, Installer: r.Installer}
	if request.Packages, err = snapshots.Merge(r.Installer, earlier.Specs, wanted.Specs); err != nil {
		return nil, err
	}
	var old *snapshots.Hold
	if earlier.Layer != "" {
		old, _ = p.Layers.Open(ctx, earlier.Layer) // One that is gone is built again.
	}
	if part.Project, request.Manifests, err = manifestsFor(ctx, wanted, r.Installer, earlier.Project, old); err != nil {
		old.Release()
		return nil, err
	}
	if old != nil && !wanted.again && slices.Equal(request.Packages, earlier.Specs) && old.BuiltFrom(request.Manifests) {
		return &Addition{Hold: old, Set: needs.Packages.With(own, r, part), Changed: !reflect.DeepEqual(earlier.Project, part.Project)}, nil
	}
	old.Release()
	// Debian's archive has only one version of each package, so none can be held.
	if old != nil && !system {
		request.Held, request.Earlier = old.Resolved, old.Key
	}

	added := &Addition{Set: needs.Packages, Changed: true}
	if !p.Runs(needs, r) {
		if added, err = p.move(ctx, caller, needs, r, wanted.Workspace); err != nil {
			return nil, err
		}
		needs.Packages = added.Set
	}
	if added.Set, err = p.withImage(ctx, caller, needs.Host(), added.Set); err == nil {
		if request.Image = added.Set.Image; system {
			request.Runtime = own
		} else {
			request.Base = added.Set.Base
		}
		added.Hold, err = api.AwaitJob(ctx, caller, "installing", func(ctx context.Context, progress func(string)) (*snapshots.Hold, error) {
			return p.Layers.Ensure(ctx, request, progress)
		})
	}
	if err != nil {
		added.Release()
		return nil, err
	}
	part.Specs, part.Layer = request.Packages, added.Key
	if added.Set = added.Set.With(own, r, part); system && !added.Redundant {
		added.Set.Base = added.Snapshot
	}
	return added, nil
}

// AttachPackages shows a sandbox the layers of its languages. It returns the set without the keys of those that are gone.
func (p *Provider) AttachPackages(ctx context.Context, box *sandbox.Sandbox, needs sandbox.Needs) (sandbox.Packages, error) {
	own, set := runtimes.Find(needs.Runtime), needs.Packages
	var layers []sandbox.Layer
	for _, r := range own.Ecosystems() {
		part := set.Of(own, r)
		if part.Layer == "" {
			continue
		}
		hold, err := p.Layers.Open(ctx, part.Layer)
		if fault.Is(err, fault.NotFound) {
			part.Layer = "" // Repeating an install brings it back.
			set = set.With(own, r, part)
			continue
		} else if err != nil {
			return set, err
		}
		defer hold.Release()
		layer := sandbox.Layer{Key: hold.Key, Folder: hold.Folder}
		if part.Project != nil {
			layer.Project = part.Project.Folder
		}
		// The bin of npm's layer is a link, which would hide the bin folders below it.
		if r.Installer.Manager() == "npm" {
			layers = append(layers, layer)
		} else {
			layers = slices.Insert(layers, 0, layer)
		}
	}
	if layers == nil {
		return set, nil
	}
	return set, box.AttachPackages(layers...)
}
