package snapshots

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"ctrbox/images"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/state"
	"ctrbox/runtimes"
)

// format is part of every key and record. Raise it when the same set comes to give a different layer.
const format = 1

// Request asks for one consistent layer with a set of packages.
type Request struct {
	Runtime *runtimes.Runtime
	// Installer is the runtime's own, or runtimes.SystemInstaller.
	Installer *runtimes.Installer
	Image     images.Image
	// Base, if set, is the snapshot of a system layer on Image, which the caller holds. A language's
	// packages are built on it, so that they find its headers and libraries.
	Base string
	// Packages is the whole set, as its ecosystem spells it.
	Packages []string
	// Held are versions to prefer: those that the session has.
	Held []Package
	// Earlier, if set, is the key of the layer that has those. If they all stay, only the other packages are fetched and built.
	Earlier string
	// Manifests, if set, are a project's, whose dependencies are installed beside Packages. Installer must have a Project.
	Manifests *runtimes.Manifests
}

// Merge adds packages to a set, and returns the set normalised and sorted. A spec replaces that of
// the same name in the set, unless it is the bare name.
func Merge(installer *runtimes.Installer, set, added []string) ([]string, error) {
	merged, err := parse(installer, set)
	if err != nil {
		return nil, err
	}
	newer, err := parse(installer, added)
	if err != nil {
		return nil, err
	}
	for name, requirement := range newer {
		if _, known := merged[name]; !known || !isBare(requirement) {
			merged[name] = requirement
		}
	}
	return specsOf(merged), nil
}

// isBare reports a spec that is only a name. It compares lengths, because Name is normalised and Spec is not.
func isBare(r runtimes.Requirement) bool { return len(r.Spec) == len(r.Name) }

func parse(installer *runtimes.Installer, specs []string) (map[string]runtimes.Requirement, error) {
	byName := map[string]runtimes.Requirement{}
	for _, spec := range specs {
		requirement, err := installer.Parse(spec)
		if err != nil {
			return nil, err
		}
		switch earlier, repeated := byName[requirement.Name]; {
		case !repeated || isBare(earlier):
			byName[requirement.Name] = requirement
		case earlier.Spec != requirement.Spec && !isBare(requirement):
			return nil, fault.New(fault.InvalidArgument, "%s is asked for as both %s and %s; give it once", requirement.Name, earlier.Spec, requirement.Spec)
		}
	}
	return byName, nil
}

func specsOf(requirements map[string]runtimes.Requirement) []string {
	var specs []string
	for _, name := range slices.Sorted(maps.Keys(requirements)) {
		specs = append(specs, requirements[name].Spec)
	}
	return specs
}

// plan is a request that has been checked and normalised.
type plan struct {
	Request
	// held holds the lines of the file "held", which tells the installer the versions to prefer.
	held   []string
	pinned bool
	// inputs is a hash of all that the installer starts from. pointer is a hash of that and the packages.
	inputs, pointer string
}

func (s *Store) plan(request Request) (plan, error) {
	requirements, err := parse(request.Installer, request.Packages)
	if err != nil {
		return plan{}, err
	}
	if request.Manifests != nil && request.Installer.Project == nil {
		return plan{}, fault.New(fault.InvalidArgument, "%s cannot install a project; name its packages", request.Installer.Name)
	}
	if len(requirements) == 0 && request.Manifests == nil {
		return plan{}, fault.New(fault.InvalidArgument, "no packages were named; give at least one")
	}
	p := plan{Request: request, pinned: request.Manifests == nil || request.Manifests.Locked}
	p.Packages = specsOf(requirements)
	for _, name := range slices.Sorted(maps.Keys(requirements)) {
		if err := s.checkName(request.Installer, name, "the package"); err != nil {
			return plan{}, err
		}
		p.pinned = p.pinned && requirements[name].Pinned
	}
	// Of one package's versions, the first is preferred.
	for _, held := range slices.SortedStableFunc(slices.Values(request.Held), func(a, b Package) int { return strings.Compare(a.Name, b.Name) }) {
		p.held = append(p.held, held.Name+" "+held.Version)
	}
	p.inputs = hash(fmt.Sprint(format), p.Runtime.Name, p.Installer.Name, scriptDigest(p.Installer.Script), p.Image.Digest.String(), p.Base)
	if p.Manifests != nil {
		p.inputs = hash(p.inputs, scriptDigest(p.script()), manifestsDigest(p.Manifests))
	}
	p.pointer = hash(p.inputs, hash(p.Packages...), hash(p.held...))
	return p, nil
}

func (p plan) script() string {
	if p.Manifests != nil {
		return p.Installer.Project.Script
	}
	return p.Installer.Script
}

// subject names what is installed, for messages.
func (p plan) subject() string {
	if p.Manifests != nil {
		return strings.TrimSuffix("the project's dependencies and "+summary(p.Packages), " and ")
	}
	return summary(p.Packages)
}

// key names the layer of a resolution. If package code ran while resolving, it may have forged the result.
// Such a key also covers the request, so that no other request gets the layer.
func (p plan) key(r resolution) string {
	if r.ranCode {
		return hash(p.inputs, hash(r.lines...), p.pointer)
	}
	return hash(p.inputs, hash(r.lines...))
}

func hash(parts ...string) string { return state.Digest(sha256.Size, parts...) }

var scriptDigests sync.Map

// scriptDigest covers an installer's script or, if it has a folder of its own, all in that.
func scriptDigest(script string) string {
	if known, ok := scriptDigests.Load(script); ok {
		return known.(string)
	}
	top := path.Dir(script)
	if top == "." {
		top = script
	}
	var files []string
	_ = fs.WalkDir(runtimes.Drivers(), top, func(name string, _ fs.DirEntry, _ error) error {
		text, _ := fs.ReadFile(runtimes.Drivers(), name)
		files = append(files, string(text))
		return nil
	})
	digest := hash(files...)
	scriptDigests.Store(script, digest)
	return digest
}
