package project

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/files"
	"ctrbox/runtimes"
)

// Choose returns the ecosystems to install from a folder in a session of own, the session's own first.
// It passes over a package.json that only holds tools for another ecosystem's project, and returns that one as tools.
// Where it sees no marker, it returns the first ecosystem, whose installer may know of more files.
func Choose(ctx context.Context, box files.Workspace, own *runtimes.Runtime, project *runtimes.Project) (chosen, tools []*runtimes.Runtime, _ error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	opened := openFolder(ctx, box, project.Folder)
	chosen, tools = choose(opened, own, project)
	return chosen, tools, opened.err
}

func choose(folder runtimes.ProjectFolder, own *runtimes.Runtime, project *runtimes.Project) (chosen, tools []*runtimes.Runtime) {
	names, _ := folder.List(".")
	selects := len(project.Files)+len(project.Extras) > 0
	for _, r := range own.Ecosystems() {
		switch installer := r.Installer.Project; {
		case installer == nil:
		case project.OnlyFiles && !installer.Selects: // "-r FILE" asks for no more than that file.
		case selects && installer.Selects, slices.ContainsFunc(installer.Markers, func(marker string) bool { return slices.Contains(names, marker) }):
			chosen = append(chosen, r)
		}
	}
	if chosen == nil {
		return own.Ecosystems()[:1], nil
	}
	if npm := own.ForManager("npm"); npm != own && len(chosen) > 1 && slices.Contains(chosen, npm) && hasOnlyTools(folder) {
		return slices.DeleteFunc(chosen, func(r *runtimes.Runtime) bool { return r == npm }), []*runtimes.Runtime{npm}
	}
	return chosen, nil
}

// hasOnlyTools reports a package.json that describes no program: it has no dependencies but for development, and nothing to build or start.
func hasOnlyTools(folder runtimes.ProjectFolder) bool {
	var manifest struct {
		Dependencies map[string]any
		Workspaces   any
		Scripts      struct{ Build, Dev, Start string }
	}
	content, found := folder.Read("package.json")
	if !found || json.Unmarshal(content, &manifest) != nil {
		return false
	}
	return len(manifest.Dependencies) == 0 && manifest.Workspaces == nil && manifest.Scripts.Build+manifest.Scripts.Dev+manifest.Scripts.Start == ""
}

// noManifest says which files were looked for, and which folders have one for any ecosystem.
func noManifest(ctx context.Context, box files.Workspace, installer *runtimes.Installer, project *runtimes.Project) error {
	var remedies []string
	for _, r := range runtimes.Find("bash").Ecosystems() {
		if other := Find(ctx, box, r.Installer, ""); other != "" {
			remedies = append(remedies, fmt.Sprintf("the folder %q has one for %s", other, r.Installer.Manager()))
		}
	}
	remedy := "give the folder that holds a project's manifest"
	if remedies != nil {
		remedy = strings.Join(remedies, ", and ") + ", so give that as project"
	}
	return fault.New(fault.NotFound,
		"there is no manifest for %s in %q (%s); %s", installer.Name, project.Path(), strings.Join(installer.Project.Markers, ", "), remedy)
}
