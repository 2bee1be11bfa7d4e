//go:build e2e

package projects

import (
	"fmt"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// rustBed has a registry with crates at 1.0.0. upper needs lower, native has C code, and shout is a procedural macro.
func rustBed(t *testing.T) (*testbed.Bed, *testbed.Registry) {
	bed, registry := testbed.NewWithRegistry(t)
	add := func(name, code string, more testbed.Files, needs ...string) {
		registry.AddCrate(testbed.Release{Name: name, Version: "1.0.0", Code: code, Needs: needs}, more)
	}
	for _, name := range []string{"checks", "helper", "patched", "spare"} {
		add(name, "", nil)
	}
	add("lower", `pub struct Thing; pub const EXTRA: bool = cfg!(feature = "extra");`, nil)
	add("upper", "pub fn make() -> lower::Thing { lower::Thing }", nil, "lower")
	add("beside", "pub fn take(_: lower::Thing) -> u8 { 7 }", testbed.Files{"src/main.rs": `fn main() { println!("beside") }`}, "lower")
	add("shout", "", testbed.Files{
		"Cargo.toml": "[lib]\nproc-macro = true\n",
		"src/lib.rs": "use proc_macro::TokenStream;\n#[proc_macro] pub fn same(input: TokenStream) -> TokenStream { input }",
	})
	add("native", `extern "C" { pub fn answer() -> i32; }`, testbed.Files{
		"answer.c": "int answer(void) { return 42; }",
		"build.rs": `fn main() {
			let script = "cc -c -fPIC answer.c -o $OUT_DIR/a.o && ar rc $OUT_DIR/libanswer.a $OUT_DIR/a.o";
			assert!(std::process::Command::new("sh").args(["-c", script]).status().unwrap().success());
			println!("cargo:rerun-if-changed=answer.c\ncargo:rustc-link-lib=static=answer\ncargo:rustc-link-search={}", std::env::var("OUT_DIR").unwrap());
		}`,
	})
	return bed.With(t, registry.CargoMirror(t)), registry
}

func crate(name, more string) string {
	return fmt.Sprintf("[package]\nname = %q\nversion = \"1.0.0\"\nedition = \"2021\"\n%s\n", name, more)
}

var cargoWorkspace = testbed.Files{
	"Cargo.toml": crate("app", `[workspace]
members = ["crates/*"]
[workspace.dependencies]
lower = "1"
[dependencies]
upper = "1"
shout = "1"
patched = "1"
inner = { path = "crates/inner" }
[dev-dependencies]
lower = { workspace = true, features = ["extra"] }
[build-dependencies]
helper = "1"
[patch.crates-io]
patched = { path = "forks/patched" }
[profile.dev.package.lower]
opt-level = 1
[lints.rust]
missing_docs = "warn"`),
	"build.rs":                 `fn main() { println!("cargo:rustc-env=HELPER={}", helper::VERSION) }`,
	"src/main.rs":              `fn main() { println!("{} {} {} {}", shout::same!(upper::VERSION), env!("HELPER"), patched::FORK, inner::answer()) }`,
	"tests/all.rs":             "#[test] fn extra() { assert!(lower::EXTRA && cfg!(ours)) }",
	"crates/inner/Cargo.toml":  crate("inner", "[dependencies]\nnative = \"1\"\nlower.workspace = true\n[dev-dependencies]\nchecks = \"1\""),
	"crates/inner/src/lib.rs":  "pub fn answer() -> i32 { unsafe { native::answer() } }\npub fn take(_: lower::Thing) {}",
	"forks/patched/Cargo.toml": crate("patched", ""),
	"forks/patched/src/lib.rs": `pub const FORK: &str = "fork";`,
	"rust-toolchain.toml":      "[toolchain]\nchannel = \"1.70.0\"\n",
	".cargo/config.toml": `build.rustflags = ["--cfg", "ours", "-Awarnings"]
source.crates-io.replace-with = "ours"
source.ours.registry = "sparse+http://index.invalid/"`,
}

// wantCompiled runs Cargo in the folder repo, and checks which crates it compiles.
func wantCompiled(server *testbed.Server, session, command string, want ...string) {
	server.T.Helper()
	output := server.Shell(session, "cd repo; "+command+" 2>&1")
	var got []string
	for _, match := range regexp.MustCompile(`Compiling (\S+)`).FindAllStringSubmatch(output, -1) {
		got = append(got, match[1])
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		server.T.Errorf("%s compiled %v, not %v:\n%s", command, got, want, output)
	}
}

// hostProject writes files into a new folder of an ordinary user, and returns that with a configuration that offers it.
func hostProject(t *testing.T, files testbed.Files) (folder, config string) {
	folder = t.TempDir()
	for name, content := range files {
		testbed.WriteHostFile(t, filepath.Join(folder, name), content)
	}
	if output, err := exec.CommandContext(t.Context(), "chown", "-R", "4321:4321", folder).CombinedOutput(); err != nil {
		t.Fatal(err, string(output))
	}
	return folder, fmt.Sprintf("[[mounts]]\npath = %q\nwritable = true\n", folder)
}

const fingerprint = "cd repo; find . -type f -exec sha1sum {} + | sort"

func TestACargoWorkspace(t *testing.T) {
	bed, registry := rustBed(t)
	folder, config := hostProject(t, with(cargoWorkspace, testbed.Files{"target/debug/app": "not for Linux"}))
	server := bed.WithConfig(config).Serve()
	server.Create("s", "rust", testbed.Args{"mounts": []testbed.Args{{"source": folder, "target": "repo"}}})
	installed := server.InstallProject("s", "repo")
	testbed.Contains(t, strings.Join(installed.Notes, "\n"), "asks for Rust 1.70.0", "CARGO_TARGET_DIR")
	// The folder is read-only, and has no lock file.
	wantCompiled(server, "s", "cargo test --locked", "app", "inner", "patched")

	testbed.WriteHostFile(t, filepath.Join(folder, "Cargo.lock"), server.Shell("s", "cat /ctrbox/packages/cargo/Cargo.lock"))
	registry.PublishCrate("upper", "1.1.0")
	server.Create("w", "rust", testbed.Args{"mounts": []testbed.Args{{"source": folder, "target": "repo", "writable": true}}})
	before := server.Shell("w", fingerprint)
	wantResolved(t, server.InstallProject("w", "repo"), "checks 1.0.0", "helper 1.0.0", "lower 1.0.0", "native 1.0.0", "shout 1.0.0", "upper 1.0.0")
	wantCompiled(server, "w", "cargo build", "app", "inner", "patched")
	wantCompiled(server, "w", "cargo test --locked --workspace", "app", "inner")
	wantOutput(t, server.Shell("w", "cd repo; cargo run -q"), "1.0.0 1.0.0 fork 42")
	testbed.PrintsExactly("42 1.0.0\n")(t, server.Eval("w", `println!("{} {}", unsafe { native::answer() }, shout::same!(checks::VERSION));`))
	testbed.PrintsExactly("42 fork\n")(t, server.Eval("w", `inner::take(upper::make()); println!("{} {}", inner::answer(), patched::FORK);`))

	server.Install("w", "beside")
	testbed.PrintsExactly("7\n")(t, server.Eval("w", `println!("{}", beside::take(upper::make()));`))
	wantOutput(t, server.Shell("w", "beside; cd repo; cargo run -q --locked"), "beside\n1.0.0 1.0.0 fork 42")
	server.Refused("sandbox_install", testbed.InstallArgs("w", "upper@1.1.0"), "install_failed", "upper")
	wantOutput(t, server.Shell("w", fingerprint), strings.TrimSpace(before))
}

func TestWhatCargoCannotInstallIsNamed(t *testing.T) {
	other := testbed.NewMockHost(t, httptest.NewServer)
	bed, registry := rustBed(t)
	registry.AddCrate(testbed.Release{Name: "broken", Version: "1.0.0"}, testbed.Files{"build.rs": `fn main() { panic!("no library") }`})
	server := bed.WithConfig(admitLoopback + "deny = [\"lower\"]\n").Serve()
	server.Create("s", "rust")
	testbed.WriteFiles(server, "s", "repo", testbed.Files{
		"Cargo.toml": crate("app", "[dependencies]\nspare = \"1\"\nnear = { path = \"near\" }"), "src/main.rs": "fn main() {}",
		"near/Cargo.toml": crate("near", ""), "near/src/lib.rs": "pub const ONE: u8 = 1;",
	})
	server.InstallProject("s", "repo")
	testbed.PrintsExactly("1\n")(t, server.Eval("s", `println!("{}", near::ONE);`))

	server.Shell("s", "mkdir bad; cd repo; cargo generate-lockfile; cp -R . ../bad")
	for _, test := range []struct{ more, code, phrase string }{
		{"[dependencies]\nhelper = \"1\"", "install_failed", "Cargo.lock is out of date for: helper near spare"},
		{"[dependencies]\nx = { git = \"" + other.URL + "/x\" }", "blocked", "`x`"},
		{"[dependencies]\nx = { git = \"file:///workspace/repo\" }", "invalid_argument", "not HTTP"},
		{"[dependencies]\nx = { version = \"1\", registry = \"ours\" }", "invalid_argument", `the registry "ours"`},
		{"[target.'cfg(unix)'.dependencies]\nx = { path = \"../repo\" }", "invalid_argument", "outside the project"},
		{"[dependencies]\nx = { path = \"x\" }", "install_failed", "submodule"},
		{"[dependencies]\nx.workspace = true", "install_failed", "root of its workspace"},
	} {
		testbed.WriteText(server, "s", "bad/Cargo.toml", crate("app", test.more))
		server.Refused("sandbox_install", testbed.ProjectArgs("s", "bad"), test.code, test.phrase)
	}
	server.Shell("s", "rm bad/Cargo.lock")
	testbed.WriteText(server, "s", "bad/Cargo.toml", crate("app", "[dependencies]\nupper = \"1\""))
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "bad"), "blocked", "the dependency lower")
	testbed.WriteText(server, "s", "bad/Cargo.toml", crate("app", `rust-version = "1.999"`))
	server.Refused("sandbox_install", testbed.ProjectArgs("s", "bad"), "install_failed", "requires rustc 1.999", "images update")
	if count := other.Requests.Load(); count > 0 {
		t.Errorf("the other host got %d requests", count)
	}
	wantCompiled(server, "s", "cargo build --locked", "app")

	testbed.WriteText(server, "s", "bad/Cargo.toml", crate("app", "[dependencies]\nbroken = \"1\""))
	testbed.Contains(t, strings.Join(server.InstallProject("s", "bad").Notes, "\n"), "Not compiled ahead: broken", "apt")
}

