//go:build e2e

package projects

import (
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// nodeBed has top, which needs leaf 1, and leaf 2. Each has a release that is newer than the locked one. It returns a reader of the lock files.
func nodeBed(t *testing.T) (*testbed.Bed, *testbed.Registry, func(name string) string) {
	bed, registry := testbed.NewWithRegistry(t)
	top := testbed.Release{
		Name: "top", Version: "1.0.0", Script: "echo built >built.txt", Code: `exports.leaf = require("leaf").version;`,
		Fields: testbed.Args{"dependencies": testbed.Args{"leaf": "^1.0.0"}, "bin": testbed.Args{"top": "cli.js"}},
		Files:  testbed.Files{"cli.js": "#!/usr/bin/env node\nconsole.log(require('./index.js').version, require('./index.js').leaf)"},
	}
	leaf := func(version string) string { return registry.AddNpm(testbed.Release{Name: "leaf", Version: version}) }
	hashes := strings.NewReplacer("TOP1", registry.AddNpm(top), "LEAF1", leaf("1.0.0"), "LEAF2", leaf("2.0.0"))
	top.Version = "1.1.0"
	_, _, _ = registry.AddNpm(top), leaf("1.1.0"), leaf("2.1.0")
	return bed, registry, func(name string) string {
		text, err := os.ReadFile("testdata/locks/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return hashes.Replace(string(text))
	}
}

// nodeWorkspace has the member lib. Its scripts fail anywhere but in the session, and its settings name a registry that does not exist.
func nodeWorkspace(lib, more string) testbed.Files {
	return testbed.Files{
		"package.json": fmt.Sprintf(`{"name": "app", "private": true, "workspaces": ["packages/*"], "dependencies": {"lib": %q}, "devDependencies": {"top": "^1.0.0"},
			"scripts": {"test": "top && node test.js", "postinstall": "cp packages/lib/made.js made.js"}%s}`, lib, more),
		"test.js": `console.log(require("lib"), require("fs").readFileSync(require.resolve("top/built.txt"), "utf8").trim(), require("./made.js"))`,
		"packages/lib/package.json": `{"name": "lib", "version": "1.0.0", "bin": {"lib": "cli.js"}, "dependencies": {"leaf": "^2.0.0"},
			"scripts": {"postinstall": "cp source.js made.js"}}`,
		"packages/lib/index.js":  `module.exports = require("leaf").version`,
		"packages/lib/source.js": `module.exports = "made"`,
		"packages/lib/cli.js":    "#!/usr/bin/env node\nconsole.log('lib')",
		".npmrc":                 "registry=https://registry.invalid/\nauto-install-peers=false\n",
		".gitignore":             "made.js\n",
	}
}

func nodeSession(server *testbed.Server, name, language string, files testbed.Files) {
	server.T.Helper()
	server.Create(name, language)
	testbed.WriteFiles(server, name, "repo", files)
}

func TestEachJavaScriptLockFileGetsWhatIsLocked(t *testing.T) {
	bed, registry, lock := nodeBed(t)
	server := bed.Serve()
	const hook = `throw new Error("the project's code ran")`
	for _, test := range []struct {
		name, language, tool, version, install string
		files                                  testbed.Files
	}{
		{"npm", "javascript", "", "", "npm ci", with(nodeWorkspace("*", ""), testbed.Files{"package-lock.json": lock("package-lock.json")})},
		{"pnpm", "javascript", "pnpm", "10.28.0", "pnpm install --frozen-lockfile", with(nodeWorkspace("workspace:*", ""), testbed.Files{
			"pnpm-lock.yaml": lock("pnpm-lock.yaml"), "pnpm-workspace.yaml": "packages: ['packages/*']\nregistry: https://registry.invalid/\n",
			".pnpmfile.cjs": `if (!__dirname.startsWith("/workspace")) ` + hook,
		})},
		{"yarn", "javascript", "yarn", "1.22.22", "yarn", with(nodeWorkspace("*", ""), testbed.Files{"yarn.lock": lock("yarn.lock")})},
		{"berry", "javascript", "@yarnpkg/cli-dist", "4.9.2", "yarn install --immutable", with(nodeWorkspace("workspace:*", ""), testbed.Files{
			"yarn.lock": lock("berry.lock"), ".yarnrc.yml": "yarnPath: .yarn/yarn-4.9.2.cjs\n", ".yarn/yarn-4.9.2.cjs": hook,
		})},
		{"bun", "typescript", "", "", "bun install", with(nodeWorkspace("workspace:*", `, "trustedDependencies": ["top"]`), testbed.Files{
			"bun.lock": lock("bun.lock"), "bunfig.toml": "[install]\nregistry = 'https://registry.invalid/'\n",
		})},
	} {
		t.Run(test.name, func(t *testing.T) {
			server, s, manager := server.In(t), test.name, strings.Fields(test.install)[0]
			if test.tool != "" {
				registry.CopyNpm(t, test.tool, test.version)
			}
			nodeSession(server, s, test.language, test.files)
			server.Shell(s, "cd repo; chmod +x packages/lib/cli.js; git init -q; git add .; git commit -qm first")
			installed := server.InstallProject(s, "repo")
			wantResolved(t, installed, "top 1.0.0", "leaf 2.0.0")
			testbed.Contains(t, strings.Join(installed.Notes, "\n"), "registry settings were ignored")
			testbed.Contains(t, server.Shell(s, fmt.Sprintf("cd repo; rm -r made.js node_modules/top; %s; %s run test; npx lib", test.install, manager)),
				"1.0.0 1.0.0\n2.0.0 built made\n", "\nlib\n")
			wantOutput(t, server.Shell(s, "top; cd repo; git status --porcelain; ! grep -rlF "+registry.URL()+" /ctrbox/packages/js/tree"), "1.0.0 1.0.0")
			wantOutput(t, server.Eval(s, `import top from "top"; console.log(top.leaf, require("lib"), require("top") === require("./repo/node_modules/top"))`).Stdout,
				"1.0.0 2.0.0 true")

			server.Shell(s, `sed -i 's/\^2.0.0/^2.1.0/' repo/packages/lib/package.json`)
			testbed.Contains(t, server.Eval(s, "(cd repo; "+test.install+")", testbed.Args{"language": "bash"}).Stderr,
				"lib/package.json has changed", `"project": "repo"`)
			server.Refused("sandbox_install", testbed.ProjectArgs(s, "repo"), "install_failed", "is out of date", manager+" install")
			wantOutput(t, server.Shell(s, "node -p 'require(`lib`)'"), "2.0.0")
		})
	}
}

func TestAJavaScriptProjectWithoutALockFile(t *testing.T) {
	bed, registry, _ := nodeBed(t)
	registry.AddNpm(testbed.Release{Name: "plugin", Version: "1.0.0", Code: `exports.top = require("top");`,
		Fields: testbed.Args{"peerDependencies": testbed.Args{"top": "*"}}})
	registry.AddNpm(testbed.Release{Name: "addon", Version: "1.0.0", Code: `exports.answer = require("./build/Release/addon.node");`, Files: testbed.Files{
		"binding.gyp": `{"targets": [{"target_name": "addon", "sources": ["addon.c"]}]}`,
		"addon.c":     "#include <node_api.h>\nNAPI_MODULE_INIT() { napi_value n; napi_create_int32(env, 42, &n); return n; }",
	}})
	server := bed.Serve()
	nodeSession(server, "s", "javascript", testbed.Files{"package.json": `{"dependencies": {"top": "1.0.0", "addon": "1"}}`})
	bash := testbed.Args{"language": "bash"}
	for _, command := range []string{"npm install", "npm ci"} {
		ran := server.Eval("s", "(cd repo && "+command+")", bash)
		if testbed.HasNote(t, ran, "sandbox_install", `"project": "repo"`); len(ran.Notes) != 1 {
			t.Errorf("%s gave %q", command, ran.Notes)
		}
	}
	wantResolved(t, server.InstallProject("s", "repo", "plugin"), "top 1.0.0", "addon 1.0.0", "plugin 1.0.0")
	wantOutput(t, server.Eval("s", `console.log(require("addon").answer, require("top").leaf, require("plugin").top === require("top"))`).Stdout, "42 1.1.0 true")
	server.Refused("sandbox_install", testbed.InstallArgs("s", "top@1.1.0"), "install_failed", "The project has top 1.0.0")

	ran := server.Eval("s", "(cd repo; echo 'throw 1' >node_modules/top/index.js; npm ci && npm install --no-audit && npx top && ls)", bash)
	if testbed.Contains(t, ran.Stdout, "1.0.0 1.1.0\nnode_modules\npackage.json\n"); len(ran.Notes) > 0 {
		t.Errorf("the notes are %q", ran.Notes)
	}
	server.Shell("s", `cd repo; sed -i 's/"1.0.0"/"1.1.0"/' package.json; npm pkg set scripts.prepare='echo no luck; false'`)
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "repo"), "install_failed", "dependencies are installed", "no luck", "prepare script")
	testbed.HasNote(t, server.Eval("s", "1"), "top 1.0.0 is already loaded")
}

