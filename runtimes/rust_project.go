package runtimes

import (
	"bytes"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
)

var rustProject = &ProjectInstaller{
	Markers: []string{"Cargo.toml"}, Manifests: rustManifests, Script: "cargo/project.sh",
	FailedFetch: regexp.MustCompile(`failed to get .+ as a dependency of|no matching package named`),
	// Cargo reuses what the builder compiled only at the same path, and with the same profile.
	// No debugger runs in a sandbox, and full debug information would soon fill a session's disk. Line tables keep the backtraces.
	Env: func(folder string, _ bool) []string {
		return []string{"CTRBOX_RUST_PROJECT=" + folder, "CARGO_TARGET_DIR=" + layout.Packages + "/cargo/target", "CARGO_PROFILE_DEV_DEBUG=line-tables-only"}
	},
}

// Every target in the builder is one of two stubs. Only the builder sets the variable that they read,
// so in a session Cargo takes their output for stale, however old the project's real sources are.
const (
	libraryStub = "const _: Option<&str> = option_env!(\"CTRBOX_STUB\");\n"
	programStub = libraryStub + "fn main() {}\n"
)

type table = map[string]any

// rustReader collects a Rust project's manifests. It rewrites them, so that Cargo compiles all dependencies and none of the project.
type rustReader struct {
	Manifests
	folder ProjectFolder
	seen   map[string]bool
}

func rustManifests(folder ProjectFolder, _ Project) (Manifests, error) {
	r := &rustReader{folder: folder, seen: map[string]bool{}}
	if err := r.addFolder("."); err != nil || r.Files == nil {
		return Manifests{}, err
	}
	r.Locked = r.take(folder, "Cargo.lock")
	err := r.addSettings()
	return r.Manifests, err
}

// addFolder takes a folder's manifest, and those that it names. Cargo reports one that is missing, if it needs it.
func (r *rustReader) addFolder(dir string) error {
	name := path.Join(dir, "Cargo.toml")
	if r.seen[dir] {
		return nil
	}
	r.seen[dir] = true
	if !r.take(r.folder, name) {
		return nil
	}
	var manifest table
	if err := r.decodeTOML(name, &manifest); err != nil {
		return err
	}
	folders, err := r.namedFolders(name, manifest)
	if err != nil {
		return err
	}
	for _, other := range folders {
		if err := r.addFolder(other); err != nil {
			return err
		}
	}
	// A package may inherit from a workspace in any folder above it.
	for above := path.Dir(dir); above != "." && bytes.Contains(r.Files[name], []byte("workspace")); above = path.Dir(above) {
		if err := r.addFolder(above); err != nil {
			return err
		}
	}
	r.stubTargets(dir, manifest)
	return r.putTOML(name, manifest)
}

// namedFolders returns a manifest's members and its dependencies on folders.
func (r *rustReader) namedFolders(name string, manifest table) ([]string, error) {
	workspace := tableAt(manifest, "workspace")
	folders, err := memberFolders(r.folder, name, textsOf(workspace["members"]), nil)
	if err != nil {
		return nil, err
	}
	targets := textsOf(tableAt(manifest, "package")["workspace"])
	for _, list := range dependencyTables(manifest) {
		for _, dependency := range slices.Sorted(maps.Keys(list)) {
			source := tableAt(list, dependency)
			if err := checkCrateSource(name, dependency, source); err != nil {
				return nil, err
			}
			targets = append(targets, textsOf(source["path"])...)
		}
	}
	for _, target := range targets {
		dir, err := pathInProject(name, path.Dir(name), target)
		if err != nil {
			return nil, err
		}
		folders = append(folders, dir)
	}
	return folders, nil
}

func dependencyTables(manifest table) []table {
	lists := append(tablesIn(manifest, "patch"), tableAt(manifest, "replace"))
	for _, owner := range append(tablesIn(manifest, "target"), manifest, tableAt(manifest, "workspace")) {
		for _, kind := range []string{"", "dev-", "build-", "dev_", "build_"} {
			lists = append(lists, tableAt(owner, kind+"dependencies"))
		}
	}
	return lists
}

// checkCrateSource refuses the sources that the builder's proxy would never be asked about.
func checkCrateSource(manifest, dependency string, source table) error {
	if address, isGit := source["git"].(string); isGit && !strings.HasPrefix(address, "https://") && !strings.HasPrefix(address, "http://") {
		return fault.New(fault.InvalidArgument,
			"%s takes %.80q from a git address that is not HTTP; give its https address, a released version, or a path in the project", manifest, dependency)
	}
	if registry, named := source["registry"].(string); named && registry != "crates-io" {
		return fault.New(fault.InvalidArgument,
			"%s takes %.80q from the registry %.80q, and a project's registry settings are ignored; "+
				"remove that key if the host's registry has the crate, or give a path in the project", manifest, dependency, registry)
	}
	return nil
}

