package provision

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/engine/project"
	"ctrbox/internal/sandbox"
	"ctrbox/runtimes"
)

// Change is what one call makes of a session's packages, in any number of ecosystems. It holds the new layers until its Release.
type Change struct {
	Set sandbox.Packages
	// Changed is false if Set is what the session has. Cached says that nothing that was asked for had to be built.
	Changed, Cached bool
	// Layers are the keys of the layers that were asked for, and Versions their packages.
	Layers   []string
	Versions map[string]string
	Notes    []string
	// SetUp lists the ecosystems whose project is to be set up, because it was asked for or has another layer now.
	SetUp []*runtimes.Runtime

	additions []*Addition
}

// Release ends the holds.
func (c *Change) Release() {
	for _, added := range c.additions {
		added.Release()
	}
}

// PrepareChange provides all that a session needs in order to have what is wanted. It leaves the session alone, so a failure costs that nothing.
func (p *Provider) PrepareChange(ctx context.Context, caller api.Caller, needs sandbox.Needs, wanted Wanted) (_ *Change, err error) {
	own, err := params.Runtime(needs.Runtime, false)
	if err != nil {
		return nil, err
	}
	c, before := &Change{Cached: true, Versions: map[string]string{}}, needs.Packages
	defer func() {
		if err != nil {
			c.Release()
		}
	}()
	var parts []Wanted
	if parts, c.Notes, err = p.divide(ctx, needs, own, wanted); err != nil {
		return nil, err
	}
	for _, part := range parts {
		added, err := p.AddPackages(ctx, caller, needs, part)
		if err != nil {
			return nil, blamePart(err, part, len(parts))
		}
		needs.Packages, c.additions, c.Layers = added.Set, append(c.additions, added), append(c.Layers, added.Key)
		c.Changed, c.Cached = c.Changed || added.Changed, c.Cached && added.Cached
		maps.Copy(c.Versions, added.Versions())
		if part.Project != nil {
			c.Notes = append(c.Notes, added.Notes...)
		}
	}
	if wanted.Language != nil && !p.Runs(needs, wanted.Language) {
		moved, err := p.move(ctx, caller, needs, wanted.Language, wanted.Workspace)
		if err != nil {
			return nil, err
		}
		needs.Packages, c.additions, c.Changed = moved.Set, append(c.additions, moved), true
	}
	c.Set = needs.Packages
	for _, r := range own.Ecosystems() {
		asked := wanted.Project != nil && slices.ContainsFunc(parts, func(part Wanted) bool { return r.Installer.AnswersTo(part.Manager) })
		if now := c.Set.Of(own, r); now.Project != nil && now.Layer != "" && (asked || now.Layer != before.Of(own, r).Layer) {
			c.SetUp = append(c.SetUp, r)
		}
	}
	return c, nil
}

// divide returns what is wanted of each manager. A project without one goes to every ecosystem of its folder, and the packages beside it to the first.
func (p *Provider) divide(ctx context.Context, needs sandbox.Needs, own *runtimes.Runtime, wanted Wanted) (parts []Wanted, notes []string, _ error) {
	if wanted.Project == nil && len(wanted.Specs) == 0 {
		return nil, nil, nil
	}
	if wanted.Project == nil || strings.TrimSpace(wanted.Manager) != "" {
		return []Wanted{wanted}, nil, nil
	}
	chosen, tools, err := project.Choose(ctx, wanted.Workspace, own, wanted.Project)
	for _, r := range tools {
		notes = append(notes, fmt.Sprintf(`package.json seems to hold only tools, and was left out. To install it too, repeat this call with "manager": %q.`,
			r.Installer.Manager()))
	}
	for i, r := range chosen {
		part := Wanted{Manager: r.Installer.Manager(), Project: wanted.Project, Workspace: wanted.Workspace}
		if !r.Installer.Project.Selects {
			part.Project = &runtimes.Project{Folder: wanted.Project.Folder}
		}
		if i == 0 {
			part.Specs = wanted.Specs
		} else if !p.Runs(needs, r) && !p.CanMove(needs) {
			notes = append(notes, fmt.Sprintf("The folder's manifest for %s was left out, since the operator's image cannot run %s.", part.Manager, r.Language))
			continue
		}
		parts = append(parts, part)
	}
	return parts, notes, err
}

// blamePart tells a caller who has named no manager which one failed, and how to do without it.
func blamePart(err error, part Wanted, parts int) error {
	known, ok := errors.AsType[*fault.Error](err)
	if !ok || parts == 1 || known.Code == fault.Busy {
		return err
	}
	return fault.Wrap(known.Cause, known.Code, "the folder has manifests of several ecosystems. That for %s failed, so none was installed; "+
		"with manager, each can be installed alone. The cause: %s", part.Manager, known.Message)
}
