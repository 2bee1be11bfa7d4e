package runtimes

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
)

// ProjectInstaller is how an Installer installs a project. docs/languages.md describes the protocol.
type ProjectInstaller struct {
	// Markers are file names, any one of which makes a folder a project.
	Markers []string
	// Manifests chooses the files that the builder gets. It runs in the server, so it must be safe on hostile files.
	Manifests func(folder ProjectFolder, project Project) (Manifests, error)
	// Script, in the drivers folder, runs the builder's phases, and then the phase "setup" in the session.
	Script string
	// Env, which may be nil, returns NAME=value pairs for the setup phase and for each later call of the session.
	// It is given the project's absolute path, and whether the session reaches neither a host nor the registries.
	Env func(folder string, offline bool) []string
	// FailedFetch matches what the ecosystem's tools print when they cannot get a project's dependencies.
	FailedFetch *regexp.Regexp
	// Selects says that Manifests heeds a Project's Files and Extras. Other installers refuse them.
	Selects bool
}

// Project is a folder whose manifests a caller asks to install. Its JSON is part of a session's record.
type Project struct {
	// Folder is clean, and relative to the workspace.
	Folder string `json:"folder"`
	// Files are further lists of requirements, relative to Folder. OnlyFiles says that they replace the usual lists.
	Files     []string `json:"files,omitempty"`
	OnlyFiles bool     `json:"onlyFiles,omitempty"`
	// Extras are optional sets of dependencies.
	Extras []string `json:"extras,omitempty"`
}

// Path is the project's absolute path in a sandbox.
func (p *Project) Path() string { return path.Join(layout.Workspace, p.Folder) }

var (
	requirementsSpec = regexp.MustCompile(`^(?:-r|--requirement)[ =]+(\S.*)$`)
	editableSpec     = regexp.MustCompile(`^(?:(?:-e|--editable)[ =]+["']?([^\s\[:"'][^\[:"']*)|(\./?))(?:\[([\w., -]*)\])?["']?$`)
)

// SplitProject takes "-r FILE", "-e FOLDER" and ".[EXTRAS]" out of specs. It returns the project that these
// and folder name together, which is nil where there is none, and the other specs.
func SplitProject(folder string, specs []string) (_ *Project, others []string, err error) {
	var project Project
	var files []string
	for i := 0; i < len(specs); i++ {
		spec := strings.TrimSpace(specs[i])
		if (spec == "-r" || spec == "-e") && i+1 < len(specs) {
			i++
			spec += " " + strings.TrimSpace(specs[i])
		}
		if match := requirementsSpec.FindStringSubmatch(spec); match != nil && !strings.Contains(spec, "://") {
			files = append(files, match[1])
		} else if match := editableSpec.FindStringSubmatch(spec); match == nil {
			others = append(others, spec)
		} else if named := path.Clean(match[1] + match[2]); named != "." && folder != "" && !samePlace(named, folder) {
			return nil, nil, fault.New(fault.InvalidArgument, "both %.80q and %.80q name a project; give one, such as the folder that holds both", folder, named)
		} else {
			folder = cmp.Or(folder, named)
			project.Extras = append(project.Extras, strings.Fields(strings.ReplaceAll(match[3], ",", " "))...)
		}
	}
	if folder == "" && files == nil {
		return nil, others, nil
	}
	if folder == "" {
		if folder = path.Dir(files[0]); path.Base(folder) == "requirements" {
			folder = path.Dir(folder)
		}
	}
	if project.Folder, err = inWorkspace(folder); err != nil {
		return nil, nil, err
	}
	for _, file := range files {
		if file, err = inWorkspace(file); err != nil {
			return nil, nil, err
		}
		// A file may be named from the workspace, or from the project.
		project.Files = append(project.Files, strings.TrimPrefix(file, project.Folder+"/"))
	}
	project.Files, project.Extras, project.OnlyFiles = sortedSet(project.Files), sortedSet(project.Extras), files != nil
	return &project, others, nil
}

// With returns the project with what an earlier install of the same folder had selected.
func (p Project) With(earlier Project) *Project {
	if earlier.Folder == p.Folder {
		p.Files, p.Extras = sortedSet(slices.Concat(p.Files, earlier.Files)), sortedSet(slices.Concat(p.Extras, earlier.Extras))
		p.OnlyFiles = p.OnlyFiles && earlier.OnlyFiles
	}
	return &p
}

func samePlace(a, b string) bool {
	a, _ = inWorkspace(a)
	b, _ = inWorkspace(b)
	return a == b
}

// inWorkspace returns a caller's path relative to the workspace. It goes by the name alone: the agent checks where links lead.
func inWorkspace(name string) (string, error) {
	full := path.Clean(name)
	if !path.IsAbs(full) {
		full = path.Join(layout.Workspace, full)
	}
	rest, inside := strings.CutPrefix(full+"/", layout.Workspace+"/")
	if !inside || len(name) > 1024 || strings.ContainsRune(name, 0) {
		return "", fault.New(fault.InvalidArgument,
			`%.80q is not a path in the workspace; copy or mount the project there, and name it as in "." or "my-repo"`, name)
	}
	return path.Clean(rest), nil
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
