package testbed

import (
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"testing"
)

// AddNpm publishes a package that exports version, and returns its integrity, as lock files have it. The last one added is the latest.
func (r *Registry) AddNpm(release Release) string {
	fields := merge(Args{"name": release.Name, "version": release.Version}, []Args{release.Fields})
	if release.Script != "" {
		fields["scripts"], fields["hasInstallScript"] = map[string]string{"postinstall": release.Script}, true
	}
	text, _ := json.Marshal(fields)
	files := map[string]string{
		"package/package.json": string(text),
		"package/index.js":     fmt.Sprintf("exports.version = %q;\n%s\n", release.Version, release.Code),
	}
	for name, content := range release.Files {
		files["package/"+name] = content
	}
	release.Fields = fields
	return r.publishNpm(release, tarball(files))
}

// CopyNpm publishes a release from the host's real registry, such as a package manager. It must have no dependencies.
func (r *Registry) CopyNpm(t *testing.T, name, version string) {
	t.Helper()
	folder := t.TempDir()
	pack := exec.CommandContext(t.Context(), "sh", "-ec", `mv "$(npm pack --prefer-offline --loglevel=error "$0")" a.tgz; tar -xOf a.tgz package/package.json`,
		name+"@"+version)
	pack.Dir, pack.Stderr, pack.Env = folder, os.Stderr, append(os.Environ(), "PATH="+nodeFolder(t)+":"+os.Getenv("PATH"))
	release := Release{Name: name, Version: version}
	manifest, err := pack.Output()
	if err == nil {
		err = json.Unmarshal(manifest, &release.Fields)
	}
	archive, _ := os.ReadFile(filepath.Join(folder, "a.tgz"))
	if err != nil {
		t.Fatalf("npm pack %s@%s: %v", name, version, err)
	}
	r.publishNpm(release, archive)
}

func (r *Registry) publishNpm(release Release, archive []byte) string {
	file := fmt.Sprintf("/npm/%s/-/%s-%s.tgz", release.Name, path.Base(release.Name), release.Version)
	sum := sha512.Sum512(archive)
	integrity := "sha512-" + base64.StdEncoding.EncodeToString(sum[:])
	release.Fields = maps.Clone(release.Fields)
	release.Fields["dist"] = map[string]string{"tarball": r.server.URL + file, "integrity": integrity}
	r.publish("/npm/"+release.Name, release, map[string][]byte{file: archive}, func(all []Release) []byte {
		versions, times := map[string]any{}, map[string]string{}
		for _, one := range all {
			versions[one.Version], times[one.Version] = one.Fields, "2020-01-01T00:00:00.000Z"
		}
		page, _ := json.Marshal(Args{"name": release.Name, "versions": versions, "time": times, "dist-tags": Args{"latest": release.Version}})
		return page
	})
	return integrity
}
