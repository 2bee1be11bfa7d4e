package runtimes

import (
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
)

var pythonProject = &ProjectInstaller{
	Markers:   []string{"pyproject.toml", "requirements.txt", "setup.py", "requirements-dev.txt"},
	Manifests: pythonManifests, Script: "uv/project.sh", Env: pythonProjectEnv, Selects: true,
	FailedFetch: regexp.MustCompile(`No matching distribution found|Failed to (?:fetch: |download )|No virtual environment found|\bpoetry: command not found`),
}

// pythonProjectEnv makes pip install into the user's site folder, and keeps uv from the project's own .venv.
// Both find the build back ends in the layer.
func pythonProjectEnv(_ string, offline bool) []string {
	env := []string{
		"PYTHONUSERBASE=" + layout.Home + "/.local", "PIP_BREAK_SYSTEM_PACKAGES=1", "PIP_DISABLE_PIP_VERSION_CHECK=1",
		"PIP_FIND_LINKS=" + layout.Packages + "/wheels", "UV_FIND_LINKS=" + layout.Packages + "/wheels",
		"UV_PROJECT_ENVIRONMENT=" + layout.Home + "/.local/share/ctrbox/venv", "UV_NO_SYNC=1", "POETRY_VIRTUALENVS_CREATE=false",
	}
	if offline {
		// The project's settings may insist on a uv or a Python that cannot be fetched.
		env = append(env, "PIP_NO_INDEX=1", "UV_OFFLINE=1", "UV_NO_CONFIG=1")
	}
	return env
}

// pythonSelection tells the builder what to install. It is the file selectionFile, which drivers/uv/declared.py reads.
type pythonSelection struct {
	// Packages are the project's own, by their folders.
	Packages map[string]*localPackage `json:"packages"`
	// Requirements and Constraints are the lines of the requirements files, less comments, includes, paths and options.
	Requirements []string `json:"requirements,omitempty"`
	Constraints  []string `json:"constraints,omitempty"`
	// NamesIndex says that one of those files names an index. Unread are the lists that were passed over.
	NamesIndex bool     `json:"namesIndex,omitempty"`
	Unread     []string `json:"unread,omitempty"`
}

const selectionFile = ".ctrbox.json"

type localPackage struct {
	Extras []string `json:"extras,omitempty"`
	// Member marks the root and the members of its workspace, whose development dependencies are installed too.
	Member bool `json:"member,omitempty"`
}

// pythonReader collects a Python project's manifests.
type pythonReader struct {
	Manifests
	folder    ProjectFolder
	selection pythonSelection
	// lists holds the requirements files that have been read, each with the option that included it.
	lists map[string]bool
}

func pythonManifests(folder ProjectFolder, project Project) (Manifests, error) {
	r := &pythonReader{folder: folder, selection: pythonSelection{Packages: map[string]*localPackage{}}, lists: map[string]bool{}}
	isPackage, err := r.addPackage(".", localPackage{Extras: project.Extras, Member: true})
	if err != nil {
		return Manifests{}, err
	}
	hasLock := isPackage && (r.take(folder, "uv.lock") || r.take(folder, "poetry.lock"))
	lists := project.Files
	if !hasLock && !project.OnlyFiles {
		var usual []string
		usual, r.selection.Unread = usualRequirementsFiles(folder)
		lists = slices.Concat(lists, usual)
	}
	if !isPackage && len(lists) == 0 {
		return Manifests{}, nil
	}
	for _, name := range lists {
		if err := r.addList("-r", name); err != nil {
			return Manifests{}, err
		}
	}
	r.selection.Unread = slices.DeleteFunc(r.selection.Unread, func(name string) bool { return r.lists["-r"+name] })
	selection, err := json.Marshal(r.selection)
	r.put(selectionFile, selection)
	r.Locked = hasLock && len(lists) == 0
	return r.Manifests, err
}

var (
	requirementsName = regexp.MustCompile(`^(?:requirements.*|(?:dev|tests?)[-_]requirements)\.txt$`)
	developmentName  = regexp.MustCompile(`^(?:base|common|main|requirements|dev|development|tests?|testing)\.txt$`)
)

// usualRequirementsFiles leaves out the lists for building documentation, which are large and often conflict with the others.
func usualRequirementsFiles(folder ProjectFolder) (usual, others []string) {
	add := func(name string, isUsual bool) {
		if isUsual {
			usual = append(usual, name)
		} else {
			others = append(others, name)
		}
	}
	files, folders := folder.List(".")
	for _, name := range files {
		if requirementsName.MatchString(name) {
			add(name, !strings.Contains(strings.ReplaceAll(name, "docker", ""), "doc"))
		}
	}
	if slices.Contains(folders, "requirements") {
		files, _ = folder.List("requirements")
		for _, name := range files {
			if strings.HasSuffix(name, ".txt") {
				add("requirements/"+name, developmentName.MatchString(name))
			}
		}
	}
	for _, tests := range []string{"test", "tests"} {
		if _, found := folder.Read(tests + "/requirements.txt"); found {
			add(tests+"/requirements.txt", true)
		}
	}
	return usual, others
}

