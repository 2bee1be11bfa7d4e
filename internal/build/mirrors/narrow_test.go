package mirrors

import (
	"fmt"
	"strings"
	"testing"
)

func TestABuilderSeesOnlyItsOwnMirrorsAndNoSecret(t *testing.T) {
	all := Settings{
		HTTPProxy: "http://u:secret@proxy.test", AptProxy: "http://u:secret@proxy.test", Debian: "http://u:secret@apt.test",
		PyPI: "https://u:secret@uv.test/", PyPIExtra: []string{"https://secret@uv.test/extra"},
		Npm: "https://npm.test/a", NpmScopes: map[string]string{"@s": "https://u:secret@npm.test/ab"},
		NpmTokens: map[string]string{"//npm.test/": "secret", "//npm.test/a/": "secret of a"},
		GoProxy:   "https://u:secret@go.test,https://u:secret@go.test/b", Cargo: "sparse+https://u:secret@cargo.test/",
	}
	for _, manager := range []string{"apt", "uv", "npm", "go", "cargo"} {
		own, isDefault := all.For(manager)
		if seen := fmt.Sprint(own.Anonymous()); isDefault || strings.Contains(seen, "secret") || !strings.Contains(seen, manager+".test") {
			t.Errorf("%s sees %s", manager, seen)
		}
		for _, registry := range own.Registries() {
			if registry.Host != manager+".test" {
				t.Errorf("%s may use %s", manager, registry.Host)
			}
		}
	}
	npm, _ := all.For("bun")
	if at := npm.Registries(); npm.Token(at[0]) != "secret of a" || npm.Token(at[1]) != "secret" {
		t.Errorf("the tokens are %q and %q", npm.Token(at[0]), npm.Token(at[1]))
	}
}
