//go:build e2e

package languages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

const (
	only2024 = "fn ch(s: &str) -> impl Iterator<Item = char> { s.chars() }\n"
	only2021 = "let gen = 1;\ngen"
	// showsEdition compiles in every edition. The items of an array are values from 2021 on, and those of a boxed slice from 2024 on.
	showsEdition = "fn size<T>(_: T) -> usize { std::mem::size_of::<T>() }\n" +
		"let boxed: Box<[u8]> = Box::new([1]);\n(size([1u8].into_iter().next().unwrap()), size(boxed.into_iter().next().unwrap()))"
)

func rustManifest(lines string) testbed.Args {
	manifest := "[package]\nname = \"my-lib\"\nversion = \"0.1.0\"\n" + lines
	return snippetFiles(map[string]string{"Cargo.toml": manifest, "src/lib.rs": "pub const A: &str = \"ab\";"})
}

func TestRustEditions(t *testing.T) {
	newest := rustManifest("edition = \"2024\"\n")
	inherited := rustManifest("edition.workspace = true\n\n[workspace.package]\nedition='2024' # \"2018\"\n\n[package.metadata]\nedition = \"2015\"\n")
	runSnippets(t, "rust", map[string]snippet{
		"the manifest's":            {code: only2024 + `ch("ab").count()`, more: newest, stdout: "2\n"},
		"the manifest's, by Cargo":  {code: only2024 + "ch(my_lib::A).count()", more: newest, stdout: "2\n"},
		"an inherited one":          {code: showsEdition, more: inherited, stdout: "(1, 1)\n"},
		"an old one":                {code: "\"1\".parse::<u8>()?;\n" + showsEdition, more: rustManifest("edition = \"2015\"\n"), stdout: "(8, 8)\n"},
		"another than the manifest": {code: only2021, more: newest, shows: []string{"1\n", "does not compile in edition 2024", "built in edition 2021"}},
		"2021 by default":           {code: showsEdition, stdout: "(1, 8)\n"},
		"2021 without a manifest":   {code: only2021, stdout: "1\n"},
		"2024 without a manifest":   {code: only2024 + `ch("ab").count()`, stdout: "2\n"},
		"an error in 2024's code": {
			code: only2024 + "let a: u8 = \"\";", exit: 1, compileFailed: true, shows: []string{"mismatched types", "due to 1 previous error"},
		},
	})
}

func TestRustSessionFollowsTheManifestsEdition(t *testing.T) {
	runSnippetsInSession(testbed.New(t).Serve(), "rust", nil,
		snippet{code: only2024 + `ch("ab").count()`, stdout: "2\n"},
		snippet{code: showsEdition, more: rustManifest("edition = \"2024\"\n"), stdout: "(1, 1)\n"},
		snippet{code: showsEdition, more: rustManifest("edition = \"2021\"\n"), stdout: "(1, 8)\n"},
	)
}

func TestRustStatementsAwait(t *testing.T) {
	const (
		helper = "async fn two() -> u8 { 2 }\n"
		sleeps = "tokio::time::sleep(std::time::Duration::from_millis(1)).await;\ntokio::spawn(async { 2 }).await?"
		flavor = "async {}.await;\ntokio::runtime::Handle::current().runtime_flavor()"
	)
	server, tokio := testbed.New(t).Serve(), testbed.Args{"packages": []string{"tokio[rt-multi-thread,time,macros]@1"}}
	for _, s := range []snippet{
		{code: helper + "two().await", stdout: "2\n"},
		{code: helper + "two().await;\npanic!()", exit: 101, shows: []string{"main.rs:3:1"}},
		{code: helper + "fn f() { two().await; }\ntwo().await;", exit: 1, compileFailed: true, shows: []string{"main.rs:2:16", "due to 1 previous error"}},
		{code: sleeps, exit: 1, compileFailed: true, shows: []string{`["tokio[full]"]`}},
		{code: sleeps, more: tokio, stdout: "2\n"},
		{code: flavor, more: testbed.Args{"packages": []string{"tokio[rt]@1"}}, stdout: "CurrentThread\n"},
		{code: helper + "two().await", more: testbed.Args{"packages": []string{"tokio@1"}}, stdout: "2\n"},
	} {
		s.check(server, testbed.Args{"language": "rust"})
	}
	runSnippetsInSession(server, "rust", tokio,
		snippet{code: flavor, stdout: "MultiThread\n"},
		snippet{code: helper + "tokio::join!(two(), two())", stdout: "(2, 2)\n"},
		snippet{code: only2024 + helper + "mod util;\ntwo().await + util::A",
			more: snippetFiles(map[string]string{"util.rs": "pub const A: u8 = 1;"}), stdout: "3\n"},
		// Statements that start a runtime of their own must not be inside another.
		snippet{code: helper + "tokio::runtime::Runtime::new()?.block_on(async { two().await })", stdout: "2\n"},
		snippet{code: flavor, more: rustManifest("edition = \"2024\"\n[dependencies]\ntokio = { version = \"1\", features = [\"rt\"] }\n"),
			stdout: "CurrentThread\n"},
	)
}
