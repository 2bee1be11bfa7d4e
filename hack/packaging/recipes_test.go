//go:build dist

package packaging

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/build/mirrors"
	"ctrbox/runtimes"
)

var (
	pinned   = regexp.MustCompile(`[\w\[\]-]+==[\w.]+`)
	excluded = regexp.MustCompile(`printf '%s\\n' (.*) >debians`)
)

// Nothing is built: each package manager is asked for a solution, once for all recipes that share a step.
func TestDistEveryRecipeResolvesForARM64(t *testing.T) {
	folder, settings := t.TempDir(), mirrors.Read(t.Context())
	bundle := filepath.Join(folder, "bundle.pem")
	if err := os.WriteFile(bundle, settings.CABundle, 0o600); err != nil {
		t.Fatal(err)
	}
	env := slices.Concat(os.Environ(), settings.Env(bundle), []string{"UV_CACHE_DIR=" + folder + "/cache", "UV_PYTHON_DOWNLOADS=never"})
	steps := map[string]runtimes.Step{}
	for _, r := range runtimes.All() {
		var debs []string
		for _, step := range r.Recipe.Steps {
			steps[step.Title], debs = step, append(debs, step.Apt...)
			if len(step.Backports) > 0 {
				debs = slices.Concat(debs, []string{"--target-release", mirrors.Suite + "-backports"}, step.Backports)
			}
		}
		sh(t, env, `hack/debian.sh resolve "$@"`, append([]string{mirrors.Suite, "arm64"}, debs...)...)
	}
	sh(t, env, `python3 -m pip install --quiet --target "$1" "$2"`, folder, steps["uv"].Wheel)

	solved := ""
	for _, title := range slices.Sorted(maps.Keys(steps)) {
		step := steps[title]
		if len(step.Npm) > 0 {
			// A package for any processor has no cpu field.
			found := sh(t, env, `npm view --json -- "$1" name cpu`, step.Npm["arm64"])
			if step.Npm["arm64"] == "" || strings.Contains(found, `"cpu"`) && !strings.Contains(found, `"arm64"`) {
				t.Errorf("%s: %s", title, found)
			}
		}
		wheels, without := strings.Fields(step.Wheel), ""
		if strings.Contains(step.Script, "uv pip install") {
			wheels = append(wheels, pinned.FindAllString(step.Script, -1)...)
		}
		if match := excluded.FindStringSubmatch(step.Script); match != nil {
			without = match[1]
		}
		if len(wheels) > 0 {
			// Debian 13's Python, and a glibc no newer than its.
			solved += sh(t, env, `cd "$1"; printf '%s\n' $3 >without; echo "$2" |
				bin/uv pip compile --quiet --no-build --excludes without --python-version 3.13 --python-platform aarch64-manylinux_2_39 -`,
				folder, strings.Join(wheels, "\n"), without)
		}
	}
	if !strings.Contains(solved, "\nuv==") || !strings.Contains(solved, "\nmlx-cpu==") || strings.Contains(solved, "nvidia") {
		t.Error(solved)
	}
}
