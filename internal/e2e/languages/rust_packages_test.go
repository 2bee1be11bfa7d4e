//go:build e2e

package languages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestRustPackages(t *testing.T) {
	use := `print!("{}", itoa::Buffer::new().format(7));`
	project := map[string]string{
		"Cargo.toml": "[package]\nname = \"a\"\nversion = \"0.1.0\"\nedition = \"2021\"\n\n[dependencies]\nitoa = \"1\"\n",
		"src/lib.rs": "#[test]\nfn formats() { itoa::Buffer::new().format(1); }\n",
	}
	runSnippetsInSession(testbed.New(t).Serve(), "rust", nil,
		snippet{code: use, exit: 1, compileFailed: true, shows: []string{`["itoa"]`}},
		snippet{code: use, more: testbed.Args{"packages": []string{"itoa@1.0.11", "cfg_if"}}, stdout: "7"},
		snippet{code: `cfg_if::cfg_if! { if #[cfg(unix)] { print!("unix") } }`, stdout: "unix"},
		snippet{code: "cargo test", more: testbed.Args{"language": "bash", "files": project}, shows: []string{"itoa v1.0.11", "test formats ... ok"}},
		// Now the workspace's manifest names the crate, so Cargo builds the call.
		snippet{code: use, stdout: "7"},
	)
}
