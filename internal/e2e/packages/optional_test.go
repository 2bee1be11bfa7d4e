//go:build e2e

package packages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestNoteNamesResetForAnOptionalPackageThatCameLate(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	registry.AddPython(testbed.Release{Name: "library", Version: "1.0", Code: "try:\n    import a\n    found = 1\nexcept ImportError:\n    found = 0"})
	registry.AddNpm(testbed.Release{Name: "library", Version: "1.0.0", Code: `try { require("a"); exports.found = 1 } catch { exports.found = 0 }`})
	registry.AddNpm(testbed.Release{Name: "a", Version: "1.0.0"})
	registry.AddNpm(testbed.Release{Name: "b", Version: "1.0.0"})
	use := testbed.PerLanguage{"python": "import library; library.found", "javascript": `require("library").found`}
	own := testbed.PerLanguage{"python": "import b", "javascript": `require("b")`}
	server := bed.Serve()
	for _, language := range []string{"python", "javascript", "typescript"} {
		t.Run(language, func(t *testing.T) {
			server := server.In(t)
			server.Create(language, language, testbed.WithPackages("library"))
			testbed.WantShown(t, server.Eval(language, use.Of(t, language)), "0")
			server.Eval(language, own.Of(t, language))
			server.Install(language, "a", "b")
			ran := server.Eval(language, use.Of(t, language))
			if testbed.HasNote(t, ran, "library looked for a", "reset"); len(ran.Notes) != 1 {
				t.Errorf("the code's own import needs no note, got %q", ran.Notes)
			}
			server.Act("reset", language)
			testbed.WantShown(t, server.Eval(language, use.Of(t, language)), "1")
		})
	}
}
