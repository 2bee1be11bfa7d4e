package runtimes

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"ctrbox/internal/api/fault"
)

const (
	pnpmSettings = "pnpm-workspace.yaml"
	// maxSettingsBytes bounds a YAML file, whose decoder compares each key with every other.
	maxSettingsBytes = 128 << 10
)

// treeSettings are the package managers' settings that decide which packages are installed, where they lie, and whose scripts run.
// The builder gets no others, since those can name registries, paths and code.
var treeSettings = strings.Fields(strings.ToLower(`
	ignoreScripts installLinks installStrategy legacyPeerDeps strictPeerDeps force

	packages catalog catalogs overrides packageExtensions patchedDependencies allowUnusedPatches allowNonAppliedPatches ignoredOptionalDependencies
	autoInstallPeers strictPeerDependencies peerDependencyRules peersSuffixMaxLength resolvePeersFromWorkspaceRoot resolutionMode
	dedupePeers dedupePeerDependents dedupeDirectDeps dedupeInjectedDeps excludeLinksFromLockfile blockExoticSubdeps
	linkWorkspacePackages preferWorkspacePackages injectWorkspacePackages
	nodeLinker hoist hoistPattern publicHoistPattern shamefullyHoist hoistWorkspacePackages
	allowBuilds onlyBuiltDependencies neverBuiltDependencies ignoredBuiltDependencies dangerouslyAllowAllBuilds

	compressionLevel enableScripts enableTransparentWorkspaces nmHoistingLimits nmSelfReferences

	linker optional peer`))

// shapesTree takes a setting's name in any manager's spelling.
func shapesTree(name string) bool {
	return slices.Contains(treeSettings, strings.ToLower(strings.ReplaceAll(strings.TrimSuffix(name, "[]"), "-", "")))
}

var (
	npmrcLine     = regexp.MustCompile(`(?m)^[ \t]*([\w\[\]-]+)[ \t]*=[ \t]*([^\r\n]*)`)
	namesRegistry = regexp.MustCompile(`(?im)^[^#;\n]*registry(?:Server)?"?\s*[=: ]`)
	yarnRelease   = regexp.MustCompile(`(?m)^yarnPath:.*yarn-(\d+\.\d+\.\d+)\.c?js`)
)

// addSettings takes what shapes the tree from the settings files of the project's manager.
func (r *nodeReader) addSettings() error {
	s := &r.selection
	own := map[string]string{"pnpm": pnpmSettings, "yarn": ".yarnrc.yml", "bun": "bunfig.toml"}[s.Manager]
	npmrc, _ := r.folder.Read(".npmrc")
	var kept []byte
	for _, line := range npmrcLine.FindAllSubmatch(npmrc, -1) {
		if shapesTree(string(line[1])) {
			kept = append(append(kept, line[0]...), '\n')
		}
	}
	r.put(".npmrc", kept)
	content, found := r.folder.Read(own)
	if namesRegistry.Match(npmrc) || namesRegistry.Match(content) {
		s.Notes = append(s.Notes, "The project's registry settings were ignored: every package comes from the host's registry.")
	}
	switch {
	case !found:
		return nil
	case s.Manager == "bun":
		return r.addBunSettings(own, content)
	}
	if release := yarnRelease.FindSubmatch(content); release != nil {
		s.Version = cmp.Or(s.Version, string(release[1]))
	}
	return r.addYAMLSettings(own, content)
}

func (r *nodeReader) addBunSettings(name string, content []byte) (err error) {
	var file struct {
		Install map[string]any `toml:"install"`
	}
	r.put(name, content)
	if err := r.decodeTOML(name, &file); err != nil {
		return err
	}
	maps.DeleteFunc(file.Install, func(key string, _ any) bool { return !shapesTree(key) })
	r.Files[name], err = toml.Marshal(file)
	return err
}

// addYAMLSettings filters the file's nodes, and not its values, so that a version such as 1.10 keeps its spelling.
func (r *nodeReader) addYAMLSettings(name string, content []byte) error {
	if len(content) > maxSettingsBytes {
		return fault.New(fault.TooLarge, "%s is larger than %d KiB; shorten it", name, maxSettingsBytes>>10)
	}
	var document yaml.Node
	var fields map[string]any
	kept := yaml.Node{Kind: yaml.MappingNode}
	err := yaml.Unmarshal(content, &document)
	for _, top := range document.Content {
		for pair := range slices.Chunk(top.Content, 2) {
			if top.Kind == yaml.MappingNode && shapesTree(pair[0].Value) {
				kept.Content = append(kept.Content, pair...)
			}
		}
	}
	if err = cmp.Or(err, kept.Decode(&fields)); err == nil {
		r.Files[name], err = yaml.Marshal(&kept)
	}
	if err != nil {
		return fault.New(fault.InvalidArgument, "%s is not valid (%.200s); correct it", name, err.Error())
	}
	patterns, _ := fields["packages"].([]any)
	for _, pattern := range patterns {
		r.patterns = append(r.patterns, textsIn(pattern)...)
	}
	return r.addNamed(name, fields)
}
