//go:build e2e

package languages

import (
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

var rustPackage = snippetFiles(map[string]string{
	"Cargo.toml": "[package]\nname = \"my-lib\"\nversion = \"0.1.0\"\nedition = \"2021\"\n",
	"src/lib.rs": "pub fn four() -> i32 { let unused = 1; 4 }\n#[test]\nfn works() {}\n",
})

func TestRustSnippets(t *testing.T) {
	runSnippets(t, "rust", map[string]snippet{
		"a statement alone, with no warning": {code: `let unused = 1; println!("a")`, stdout: "a\n"},
		"edition 2021 and a panic": {
			code: "async fn f() {}\nfn main() {\n    let _: u8 = 300i32.try_into().unwrap();\n}", exit: 101, shows: []string{"panicked at main.rs:3:"},
		},
		"overflow among statements": {
			code: "#![allow(unused)]\nlet mut n = 254u8;\nstruct A;\nfor _ in 0..2 { n += 1 }", exit: 101, shows: []string{"main.rs:4:17", "overflow"},
		},
		"a question mark and a last value": {code: "let n: i32 = \"2\".parse()?;\nfn twice(n: i32) -> i32 { n * 2 }\nvec![twice(n)]", stdout: "[4]\n"},
		"an error from a question mark":    {code: "\"x\".parse::<i32>()?;\nOk(())", exit: 1, shows: []string{"ParseIntError"}},
		"a last value without Debug":       {code: "struct A;\nA"},
		"input and variables": {
			code: `print!("{}{}", std::io::read_to_string(std::io::stdin())?, std::env::var("kit")?);`,
			more: testbed.Args{"stdin": "a", "env": map[string]string{"kit": "b"}}, stdout: "ab",
		},
		"a compile error":   {code: "let a = 1;\nlet b: i32 = \"\";", exit: 1, compileFailed: true, shows: []string{"--> main.rs:2:14"}},
		"a failing test":    {code: "fn one() -> i32 { 1 }\n#[test]\nfn t() { assert_eq!(one(), 2) }", exit: 101, shows: []string{"test t ... FAILED", "main.rs:3:"}},
		"only declarations": {code: "fn f() {}", shows: []string{"nothing ran"}},
		"its own allocator": {code: "#[global_allocator]\nstatic A: std::alloc::System = std::alloc::System;\nvec![1]", stdout: "[1]\n"},
		"a module's file": {
			code: "mod util;\nprint!(\"{}\", util::FOUR);", more: snippetFiles(map[string]string{"util.rs": "pub const FOUR: i32 = 4;"}), stdout: "4",
		},
		"a missing crate": {code: "use rand::Rng;", exit: 1, compileFailed: true, shows: []string{"`rand`"}},
		"300 KB":          {code: "let mut n = 0u32;\n" + strings.Repeat("n += 1; // "+strings.Repeat("-", 288)+"\n", 1000) + "n", stdout: "1000\n"},
	})
}

func TestRustSession(t *testing.T) {
	runSnippetsInSession(testbed.New(t).Serve(), "rust", nil,
		snippet{code: "my_lib::four()", more: rustPackage, stdout: "4\n"},
		snippet{code: "my_lib::five()", more: snippetFiles(map[string]string{"src/lib.rs": "pub fn five() -> i32 { 5 }"}), stdout: "5\n"},
		snippet{code: "loop {}", more: testbed.Args{"timeout": 1000}, exit: 124, shows: []string{}},
		snippet{code: "ls -A; cargo test -q >/dev/null && ls -A", more: snippetInBash, stdout: "Cargo.toml\nsrc\nCargo.lock\nCargo.toml\nsrc\n"},
	)
}