// addPackage takes a local package's manifests, and those of the folders that they name. It reports whether the folder has any.
func (r *pythonReader) addPackage(dir string, wanted localPackage) (bool, error) {
	if known := r.selection.Packages[dir]; known != nil {
		known.Extras, known.Member = sortedSet(slices.Concat(known.Extras, wanted.Extras)), known.Member || wanted.Member
		return true, nil
	}
	manifest := path.Join(dir, "pyproject.toml")
	found := r.take(r.folder, manifest)
	// The builder only parses the script. Under this name no tool would run it.
	if script, exists := r.folder.Read(path.Join(dir, "setup.py")); exists {
		r.put(path.Join(dir, "setup.py.txt"), script)
		found = true
	}
	if !found {
		return false, nil
	}
	r.take(r.folder, path.Join(dir, "setup.cfg"))
	r.selection.Packages[dir] = &wanted
	var file pyproject
	if err := r.decodeTOML(manifest, &file); err != nil {
		return false, err
	}
	members, err := memberFolders(r.folder, manifest, file.Tool.UV.Workspace.Members, file.Tool.UV.Workspace.Exclude)
	if err != nil {
		return false, err
	}
	for _, member := range members {
		if _, err := r.addPackage(member, localPackage{Member: dir == "."}); err != nil {
			return false, err
		}
	}
	for _, target := range file.paths() {
		if err := r.addPath(manifest, dir, target, nil); err != nil {
			return false, err
		}
	}
	return true, nil
}

// addPath adds a dependency on a folder.
func (r *pythonReader) addPath(manifest, from, target string, extras []string) error {
	dir, err := pathInProject(manifest, from, target)
	if err != nil {
		return err
	}
	if pythonArchive.MatchString(dir) {
		return fault.New(fault.InvalidArgument,
			"%s depends on the file %.200q, and only folders and registries' packages can be installed; unpack it, or name a released version", manifest, target)
	}
	found, err := r.addPackage(dir, localPackage{Extras: extras})
	if err == nil && !found {
		err = fault.New(fault.InvalidArgument,
			"%s depends on %.200q, which has no pyproject.toml or setup.py; add that folder, as by checking out a submodule", manifest, target)
	}
	return err
}

// pyproject is the part of pyproject.toml that names other folders.
type pyproject struct {
	Tool struct {
		UV struct {
			Workspace struct{ Members, Exclude []string }
			Sources   map[string]any
		}
		Poetry struct {
			Dependencies map[string]any
			Dev          map[string]any `toml:"dev-dependencies"`
			Group        map[string]struct{ Dependencies map[string]any }
		}
	}
}

func (p pyproject) paths() (paths []string) {
	tables := []map[string]any{p.Tool.UV.Sources, p.Tool.Poetry.Dependencies, p.Tool.Poetry.Dev}
	for _, group := range p.Tool.Poetry.Group {
		tables = append(tables, group.Dependencies)
	}
	for _, table := range tables {
		for entry := range maps.Values(table) {
			alternatives, _ := entry.([]any)
			for _, source := range append(alternatives, entry) {
				fields, _ := source.(map[string]any)
				if target, ok := fields["path"].(string); ok {
					paths = append(paths, target)
				}
			}
		}
	}
	return sortedSet(paths)
}

var (
	listComment = regexp.MustCompile(`(?m)(?:^|[ \t])#.*$`)
	listOption  = regexp.MustCompile(`^(-[a-z]|--[a-z-]+)[ \t=]*(.*)$`)
	// listPath matches a folder or a file, perhaps after "NAME @", and before extras or a marker.
	listPath = regexp.MustCompile(`^(?:[\w.-]+\s*@\s*)?(?:file:(?://)?([^\s\[;#]+)|([./~][^\s\[;#]*|[\w.-]+/[^\s\[;#]*))(?:\[([\w., -]*)\])?`)
)

// addList reads a requirements file. option is "-r", or "-c" for constraints.
func (r *pythonReader) addList(option, name string) error {
	if r.lists[option+name] {
		return nil
	}
	r.lists[option+name] = true
	content, found := r.folder.Read(name)
	if !found {
		return fault.New(fault.NotFound, "the project has no %.200q; list its folder to see what is there", name)
	}
	// On Windows, "pip freeze" is often saved in UTF-16.
	content, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	text := listComment.ReplaceAllString(strings.ReplaceAll(string(content), "\r\n", "\n"), "")
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		if err := r.addLine(option, name, strings.Join(strings.Fields(line), " ")); err != nil {
			return err
		}
	}
	return nil
}

func (r *pythonReader) addLine(option, list, line string) error {
	if match := listOption.FindStringSubmatch(line); match != nil {
		switch match[1] {
		case "-r", "--requirement":
			return r.include(option, list, match[2])
		case "-c", "--constraint":
			return r.include("-c", list, match[2])
		case "-e", "--editable":
			if line = strings.Trim(match[2], `"'`); !strings.Contains(line, ":") && !listPath.MatchString(line) {
				line = "./" + line
			}
		default:
			r.selection.NamesIndex = r.selection.NamesIndex || slices.Contains([]string{"-i", "--index-url", "--extra-index-url", "-f", "--find-links"}, match[1])
			return nil
		}
	}
	switch match := listPath.FindStringSubmatch(line); {
	case line == "":
	case match != nil:
		// As with pip, a path starts from the working folder, and not from the file's.
		return r.addPath(list, ".", match[1]+match[2], strings.Fields(strings.ReplaceAll(match[3], ",", " ")))
	case option == "-c":
		r.selection.Constraints = append(r.selection.Constraints, line)
	default:
		r.selection.Requirements = append(r.selection.Requirements, line)
	}
	return nil
}

func (r *pythonReader) include(option, list, target string) error {
	if strings.Contains(target, "://") {
		return fault.New(fault.InvalidArgument, "%s includes a file from a URL; save that file in the project, and include it by its path", list)
	}
	name, err := pathInProject(list, path.Dir(list), target)
	if err != nil {
		return err
	}
	return r.addList(option, name)
}
