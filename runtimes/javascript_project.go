package runtimes

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"ctrbox/internal/api/fault"
)

// nodeProject serves JavaScript and TypeScript alike, since the project chooses its package manager.
var nodeProject = &ProjectInstaller{
	Markers: []string{"package.json"}, Manifests: nodeManifests, Script: "npm/project.sh",
	FailedFetch: regexp.MustCompile(`npm (?:error|ERR!) code (?:EAI_AGAIN|ENOTFOUND)|can only install with an existing package-lock|` +
		`\b(?:pnpm|yarn): (?:command )?not found|downloading (?:package manifest|tarball)`),
}

// nodeSelection tells the builder what to install. It is the file selectionFile, and Selection in drivers/npm/types.d.ts.
type nodeSelection struct {
	// Manager is "npm", "pnpm", "yarn" or "bun". Version is the release or range of it that the project asks for.
	Manager string `json:"manager"`
	Version string `json:"version"`
	Lock    string `json:"lock"`
	// Members are the root and its workspace's folders. Linked are the other folders that they depend on.
	Members []string `json:"members"`
	Linked  []string `json:"linked,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

// nodeLocks are in order of preference. Where a project has several, npm's is most often the stray one.
var nodeLocks = []struct{ file, manager string }{
	{"pnpm-lock.yaml", "pnpm"}, {"yarn.lock", "yarn"}, {"bun.lock", "bun"}, {"bun.lockb", "bun"},
	{"npm-shrinkwrap.json", "npm"}, {"package-lock.json", "npm"},
}

var (
	// dependencyFields hold specs, which may name paths.
	dependencyFields = []string{"dependencies", "devDependencies", "optionalDependencies", "overrides", "resolutions", "catalog", "catalogs"}
	// treeFields are the other fields of package.json that decide what is installed. The builder gets no more, so it has no script to run.
	treeFields = []string{
		"name", "version", "private", "bin", "workspaces", "peerDependencies", "peerDependenciesMeta", "dependenciesMeta", "bundleDependencies",
		"bundledDependencies", "installConfig", "patchedDependencies", "trustedDependencies", "allowScripts",
	}
)

// nodeReader collects the manifests of a JavaScript project.
type nodeReader struct {
	Manifests
	folder    ProjectFolder
	selection nodeSelection
	// patterns name the workspace's members.
	patterns []string
}

type jsonObject = map[string]json.RawMessage

func nodeManifests(folder ProjectFolder, _ Project) (Manifests, error) {
	r := &nodeReader{folder: folder, selection: nodeSelection{Members: []string{"."}}}
	root, err := r.addPackage(".")
	if root == nil || err != nil {
		return Manifests{}, err
	}
	r.chooseManager(root)
	if r.selection.Manager != "pnpm" {
		var nested struct{ Packages []string }
		_, _ = json.Unmarshal(root["workspaces"], &nested), json.Unmarshal(root["workspaces"], &r.patterns) // It has one of the two forms.
		r.patterns = append(r.patterns, nested.Packages...)
	}
	if err := r.addSettings(); err != nil {
		return Manifests{}, err
	}
	if err := r.addMembers(); err != nil {
		return Manifests{}, err
	}
	selection, err := json.Marshal(r.selection)
	r.put(selectionFile, selection)
	return r.Manifests, err
}

var managerPin = regexp.MustCompile(`^(npm|pnpm|yarn|bun)@([^+]*)`)

// chooseManager goes by the lock file, and among several or none by what package.json declares.
func (r *nodeReader) chooseManager(root jsonObject) {
	var pin string
	var engines struct {
		PackageManager struct{ Name, Version string }
	}
	_, _ = json.Unmarshal(root["packageManager"], &pin), json.Unmarshal(root["devEngines"], &engines) // Both are optional.
	var declared, version string
	if match := managerPin.FindStringSubmatch(cmp.Or(pin, engines.PackageManager.Name+"@"+engines.PackageManager.Version)); match != nil {
		declared, version = match[1], match[2]
	}
	files, _ := r.folder.List(".")
	s := &r.selection
	var found []string
	for _, lock := range nodeLocks {
		if !slices.Contains(files, lock.file) {
			continue
		}
		if found = append(found, lock.file); s.Lock == "" || lock.manager == declared && s.Manager != declared {
			s.Lock, s.Manager = lock.file, lock.manager
		}
	}
	if len(found) > 1 {
		s.Notes = append(s.Notes, "Of "+strings.Join(found, " and ")+", only "+s.Lock+" was used. packageManager in package.json chooses among them.")
	}
	s.Manager = cmp.Or(s.Manager, declared)
	for _, sign := range [][2]string{{"pnpm-workspace.yaml", "pnpm"}, {".yarnrc.yml", "yarn"}, {"bunfig.toml", "bun"}, {"package.json", "npm"}} {
		if s.Manager == "" && slices.Contains(files, sign[0]) {
			s.Manager = sign[1]
		}
	}
	if s.Manager == declared && npmRange.MatchString(version) {
		s.Version = version
	}
	r.Locked = s.Lock != "" && r.take(r.folder, s.Lock)
}

// addPackage takes the part of a folder's package.json that decides what is installed, and all that this names. It returns the whole, or nil.
func (r *nodeReader) addPackage(dir string) (jsonObject, error) {
	name := path.Join(dir, "package.json")
	if _, known := r.Files[name]; known {
		return jsonObject{}, nil
	}
	content, found := r.folder.Read(name)
	if !found {
		return nil, nil
	}
	var whole, pnpm jsonObject
	if err := json.Unmarshal(bytes.TrimPrefix(content, []byte("\ufeff")), &whole); err != nil || whole == nil {
		return nil, fault.New(fault.InvalidArgument, "%s is not a JSON object (%.200v); correct it", name, err)
	}
	kept := maps.Clone(whole)
	maps.DeleteFunc(kept, func(key string, _ json.RawMessage) bool {
		return !slices.Contains(dependencyFields, key) && !slices.Contains(treeFields, key)
	})
	// What has been decoded always encodes.
	if json.Unmarshal(whole["pnpm"], &pnpm) == nil {
		maps.DeleteFunc(pnpm, func(key string, _ json.RawMessage) bool { return !shapesTree(key) })
		kept["pnpm"], _ = json.Marshal(pnpm)
	}
	// pnpm's lock file records this folder.
	var published struct {
		Directory string `json:"directory"`
		Link      *bool  `json:"linkDirectory,omitempty"`
	}
	if json.Unmarshal(whole["publishConfig"], &published) == nil && published.Directory != "" {
		kept["publishConfig"], _ = json.Marshal(published)
	}
	content, _ = json.Marshal(kept)
	r.put(name, content)
	var fields map[string]any
	_ = json.Unmarshal(content, &fields)
	own, _ := fields["pnpm"].(map[string]any)
	if err := r.addNamed(name, own); err != nil {
		return nil, err
	}
	return whole, r.addNamed(name, fields)
}

func (r *nodeReader) addMembers() error {
	var patterns, excluded []string
	for _, pattern := range r.patterns {
		if rest, negated := strings.CutPrefix(pattern, "!"); negated {
			excluded = append(excluded, alternatives(rest)...)
		} else {
			patterns = append(patterns, alternatives(pattern)...)
		}
	}
	manifest := "package.json"
	if r.selection.Manager == "pnpm" {
		manifest = pnpmSettings
	}
	members, err := memberFolders(r.folder, manifest, patterns, excluded)
	for _, dir := range members {
		if dir == "." || slices.Contains(strings.Split(dir, "/"), "node_modules") {
			continue
		}
		if found, err := r.addPackage(dir); err != nil {
			return err
		} else if found != nil {
			r.selection.Members = append(r.selection.Members, dir)
		}
	}
	r.selection.Linked = slices.DeleteFunc(sortedSet(r.selection.Linked), func(dir string) bool { return slices.Contains(r.selection.Members, dir) })
	return err
}

// alternatives expands the first {a,b} of a pattern.
func alternatives(pattern string) (all []string) {
	before, rest, _ := strings.Cut(pattern, "{")
	choices, after, found := strings.Cut(rest, "}")
	if !found {
		return []string{pattern}
	}
	for choice := range strings.SplitSeq(choices, ",") {
		all = append(all, before+choice+after)
	}
	return all
}

var (
	pathSpec  = regexp.MustCompile(`^(?:(file|link|portal|git\+file):(.*)|(?:workspace:)?((?:\.\.?|~)?/.*|\.\.?))$`)
	patchFile = regexp.MustCompile(`\.(?:patch|diff)$`)
)

// addNamed takes the folders, archives and patches that the fields of a manifest name.
func (r *nodeReader) addNamed(manifest string, fields map[string]any) error {
	for _, patch := range textsIn(fields["patchedDependencies"]) {
		if err := r.addFile(manifest, path.Dir(manifest), patch, patchFile); err != nil {
			return err
		}
	}
	for _, field := range dependencyFields {
		for _, spec := range textsIn(fields[field]) {
			if err := r.addSpec(manifest, spec); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *nodeReader) addSpec(manifest, spec string) error {
	from := path.Dir(manifest)
	if strings.HasPrefix(spec, "patch:") {
		return r.addYarnPatches(manifest, spec)
	}
	match := pathSpec.FindStringSubmatch(spec)
	if match == nil {
		return nil
	}
	target := match[2] + match[3]
	if npmArchive.MatchString(target) {
		return r.addFile(manifest, from, target, npmArchive)
	}
	dir, err := pathInProject(manifest, from, target)
	if err != nil {
		return err
	}
	found, err := r.addPackage(dir)
	if found != nil {
		r.selection.Linked = append(r.selection.Linked, dir)
	} else if err == nil && match[1] != "link" {
		err = fault.New(fault.InvalidArgument,
			"%s depends on %.200q, which has no package.json; add that folder, as by checking out a submodule or building it", manifest, target)
	}
	return err
}

// addYarnPatches reads "patch:SOURCE#FILE&FILE::OPTIONS", in which "~/" is the project's root.
func (r *nodeReader) addYarnPatches(manifest, spec string) error {
	_, files, _ := strings.Cut(spec, "#")
	files, _, _ = strings.Cut(files, "::")
	files, _ = url.PathUnescape(files)
	for file := range strings.SplitSeq(files, "&") {
		from, file := path.Dir(manifest), strings.TrimPrefix(file, "optional!")
		if rest, fromRoot := strings.CutPrefix(file, "~/"); fromRoot {
			from, file = ".", rest
		}
		if !strings.Contains(file, "builtin<") {
			if err := r.addFile(manifest, from, file, patchFile); err != nil {
				return err
			}
		}
	}
	return nil
}

// addFile insists on a file's ending. Otherwise a manifest could name a file that a package manager takes for settings or code.
func (r *nodeReader) addFile(manifest, from, target string, ending *regexp.Regexp) error {
	name, err := pathInProject(manifest, from, target)
	switch {
	case err != nil:
		return err
	case !ending.MatchString(name):
		return fault.New(fault.InvalidArgument, "%s names the patch %.200q; rename it to end in .patch", manifest, target)
	case r.Files[name] == nil && !r.take(r.folder, name):
		return fault.New(fault.NotFound, "%s names the file %.200q, which the project lacks; add it", manifest, target)
	}
	return nil
}

// textsIn returns the strings among an object's values, at any depth.
func textsIn(value any) (texts []string) {
	if text, ok := value.(string); ok {
		return []string{text}
	}
	object, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(object)) {
		texts = append(texts, textsIn(object[key])...)
	}
	return texts
}
