package compat

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"ctrbox/internal/config"
	"ctrbox/internal/e2e/testbed"
)

// settingsCase is an environment, and the settings that a release made of it.
type settingsCase struct {
	Name      string
	Variables map[string]string
	// Changed has the settings that differ from the release's defaults, by key.
	Changed map[string]any
}

func TestReleasedSettingsKeepTheirMeaning(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "CTRBOX_") || name == "LOG_LEVEL" || name == "CONTAINERD_ADDRESS" {
			t.Setenv(name, "")
		}
	}
	if r, asked := newRelease(t); asked {
		writeSettings(t, r)
	}
	forEachRelease(t, func(t *testing.T, r release) {
		var cases []settingsCase
		r.readJSON(t, "settings.json", &cases)
		t.Chdir(string(r))
		for _, c := range cases {
			t.Run(c.Name, func(t *testing.T) {
				for name, value := range c.Variables {
					t.Setenv(name, value)
				}
				loaded, err := config.Load("", nil)
				check(t, err)
				encoded, err := toml.Marshal(loaded)
				check(t, err)
				for _, difference := range differences("settings", c.Changed, flatten(t, encoded)) {
					t.Error(difference)
				}
			})
		}
	})
}

// differences lists where got, a decoded JSON value, departs from want. An object may have gained keys.
func differences(path string, want, got any) (found []string) {
	switch want := want.(type) {
	case map[string]any:
		if got, ok := got.(map[string]any); ok {
			for _, key := range slices.Sorted(maps.Keys(want)) {
				found = append(found, differences(path+"."+key, want[key], got[key])...)
			}
			return found
		}
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(want) {
			for i := range want {
				found = append(found, differences(fmt.Sprintf("%s[%d]", path, i), want[i], got[i])...)
			}
			return found
		}
	}
	if !reflect.DeepEqual(want, got) {
		found = append(found, fmt.Sprintf("%s was %.500s in the release, and is now %.500s", path, fmt.Sprint(want), fmt.Sprint(got)))
	}
	return found
}

// flatten decodes TOML into JSON's types, with keys such as "limits.memory".
func flatten(t *testing.T, document []byte) map[string]any {
	var decoded, tables map[string]any
	check(t, toml.Unmarshal(document, &decoded))
	encoded, err := json.Marshal(decoded)
	check(t, err, json.Unmarshal(encoded, &tables))
	flat := map[string]any{}
	for name, value := range tables {
		table, isTable := value.(map[string]any)
		if !isTable {
			flat[name] = value
		}
		for key, value := range table {
			flat[name+"."+key] = value
		}
	}
	return flat
}

func writeSettings(t *testing.T, r release) {
	file, err := os.ReadFile("testdata/every-setting.toml")
	check(t, err)
	r.write(t, "config.toml", file)
	load := releaseLoader(t, r)
	defaults := load(map[string]string{"CTRBOX_CONFIG": os.DevNull})
	cases := []settingsCase{
		{Name: "file", Variables: map[string]string{"CTRBOX_CONFIG": "config.toml"}},
		{Name: "variables", Variables: asVariables(flatten(t, file))},
		{Name: "customary variables", Variables: map[string]string{"CTRBOX_CONFIG": "config.toml", "CONTAINERD_ADDRESS": "private", "LOG_LEVEL": "error"}},
	}
	for i, c := range cases {
		cases[i].Changed = load(c.Variables)
		maps.DeleteFunc(cases[i].Changed, func(key string, value any) bool { return reflect.DeepEqual(value, defaults[key]) })
	}
	for key := range defaults {
		if _, covered := cases[0].Changed[key]; !covered {
			t.Errorf("give %s another value than its default in testdata/every-setting.toml", key)
		}
	}
	r.writeJSON(t, "settings.json", cases)
}

// releaseLoader returns a function that has the release's own code load its settings.
func releaseLoader(t *testing.T, r release) func(variables map[string]string) map[string]any {
	source, err := os.ReadFile("testdata/print-settings.go.txt")
	check(t, err)
	program := buildInRelease(t, source)
	return func(variables map[string]string) map[string]any {
		command := exec.Command(program)
		command.Dir = string(r)
		for name, value := range variables {
			command.Env = append(command.Env, name+"="+value)
		}
		return flatten(t, outputOf(t, command))
	}
}

// asVariables spells settings as docs/configuration.md says. Mounts have a form of their own there, and patterns have none.
func asVariables(settings map[string]any) map[string]string {
	variables := map[string]string{"CTRBOX_CONFIG": os.DevNull}
	settings["mounts"] = "/example/a,/example/b:ro,/example/c:rw"
	delete(settings, "patterns")
	for key, value := range settings {
		var items []string
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				items = append(items, fmt.Sprint(item))
			}
		case map[string]any:
			for _, name := range slices.Sorted(maps.Keys(value)) {
				items = append(items, fmt.Sprint(name, "=", value[name]))
			}
		default:
			items = []string{fmt.Sprint(value)}
		}
		variables["CTRBOX_"+strings.ToUpper(strings.ReplaceAll(key, ".", "_"))] = strings.Join(items, ",")
	}
	return variables
}

// A few variables, such as CTRBOX_SOCKET, are no settings. Other tests show what they do, and would be renamed along with them.
func TestReleasedVariablesAreStillRead(t *testing.T) {
	if r, asked := newRelease(t); asked {
		r.writeLines(t, "variables.txt", variablesInSource(t, *releaseCheckout))
	}
	current := variablesInSource(t, testbed.Checkout())
	forEachRelease(t, func(t *testing.T, r release) { r.requireLines(t, "variables.txt", current) })
}

var variableLiteral = regexp.MustCompile(`"(CTRBOX_[A-Z_]+)"`)

func variablesInSource(t *testing.T, checkout string) (names []string) {
	tree := os.DirFS(checkout)
	check(t, fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".tools", "hack", "testbed"}, entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(tree, path)
		for _, match := range variableLiteral.FindAllSubmatch(source, -1) {
			names = append(names, string(match[1]))
		}
		return err
	}))
	return names
}
