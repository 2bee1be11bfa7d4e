package project

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"ctrbox/runtimes"
)

type flatFolder map[string]string

func (f flatFolder) Read(name string) ([]byte, bool) {
	content, found := f[name]
	return []byte(content), found
}

func (f flatFolder) List(string) (files, folders []string) { return slices.Sorted(maps.Keys(f)), nil }

func TestWhichEcosystemsAFolderGets(t *testing.T) {
	const linter, app = `{"devDependencies": {"eslint": "9"}}`, `{"devDependencies": {"vite": "7"}, "scripts": {"build": "vite build"}}`
	for _, c := range []struct {
		own    string
		folder flatFolder
		want   string
	}{
		{"bash", flatFolder{"pyproject.toml": ""}, "python"},
		{"bash", flatFolder{}, "python"},
		{"go", flatFolder{}, "go"},
		{"python", flatFolder{"package.json": linter}, "javascript"},
		{"python", flatFolder{"pyproject.toml": "", "package.json": linter}, "python"},
		{"python", flatFolder{"pyproject.toml": "", "package.json": app}, "python javascript"},
		{"typescript", flatFolder{"pyproject.toml": "", "package.json": linter}, "typescript python"},
		{"ml", flatFolder{"pyproject.toml": "", "Cargo.toml": ""}, "ml rust"},
		{"bash", flatFolder{"go.mod": "", "package.json": `{"dependencies": {"vue": "3"}}`}, "javascript go"},
	} {
		chosen, _ := choose(c.folder, runtimes.Find(c.own), &runtimes.Project{Folder: "."})
		if got := strings.Join(runtimes.Names(chosen), " "); got != c.want {
			t.Errorf("%v in a %s session gets %s, not %s", c.folder, c.own, got, c.want)
		}
	}
	listed := &runtimes.Project{Folder: ".", Files: []string{"ci.txt"}, OnlyFiles: true}
	if chosen, _ := choose(flatFolder{"package.json": app}, runtimes.Find("javascript"), listed); len(chosen) != 1 || chosen[0].Name != "python" {
		t.Errorf("a list of requirements gets %v", runtimes.Names(chosen))
	}
}
