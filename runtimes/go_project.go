package runtimes

import (
	"fmt"
	"go/version"
	"path"
	"regexp"
	"strings"

	"golang.org/x/mod/modfile"

	"ctrbox/internal/api/fault"
)

var goProject = &ProjectInstaller{
	Markers: []string{"go.mod", "go.work"}, Manifests: goManifests, Script: "gomod/project.sh",
	FailedFetch: regexp.MustCompile(`\.(?:mod|zip|info)": dial tcp: lookup|module lookup disabled by GOPROXY=off`),
	// The go command's own settings are in the layer. This one tells go.sh which module a snippet belongs to.
	Env: func(folder string, _ bool) []string { return []string{"CTRBOX_GO_PROJECT=" + folder} },
}

// goSummaryFile tells the builder about the project. Its lines are "require PATH VERSION direct" or "… indirect", and these words:
//
//	all       "go mod download" wants the whole build list, and not only what is required
//	unlocked  there is no go.sum
//	vendored  the project builds from its vendor folder
const goSummaryFile = ".ctrbox-summary"

// goReader collects a Go project's manifests.
type goReader struct {
	Manifests
	folder  ProjectFolder
	summary []string
}

func goManifests(folder ProjectFolder, _ Project) (Manifests, error) {
	r := &goReader{folder: folder}
	var err error
	switch {
	case r.take(folder, "go.work"):
		err = r.addWorkspace()
	case r.take(folder, "go.mod"):
		err = r.addModule(".")
	default:
		return Manifests{}, nil
	}
	_, hasWorkspace := r.Files["go.work"]
	if _, hasSums := r.Files["go.sum"]; !hasSums && !hasWorkspace {
		r.summary = append(r.summary, "unlocked")
	} else {
		r.Locked = true
	}
	if _, found := folder.Read("vendor/modules.txt"); found {
		r.summary = append(r.summary, "vendored")
	}
	r.put(goSummaryFile, []byte(strings.Join(sortedSet(r.summary), "\n")+"\n"))
	return r.Manifests, err
}

// anyVersion leaves a version such as "latest" for the go command to judge.
func anyVersion(_, version string) (string, error) { return version, nil }

func (r *goReader) addWorkspace() error {
	file, err := modfile.ParseWork("go.work", r.Files["go.work"], anyVersion)
	if err != nil {
		return invalidManifest("go.work", err)
	}
	r.take(r.folder, "go.work.sum")
	r.summary = append(r.summary, "all")
	for _, use := range file.Use {
		dir, err := pathInProject("go.work", ".", use.Path)
		if err != nil {
			return err
		}
		if !r.take(r.folder, path.Join(dir, "go.mod")) {
			return fault.New(fault.InvalidArgument, "go.work uses %.200q, which has no go.mod; add that folder, as by checking out a submodule", use.Path)
		}
		if err := r.addModule(dir); err != nil {
			return err
		}
	}
	return r.addReplacements("go.work", file.Replace)
}

// addModule reads a go.mod that has been taken.
func (r *goReader) addModule(dir string) error {
	name := path.Join(dir, "go.mod")
	file, err := modfile.Parse(name, r.Files[name], anyVersion)
	if err != nil {
		return invalidManifest(name, err)
	}
	r.take(r.folder, path.Join(dir, "go.sum"))
	if file.Go == nil || version.Compare("go"+file.Go.Version, "go1.17") < 0 {
		r.summary = append(r.summary, "all")
	}
	for _, required := range file.Require {
		kind := "direct"
		if required.Indirect {
			kind = "indirect"
		}
		r.summary = append(r.summary, fmt.Sprintf("require %s %s %s", required.Mod.Path, required.Mod.Version, kind))
	}
	return r.addReplacements(name, file.Replace)
}

// addReplacements takes the go.mod of each folder that replaces a module. One that is missing matters only if the module is used.
func (r *goReader) addReplacements(manifest string, replacements []*modfile.Replace) error {
	for _, replacement := range replacements {
		if replacement.New.Version != "" {
			continue
		}
		dir, err := pathInProject(manifest, path.Dir(manifest), replacement.New.Path)
		if err != nil {
			return err
		}
		r.take(r.folder, path.Join(dir, "go.mod"))
	}
	return nil
}
