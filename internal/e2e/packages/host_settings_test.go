//go:build e2e

package packages

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestTheHostsSettingsFilesChooseTheRegistry(t *testing.T) {
	registry := testbed.NewRegistry()
	t.Cleanup(registry.Close)
	registry.AddPython(testbed.Release{Name: "a", Version: "1.0"})
	registry.AddNpm(testbed.Release{Name: "a", Version: "1.0.0"})
	_, index, _ := strings.Cut(registry.Env()[0], "=")
	base := strings.TrimSuffix(index, "/simple")
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		refused := strings.HasPrefix(r.URL.Path, "/npm/") && r.Header.Get("Authorization") != "Bearer to$ken-42"
		if refused {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return refused
	})
	folder := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// packages.hosts admits no other host, so a file that is misread sends nothing to a real registry.
	bed := testbed.New(t, "CTRBOX_PACKAGES_HOSTS=none.test")
	bed.Env = slices.DeleteFunc(bed.Env, func(pair string) bool {
		return strings.HasPrefix(pair, "UV_") || strings.HasPrefix(pair, "PIP_") || strings.HasPrefix(strings.ToLower(pair), "npm_config_")
	})
	server := bed.With(t, "UV_NO_CONFIG=1", "PIP_CONFIG_FILE="+folder+"/pip.conf", "npm_config_userconfig="+folder+"/npmrc", "NUMBER=42").Serve()

	write("pip.conf", "[global\nindex-url = "+index+"\n")
	args := testbed.Args{"language": "python", "code": "print(1)", "packages": []string{"a"}}
	server.Refused("sandbox_execute", args, "install_failed", folder+"/pip.conf", "correct or remove")
	write("pip.conf", "[global]\n  timeout: 60\n  index_url: "+index+"\n  extra_index_url:\n")
	testbed.PrintsExactly("found\n")(t, server.Run("python", "import a; print('found')", testbed.WithPackages("a")))

	write("npmrc", "registry="+base+"/npm/ ; ours\n"+strings.TrimPrefix(base, "http:")+"/npm/:_authToken=to$ken-${NUMBER}\n")
	testbed.PrintsExactly("found\n")(t, server.Run("javascript", "require('a'); console.log('found')", testbed.WithPackages("a")))
}