func TestPatchesAndFoldersOfAJavaScriptProject(t *testing.T) {
	bed, registry, _ := nodeBed(t)
	registry.CopyNpm(t, "pnpm", "10.28.0")
	server := bed.Serve()
	nodeSession(server, "s", "javascript", testbed.Files{
		"package.json": `{"packageManager": "pnpm@10.28.0+sha512.00", "dependencies": {"leaf": "2.0.0", "own": "file:vendor/own"},
			"pnpm": {"patchedDependencies": {"leaf@2.0.0": "patches/leaf.patch"}}}`,
		"patches/leaf.patch": "diff --git a/index.js b/index.js\n--- a/index.js\n+++ b/index.js\n@@ -1,2 +1,2 @@\n" +
			"-exports.version = \"2.0.0\";\n+exports.version = \"patched\";\n \n",
		"vendor/own/package.json": `{"name": "own", "version": "1.0.0", "main": "main.js", "dependencies": {"leaf": "1.0.0"}}`,
		"vendor/own/main.js":      `module.exports = require("leaf").version`,
	})
	server.InstallProject("s", "repo")
	wantOutput(t, server.Eval("s", `console.log(require("leaf").version, require("own"))`).Stdout, "patched 1.0.0")
}

func TestAMountedProjectKeepsItsOwnNodeModules(t *testing.T) {
	bed, _, lock := nodeBed(t)
	folder := t.TempDir()
	const own = `throw new Error("built for macOS")`
	for name, content := range with(nodeWorkspace("*", ""), testbed.Files{
		"package-lock.json": lock("package-lock.json"), "node_modules/top/index.js": own, "packages/lib/node_modules/leaf/index.js": own,
	}) {
		testbed.WriteHostFile(t, filepath.Join(folder, name), content)
	}
	onHost := func(script string) string {
		output, err := exec.CommandContext(t.Context(), "sh", "-ec", `cd "$0"; `+script, folder).CombinedOutput()
		if err != nil {
			t.Fatal(err, string(output))
		}
		return string(output)
	}
	onHost("chown -R 4321:4321 .")
	server := bed.WithConfig(fmt.Sprintf("[[mounts]]\npath = %q\nwritable = true\n", folder)).Serve()
	server.Create("s", "javascript", testbed.Args{"mounts": []testbed.Args{{"source": folder, "target": "mine", "writable": true}}})
	server.InstallProject("s", "mine")
	testbed.Contains(t, server.Shell("s", "cd mine; rm -r node_modules/*; npm ci; npm test"), "1.0.0 1.0.0\n2.0.0 built made\n")
	wantOutput(t, onHost("find node_modules packages/lib/node_modules ! -type d -exec cat {} +"), own+own)
}

