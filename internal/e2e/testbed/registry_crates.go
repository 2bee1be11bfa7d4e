package testbed

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// CargoMirror returns the variable that makes a server use this registry for crates.
func (r *Registry) CargoMirror(t *testing.T) string {
	t.Helper()
	_, index, _ := strings.Cut(r.Env()[0], "=")
	home := t.TempDir()
	WriteHostFile(t, filepath.Join(home, "config.toml"), fmt.Sprintf(
		"[source.crates-io]\nreplace-with = \"mock\"\n[source.mock]\nregistry = \"sparse+%s/cargo/\"\n", strings.TrimSuffix(index, "/simple")))
	return "CARGO_HOME=" + home
}

// PublishCrate publishes a library with the constant VERSION. Its name must have four letters or more.
func (r *Registry) PublishCrate(name, version string) {
	top := name + "-" + version + "/"
	content := tarball(map[string]string{
		top + "Cargo.toml": fmt.Sprintf("[package]\nname = %q\nversion = %q\nedition = \"2021\"\n", name, version),
		top + "src/lib.rs": fmt.Sprintf("pub const VERSION: &str = %q;\n", version),
	})
	r.publish("/cargo/"+name[:2]+"/"+name[2:4]+"/"+name, Release{}, map[string][]byte{
		"/cargo/config.json":                            fmt.Appendf(nil, `{"dl": "%s/crates"}`, r.server.URL),
		"/crates/" + name + "/" + version + "/download": content,
	}, func([]Release) []byte {
		return fmt.Appendf(nil, `{"name": %q, "vers": %q, "deps": [], "features": {}, "cksum": "%x"}`+"\n", name, version, sha256.Sum256(content))
	})
}
