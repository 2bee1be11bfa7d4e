package testbed

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"
)

// CargoMirror returns the variable that makes a server use this registry for crates.
func (r *Registry) CargoMirror(t testing.TB) string {
	t.Helper()
	_, index, _ := strings.Cut(r.Env()[0], "=")
	home := t.TempDir()
	WriteHostFile(t, filepath.Join(home, "config.toml"), fmt.Sprintf(
		"[source.crates-io]\nreplace-with = \"mock\"\n[source.mock]\nregistry = \"sparse+%s/cargo/\"\n", strings.TrimSuffix(index, "/simple")))
	return "CARGO_HOME=" + home
}

// PublishCrate publishes a library with the constant VERSION, and the feature "extra". Its name must have four letters or more.
func (r *Registry) PublishCrate(name, version string) {
	r.AddCrate(Release{Name: name, Version: version}, nil)
}

// AddCrate is PublishCrate with a release's Needs and Code, and with further files. The text for Cargo.toml is added to the usual one.
func (r *Registry) AddCrate(release Release, more Files) {
	name, version := release.Name, release.Version
	manifest := fmt.Sprintf("[package]\nname = %q\nversion = %q\nedition = \"2021\"\n[features]\nextra = []\n[dependencies]\n", name, version)
	var needs []string
	for _, need := range release.Needs {
		manifest += need + " = \"1\"\n"
		needs = append(needs, fmt.Sprintf(`{"name": %q, "req": "^1", "features": [], "optional": false, "default_features": true, "kind": "normal"}`, need))
	}
	files := Files{"src/lib.rs": fmt.Sprintf("pub const VERSION: &str = %q;\n%s\n", version, release.Code)}
	maps.Copy(files, more)
	files["Cargo.toml"] = manifest + more["Cargo.toml"]
	packed := Files{}
	for file, text := range files {
		packed[name+"-"+version+"/"+file] = text
	}
	content := tarball(packed)
	// The index is made of the releases' Code.
	release.Code = fmt.Sprintf(`{"name": %q, "vers": %q, "deps": [%s], "features": {"extra": []}, "cksum": "%x"}`,
		name, version, strings.Join(needs, ", "), sha256.Sum256(content))
	r.publish("/cargo/"+name[:2]+"/"+name[2:4]+"/"+name, release, map[string][]byte{
		"/cargo/config.json":                            fmt.Appendf(nil, `{"dl": "%s/crates"}`, r.server.URL),
		"/crates/" + name + "/" + version + "/download": content,
	}, func(all []Release) (page []byte) {
		for _, one := range all {
			page = fmt.Appendln(page, one.Code)
		}
		return page
	})
}