func TestWhatAJavaScriptProjectMayNotInstall(t *testing.T) {
	other := testbed.NewMockHost(t, httptest.NewServer)
	bed, registry, lock := nodeBed(t)
	registry.AddNpm(testbed.Release{Name: "broken", Version: "1.0.0", Script: "echo no download; false"})
	server := bed.WithConfig(admitLoopback).Serve()
	server.Create("s", "javascript")
	needs := func(spec string) testbed.Files {
		return testbed.Files{"package.json": fmt.Sprintf(`{"dependencies": {"x": %q}}`, spec)}
	}
	locked := func(old, replacement string) testbed.Files {
		return with(nodeWorkspace("*", ""), testbed.Files{"package-lock.json": strings.Replace(lock("package-lock.json"), old, replacement, 1)})
	}
	const leaf = "https://registry.invalid/leaf/-/leaf-1.0.0.tgz"
	for i, test := range []struct {
		files   testbed.Files
		code    string
		phrases []string
	}{
		{needs(other.URL + "/x.tgz"), "blocked", []string{"x comes from", "packages.hosts"}},
		{needs("git+" + other.URL + "/x.git"), "blocked", []string{"x comes from", "packages.hosts"}},
		{locked(leaf, other.URL+"/leaf.tgz"), "blocked", []string{"leaf comes from", "packages.hosts"}},
		{locked(leaf, strings.ReplaceAll(leaf, "1.0.0", "1.1.0")), "install_failed", []string{"integrity"}},
		{needs("file:../other"), "invalid_argument", []string{"../other", "outside the project"}},
		{testbed.Files{"package.json": `{"workspaces": ["../*"]}`}, "invalid_argument", []string{"outside the project"}},
		{testbed.Files{"package.json": `{"patchedDependencies": {"x": ".pnpmfile.cjs"}}`}, "invalid_argument", []string{"end in .patch"}},
		{with(needs("exec:./x.js"), testbed.Files{".yarnrc.yml": ""}), "install_failed", []string{"none of the project's code"}},
		{needs("npm:broken@1"), "install_failed", []string{"no download", "ignore-scripts"}},
		{testbed.Files{"package.json": "{"}, "invalid_argument", []string{"package.json is not a JSON object"}},
	} {
		testbed.WriteFiles(server, "s", fmt.Sprint(i), test.files)
		server.Refused("sandbox_install", testbed.ProjectArgs("s", fmt.Sprint(i)), test.code, test.phrases...)
	}
	if count, layers := other.Requests.Load(), bed.Layers(); count > 0 || len(layers) > 0 {
		t.Errorf("the other host got %d requests, and the cache has %v", count, layers)
	}
}

