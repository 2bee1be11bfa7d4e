//go:build e2e

package multi

import (
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

const frontEnd = `{"dependencies": {"left": "1.0.0"}, "scripts": {"test": "node -p \"require('left').version\""}}`

func TestABackEndAndAFrontEndInABashSession(t *testing.T) {
	bed, _ := newBed(t)
	server := bed.Serve()
	server.Create("s", "bash")
	testbed.WriteFiles(server, "s", ".", testbed.Files{"backend/requirements.txt": "a\n", "frontend/package.json": frontEnd})
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "."), "not_found", `"backend"`, `"frontend"`)
	if server.InstallProject("s", "backend").StateLost || !server.InstallProject("s", "frontend").StateLost {
		t.Error("only the front end should restart the session")
	}
	if got := server.Act("fork", "s", testbed.Args{"to": "fork"}).Packages; !slices.Equal(got, []string{"npm:project:frontend", "pip:project:backend"}) {
		t.Errorf("got %v", got)
	}
	for _, session := range []string{"s", "fork"} {
		run(t, server, session, step{"bash", "a; cd frontend; npm -s test", "1.0\n1.0.0\n", false})
	}
}

func TestAFolderWithSeveralEcosystems(t *testing.T) {
	bed, _ := newBed(t)
	server := bed.Serve()
	server.Create("s", "python")
	testbed.WriteFiles(server, "s", ".", testbed.Files{"requirements.txt": "a\n", "package.json": `{"devDependencies": {"absent": "1"}}`})
	result := server.InstallProject("s", ".")
	testbed.Contains(t, strings.Join(result.Notes, "\n"), "only tools", `"manager": "npm"`)

	testbed.WriteFiles(server, "s", ".", testbed.Files{"requirements.txt": "b\n", "package.json": `{"dependencies": {"absent": "1"}}`})
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "."), "install_failed", "npm failed", "absent", "manager")
	run(t, server, "s", step{"bash", "a; command -v b node || true", "1.0\n", false})

	testbed.WriteFiles(server, "s", ".", testbed.Files{
		"package.json": frontEnd, "src/main.rs": `fn main() { print!("{}", rusty::VERSION) }`,
		"Cargo.toml": "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[dependencies]\nrusty = \"1\"\n",
	})
	if result = server.InstallProject("s", ".", "c"); !result.StateLost || len(result.Resolved) != 4 {
		t.Errorf("got %+v", result)
	}
	run(t, server, "s", step{"bash", "b; c; npm -s test; cargo run -q", "1.0\n1.0\n1.0.0\n1.0.0", false})
}
