package runtimes

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"ctrbox/internal/api/fault"
)

// ProjectFolder is a project's files, by clean paths relative to it. The server bounds what is read. After a failure or at a bound,
// every file seems absent, and the server reports that cause in place of the installer's result.
type ProjectFolder interface {
	Read(name string) (content []byte, found bool)
	// List returns the sorted names in a folder. A symlink counts as a file.
	List(folder string) (files, folders []string)
}

// Manifests is all that a builder learns of a project.
type Manifests struct {
	// Files holds contents by their paths in the builder's copy of the project. An installer may rewrite files, and add its own.
	Files map[string][]byte `json:"files"`
	// Locked says that the files fix every version, so that resolving them again would change nothing.
	Locked bool `json:"locked,omitempty"`
}

// take adds a file of the project, and reports whether there is one.
func (m *Manifests) take(folder ProjectFolder, name string) bool {
	content, found := folder.Read(name)
	if found {
		m.put(name, content)
	}
	return found
}

func (m *Manifests) put(name string, content []byte) {
	if m.Files == nil {
		m.Files = map[string][]byte{}
	}
	m.Files[name] = content
}

// decodeTOML parses a file that has been taken.
func (m *Manifests) decodeTOML(name string, into any) error {
	if err := toml.Unmarshal(m.Files[name], into); err != nil {
		return invalidManifest(name, err)
	}
	return nil
}

func invalidManifest(name string, err error) error {
	return fault.New(fault.InvalidArgument, "%s is not valid (%.200s); correct it", name, err.Error())
}

// pathInProject resolves a path that the named manifest gives relative to the folder from. It refuses one that leaves the project.
func pathInProject(manifest, from, target string) (string, error) {
	joined := path.Join(from, target)
	if path.IsAbs(target) || strings.HasPrefix(target, "~") || joined == ".." || strings.HasPrefix(joined, "../") {
		return "", fault.New(fault.InvalidArgument,
			"%s names the path %.200q, which is outside the project; give as project a folder that holds both, or move that path into the project",
			manifest, target)
	}
	return joined, nil
}

// memberFolders returns the sorted folders that match a workspace's patterns, but none of the excluded ones.
// The patterns come from the named manifest, and are relative to its folder. "**" passes over hidden folders and node_modules.
func memberFolders(folder ProjectFolder, manifest string, patterns, excluded []string) ([]string, error) {
	members := map[string]bool{}
	for i, pattern := range slices.Concat(patterns, excluded) {
		isMember := i < len(patterns)
		pattern, err := pathInProject(manifest, path.Dir(manifest), pattern)
		if err != nil && isMember {
			return nil, err
		}
		for _, match := range matchFolders(folder, pattern) {
			members[match] = isMember
		}
	}
	maps.DeleteFunc(members, func(_ string, isMember bool) bool { return !isMember })
	return slices.Sorted(maps.Keys(members)), nil
}

func matchFolders(folder ProjectFolder, pattern string) []string {
	matches := []string{"."}
	for part := range strings.SplitSeq(pattern, "/") {
		var next []string
		for i := 0; i < len(matches); i++ {
			if part == "." {
				next = append(next, matches[i])
				continue
			}
			_, names := folder.List(matches[i])
			for _, name := range names {
				if matched, _ := path.Match(part, name); matched && part != "**" {
					next = append(next, path.Join(matches[i], name))
				} else if part == "**" && name[0] != '.' && name != "node_modules" {
					matches = append(matches, path.Join(matches[i], name))
				}
			}
		}
		if part == "**" {
			next = matches
		}
		matches = sortedSet(next)
	}
	return matches
}