func TestPackageRulesCoverAJavaScriptLockFile(t *testing.T) {
	bed, registry, lock := nodeBed(t)
	server := bed.WithConfig("[packages]\ndeny = [\"leaf\"]\n").Serve()
	nodeSession(server, "s", "javascript", with(nodeWorkspace("*", ""), testbed.Files{"package-lock.json": lock("package-lock.json")}))
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "repo"), "blocked", "the dependency leaf", "packages.deny")
	if count := registry.Requests("leaf-1.0.0.tgz"); count > 0 {
		t.Errorf("leaf was fetched %d times", count)
	}
	testbed.WriteFiles(server, "s", "disguised", testbed.Files{
		"package.json": `{"dependencies": {"harmless": "1"}}`,
		"package-lock.json": `{"lockfileVersion": 3, "packages": {"": {"dependencies": {"harmless": "1"}},
			"node_modules/harmless": {"version": "1.0.0", "resolved": "https://registry.invalid/leaf/-/leaf-1.0.0.tgz"}}}`,
	})
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "disguised"), "blocked", "the dependency leaf", "packages.deny")
}

func TestAListedHostSuppliesAJavaScriptDependency(t *testing.T) {
	other := testbed.NewRegistry()
	t.Cleanup(other.Close)
	other.AddNpm(testbed.Release{Name: "far", Version: "1.0.0"})
	bed, _, _ := nodeBed(t)
	server := bed.WithConfig(admitLoopback + fmt.Sprintf("hosts = [%q]\n", strings.TrimPrefix(other.URL(), "http://"))).Serve()
	nodeSession(server, "s", "javascript", testbed.Files{"package.json": fmt.Sprintf(`{"dependencies": {"far": "%s/npm/far/-/far-1.0.0.tgz"}}`, other.URL())})
	wantResolved(t, server.InstallProject("s", "repo"), "far 1.0.0")
}