func TestACrateFromAListedGitHost(t *testing.T) {
	host := serveGit(t, testbed.Files{"Cargo.toml": crate("remote", ""), "src/lib.rs": "pub const ONE: u8 = 1;"})
	bed, _ := rustBed(t)
	server := bed.WithConfig(admitLoopback + fmt.Sprintf("hosts = [%q]\n", host.Listener.Addr())).Serve()
	server.Create("s", "rust")
	testbed.WriteFiles(server, "s", "repo", testbed.Files{
		"Cargo.toml":  crate("app", fmt.Sprintf("[dependencies]\nspare = \"1\"\nremote = { git = \"%s/.git\", branch = \"main\" }", host.URL)),
		"src/main.rs": "fn main() { assert_eq!(remote::ONE, 1) }",
	})
	wantResolved(t, server.InstallProject("s", "repo"), "remote 1.0.0", "spare 1.0.0")
	wantCompiled(server, "s", "cargo run", "app")
}

// serveGit serves a repository with these files on loopback, at /.git.
func serveGit(t *testing.T, files testbed.Files) *httptest.Server {
	folder := t.TempDir()
	for name, content := range files {
		testbed.WriteHostFile(t, filepath.Join(folder, name), content)
	}
	commit := exec.CommandContext(t.Context(), "sh", "-c", "git init -qb main && git add . && git -c user.name=a -c user.email=a@b commit -qm all")
	commit.Dir = folder
	if output, err := commit.CombinedOutput(); err != nil {
		t.Fatal(err, string(output))
	}
	host := httptest.NewServer(&cgi.Handler{
		Path: "/usr/bin/git", Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + folder, "GIT_HTTP_EXPORT_ALL=1"},
	})
	t.Cleanup(host.Close)
	return host
}