// stubTargets keeps the kinds of a package's targets, which decide how its dependencies are compiled.
func (r *rustReader) stubTargets(dir string, manifest table) {
	pkg := tableAt(manifest, "package")
	if pkg == nil {
		if pkg = tableAt(manifest, "project"); pkg == nil {
			return
		}
	}
	top, _ := r.folder.List(dir)
	sources, below := r.folder.List(path.Join(dir, "src"))
	library := tableAt(manifest, "lib")
	if library == nil && pkg["autolib"] != false && slices.Contains(sources, "lib.rs") {
		library = table{}
	}
	hasProgram := manifest["bin"] != nil || slices.Contains(sources, "main.rs") || slices.Contains(below, "bin")
	for _, key := range []string{"bin", "example", "bench", "lints"} {
		delete(manifest, key)
	}
	delete(pkg, "default-run")
	delete(pkg, "metadata")
	stub := func(name, content string) string {
		r.put(path.Join(dir, name), []byte(content))
		return name
	}
	manifest["test"] = []table{{"name": "ctrbox_test", "path": stub("ctrbox_main.rs", programStub)}}
	if library != nil {
		manifest["lib"], library["path"] = library, stub("ctrbox_lib.rs", libraryStub)
	}
	if hasProgram {
		manifest["bin"] = []table{{"name": "ctrbox_main", "path": "ctrbox_main.rs", "test": false}}
	}
	if script := pkg["build"]; script != false && (script != nil || slices.Contains(top, "build.rs")) {
		pkg["build"] = "ctrbox_main.rs"
	}
}

// plainRustFlags matches the compiler's options that can name no program and no file.
var plainRustFlags = regexp.MustCompile(`^(?: *(?:` +
	`--cfg[ =][\w="-]+|(?:-[ADFW] ?|--(?:allow|deny|forbid|warn)[ =])[\w:-]+|` +
	`-C ?(?:target-cpu|target-feature|force-frame-pointers|debuginfo|opt-level|symbol-mangling-version)=[\w+,.-]+|` +
	`-C ?link-args?=(?:-fuse-ld=[a-z]+|-rdynamic))(?: |$))*$`)

// addSettings keeps from the project's Cargo configuration only the profiles and the plain flags. Without those, Cargo would compile everything again.
func (r *rustReader) addSettings() error {
	name := ".cargo/config"
	if !r.take(r.folder, name) {
		if name += ".toml"; !r.take(r.folder, name) {
			return nil
		}
	}
	var settings table
	if err := r.decodeTOML(name, &settings); err != nil {
		return err
	}
	flagsOf := func(section table) table {
		if flags := textsOf(section["rustflags"]); flags != nil && plainRustFlags.MatchString(strings.Join(flags, " ")) {
			return table{"rustflags": section["rustflags"]}
		}
		return table{}
	}
	targets := tableAt(settings, "target")
	for target := range targets {
		targets[target] = flagsOf(tableAt(targets, target))
	}
	delete(r.Files, name)
	return r.putTOML(".cargo/config.toml", table{"build": flagsOf(tableAt(settings, "build")), "target": targets, "profile": tableAt(settings, "profile")})
}

// putTOML writes inline tables, because headers would repeat their parents' keys, and could make a hostile file far larger.
func (r *rustReader) putTOML(name string, content table) error {
	if isDeeperThan(content, 32) {
		return fault.New(fault.InvalidArgument, "%s is nested too deeply; correct it", name)
	}
	var text bytes.Buffer
	if err := toml.NewEncoder(&text).SetTablesInline(true).Encode(content); err != nil {
		return invalidManifest(name, err)
	}
	r.put(name, text.Bytes())
	return nil
}

func isDeeperThan(value any, levels int) bool {
	items, _ := value.([]any)
	if fields, ok := value.(table); ok {
		items = slices.Collect(maps.Values(fields))
	}
	return levels < 0 || slices.ContainsFunc(items, func(item any) bool { return isDeeperThan(item, levels-1) })
}

// tableAt returns nil where the key holds no table.
func tableAt(parent table, key string) table {
	child, _ := parent[key].(table)
	return child
}

// tablesIn returns the values of the table at a key, in order.
func tablesIn(parent table, key string) (tables []table) {
	for _, name := range slices.Sorted(maps.Keys(tableAt(parent, key))) {
		tables = append(tables, tableAt(tableAt(parent, key), name))
	}
	return tables
}

// textsOf returns a string, or the strings of a list.
func textsOf(value any) (texts []string) {
	items, _ := value.([]any)
	for _, item := range append(items, value) {
		if text, ok := item.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}
