package project

import (
	"context"
	"slices"
	"strings"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/files"
	"ctrbox/runtimes"
)

// maxSearched bounds the folders in which Find looks.
const maxSearched = 30

// Read returns a project's manifests. It also returns the project with what the earlier one, which may be nil, had selected in the same folder.
func Read(
	ctx context.Context, box files.Workspace, installer *runtimes.Installer, project, earlier *runtimes.Project,
) (*runtimes.Project, *runtimes.Manifests, error) {
	switch {
	case installer.Project == nil:
		return nil, nil, fault.New(fault.InvalidArgument,
			"%s cannot install a project; name the packages in packages, or leave manager out", installer.Name)
	case len(project.Files)+len(project.Extras) > 0 && !installer.Project.Selects:
		return nil, nil, fault.New(fault.InvalidArgument, "%s takes neither -r nor extras; give the folder as project", installer.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	opened := openFolder(ctx, box, project.Folder)
	if earlier != nil && earlier.Folder == project.Folder {
		kept := *earlier
		kept.Files = slices.DeleteFunc(slices.Clone(kept.Files), func(name string) bool { _, found := opened.Read(name); return !found })
		project = project.With(kept)
	}
	manifests, err := installer.Project.Manifests(opened, *project)
	switch {
	case opened.err != nil:
		return nil, nil, opened.err
	case err != nil:
		return nil, nil, err
	case len(manifests.Files) > 0:
		return project, &manifests, nil
	}
	return nil, nil, noManifest(ctx, box, installer, project)
}

// Find looks in the workspace, and one level below, for a project whose manifests mention a package. It returns the folder, or "".
// With an empty name, any project will do.
func Find(ctx context.Context, box files.Workspace, installer *runtimes.Installer, name string) string {
	if installer.Project == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout/10)
	defer cancel()
	_, below := openFolder(ctx, box, ".").List(".")
	below = slices.DeleteFunc(below, func(name string) bool { return name[0] == '.' })
	for _, candidate := range append([]string{"."}, below[:min(len(below), maxSearched)]...) {
		opened := openFolder(ctx, box, candidate)
		for _, marker := range installer.Project.Markers {
			if content, found := opened.Read(marker); found && mentions(string(content), name) {
				return candidate
			}
		}
	}
	return ""
}

// mentions looks for a name as a whole word, and takes "-" and "_" for the same.
func mentions(text, name string) bool {
	const separators = " \t\r\n\"'`,;:=<>!~^[](){}"
	fold := func(text string) string { return strings.ReplaceAll(strings.ToLower(text), "_", "-") }
	name = fold(name)
	for word := range strings.FieldsFuncSeq(fold(text), func(c rune) bool { return strings.ContainsRune(separators, c) }) {
		if word == name || strings.HasSuffix(word, "/"+name) {
			return true
		}
	}
	return name == ""
}
