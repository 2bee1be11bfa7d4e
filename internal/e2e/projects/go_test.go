//go:build e2e

package projects

import (
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// goBed has a registry with the modules example.com/a, b, c and d, at v1.0.0 and v1.1.0.
func goBed(t *testing.T) *testbed.Bed {
	bed, registry := testbed.NewWithRegistry(t)
	for _, name := range []string{"a", "b", "c", "d"} {
		for _, version := range []string{"v1.0.0", "v1.1.0"} {
			registry.AddGo(testbed.Release{Name: "example.com/" + name, Version: version})
		}
	}
	return bed
}

func goModule(name, more string) string {
	return "module example.com/" + name + "\n\ngo 1.24\n\n" + more + "\n"
}

var goApp = testbed.Files{
	"go.mod": goModule("app", `toolchain go1.99.0

require (
	example.com/a v1.0.0
	example.com/b v1.0.0
	example.com/near v0.0.0
)

replace example.com/near => ./near

replace example.com/b => example.com/c v1.0.0

tool example.com/near/gen`),
	"app.go":           "package app\n\nimport (\n\ta \"example.com/a\"\n\t_ \"example.com/near\"\n)\n\nconst A = a.Version\n",
	"app_test.go":      "package app\n\nimport (\n\t\"testing\"\n\n\t_ \"example.com/b\"\n)\n\nfunc TestA(t *testing.T) {}\n",
	"near/go.mod":      goModule("near", ""),
	"near/near.go":     "package near\n",
	"near/gen/main.go": "package main\n\nimport \"os\"\n\nfunc main() { os.Stdout.WriteString(\"made\\n\") }\n",
}

const goSnippet = "import (\n\"example.com/app\"\nb \"example.com/b\"\n)\nfmt.Println(app.A, b.Version)"

func TestAGoModule(t *testing.T) {
	folder, config := hostProject(t, goApp)
	server := goBed(t).WithConfig(config).Serve()
	server.Create("w", "go", testbed.Args{"mounts": []testbed.Args{{"source": folder, "target": "repo", "writable": true}}})
	testbed.Contains(t, strings.Join(server.InstallProject("w", "repo").Notes, "\n"), "no go.sum")
	server.Shell("w", "cd repo; go mod tidy")

	server.Create("s", "go", testbed.Args{"mounts": []testbed.Args{{"source": folder, "target": "repo"}}})
	wantResolved(t, server.InstallProject("s", "repo"), "example.com/a v1.0.0", "example.com/c v1.0.0")
	// With -v, a build names each package that it compiles.
	wantOutput(t, server.Shell("s", "cd repo; go build -v ./... 2>&1; go mod download; go mod verify; go mod tidy -diff; "+
		"go vet ./...; go test ./... >&2; go tool gen"),
		"example.com/near\nexample.com/app\nall modules verified\nmade")
	testbed.PrintsExactly("v1.0.0 v1.0.0\n")(t, server.Eval("s", goSnippet))

	server.Install("s", "example.com/d")
	testbed.PrintsExactly("v1.0.0 v1.1.0\n")(t, server.Eval("s", strings.Replace(goSnippet, "com/b", "com/d", 1)))
	server.Refused("sandbox_install", testbed.InstallArgs("s", "example.com/a@v1.1.0"), "install_failed", "has example.com/a at v1.0.0")
	server.Shell("s", "cp -R repo copy; cd copy; go get example.com/d")

	// The registry has no such module, and the vendor folder makes that harmless.
	server.Shell("s", "cp -R repo vendored; cd vendored; go mod vendor; sed -i 's|example.com/c|example.com/private|' go.mod go.sum vendor/modules.txt")
	testbed.Contains(t, strings.Join(server.InstallProject("s", "vendored").Notes, "\n"), "vendor folder")
	server.Shell("s", "cd vendored; go vet ./...")
	testbed.PrintsExactly("v1.0.0 v1.0.0\n")(t, server.Eval("s", goSnippet))
}

func TestAGoWorkspace(t *testing.T) {
	server := goBed(t).WithConfig("[packages]\ndeny = [\"example.com/d\"]\n").Serve()
	server.Create("s", "go")
	testbed.WriteFiles(server, "s", "repo/app", goApp)
	server.InstallProject("s", "repo/app")
	server.Shell("s", "cd repo/app; go mod tidy; cp -R . ../../bad; cd ..; go work init app; mkdir cmd; cd cmd; go mod init example.com/cmd; go work use .")
	testbed.WriteText(server, "s", "repo/cmd/main.go", "package main\n\nimport \"example.com/app\"\n\nfunc main() { println(app.A) }\n")
	before := server.Shell("s", fingerprint)
	wantResolved(t, server.InstallProject("s", "repo"), "example.com/a v1.0.0", "example.com/c v1.0.0")

	for _, test := range []struct{ manifest, code, phrase string }{
		{goModule("app", "require example.com/a v1.1.0"), "install_failed", "example.com/a@v1.1.0: missing go.sum entry"},
		{goModule("app", "require example.com/a v1.1.0"), "install_failed", `Run "go mod tidy"`},
		{goModule("app", "replace example.com/a => ../repo/app"), "invalid_argument", "outside the project"},
		{goModule("app", "require example.com/x v0.0.0\nreplace example.com/x => ./x"), "install_failed", "submodule"},
		{goModule("app", "require"), "invalid_argument", "go.mod is not valid"},
		{"module app\ngo 1.99\n", "install_failed", "No newer Go could be fetched"},
	} {
		testbed.WriteText(server, "s", "bad/go.mod", test.manifest)
		server.Refused("sandbox_install", testbed.ProjectArgs("s", "bad"), test.code, test.phrase)
	}
	testbed.WriteFiles(server, "s", "denied", testbed.Files{"go.mod": goModule("app", "require example.com/d v1.0.0 // indirect")})
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "denied"), "blocked", "the dependency example.com/d")

	wantOutput(t, server.Shell("s", "cd repo; go mod download; go vet ./app/...; go run ./cmd 2>&1"), "v1.0.0")
	testbed.PrintsExactly("v1.0.0 v1.0.0\n")(t, server.Eval("s", goSnippet))
	wantOutput(t, server.Shell("s", fingerprint), strings.TrimSpace(before))
}
