package rustwrap

import (
	"strings"
	"testing"
)

// In a case's want, FALLIBLE and SHOW stand for the longer insertions. An empty want is the source itself.
var cases = []struct {
	name, source, want string
	kind               Kind
}{
	{"whole program", "fn f() {}\n#[tokio::main]\npub async fn main() {}", "", Program},
	{"no main", "#![no_main]\nfn f() {}", "", Program},
	{"open bracket", "f(;", "", Program},
	{"statement", "f();", "fn main(){f();\n}", Program},
	{"comment at the end", `println!("a") // b`, "fn main(){println!(\"a\") // b\n;}", Program},
	{"main in text", "/* /* */ fn main() {} */ f(r#\"\"fn main(){\"#, '{', '\\'');",
		"fn main(){/* /* */ fn main() {} */ f(r#\"\"fn main(){\"#, '{', '\\'');\n}", Program},
	{"items around", "use a::{b};\n\nf();\nfn f<'a>(_: A<{ 1 }>) {}", "use a::{b};\nfn main(){\nf();}\nfn f<'a>(_: A<{ 1 }>) {}\n", Program},
	{"item between", "struct A;\nf();\nstruct B;\nf();", "fn main(){struct A;\nf();\nstruct B;\nf();\n}", Program},
	{"item after a block", "if a {} else {}\nfn f() {}", "fn main(){if a {} else {};}\nfn f() {}\n", Program},
	{"inner attribute", "#![allow(unused)]\nf();", "#![allow(unused)]fn main(){\nf();\n}", Program},
	{"inner comment", "//! Hi.\nf();", "//! Hi.\nfn main(){f();\n}", Program},
	{"late module", "f();\nmod a;\nf();", "fn main(){f();\n      \nf();\n}\nmod a;", Program},
	{"question punctuation", "f()?;", "FALLIBLEf()?;\n;::std::result::Result::Ok(())}", Program},
	{"ends in Ok", "f()?;\nOk(())", "FALLIBLEf()?;\nOk(())\n}", Program},
	{"question punctuation in a helper", "return;\nfn f() { g()? }", "fn main(){return;}\nfn f() { g()? }\n", Program},
	{"last value", "let a = 1;\na + 1", "fn main(){let a = 1;\nlet _v=&(a + 1\n);SHOW;}", Program},
	{"last let", "let a = 1", "fn main(){let a = 1\n;}", Program},
	{"pattern with braces", "if let A { b } = c { d }", "fn main(){if let A { b } = c { d }\n;}", Program},
	{"macros with paths", "use ::a;\n::std::thread_local! {}\na::b! {}", "use ::a;\n::std::thread_local! {}fn main(){\na::b! {}\n;}", Program},
	{"tests", "make!(a);\nmod tests { #[test] fn t() {} }", "", Tests},
	{"async tests", "#[tokio::test]\nasync fn t() {}", "", Tests},
	{"cfg is no test", "#[cfg(test)] const A: [u8; 1] = [test];", "#[cfg(test)] const A: [u8; 1] = [test];\nfn main() {}", Declarations},
}

func TestWrap(t *testing.T) {
	expand := strings.NewReplacer("FALLIBLE", fallibleOpening, "SHOW", showValue)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			want := expand.Replace(c.want)
			if want == "" {
				want = c.source
			}
			if got := Wrap(c.source); got.Source != want || got.Kind != c.kind {
				t.Errorf("got kind %d, %q\nwant kind %d, %q", got.Kind, got.Source, c.kind, want)
			}
		})
	}
}

func TestCrates(t *testing.T) {
	source := "extern crate a; use b::{c, d}; use std::io; mod e; c::f(); e::f(); io::f(); u8::MAX; Vec::new(); x.parse::<u8>(); g::h::i();"
	if got := strings.Join(Wrap(source).Crates, " "); got != "a b g" {
		t.Errorf("got %q", got)
	}
}

func TestHostileSourceGrowsLinearly(t *testing.T) {
	for _, unit := range []string{"(", "}", "#", "/*", "'", `r#"`, `"#`, "a;mod b;", "pub ", "a::", "\xff"} {
		source := strings.Repeat(unit, (1<<18)/len(unit))
		if size := len(Wrap(source).Source); size < len(source) || size > 3*len(source) {
			t.Errorf("%q: %d bytes became %d", unit, len(source), size)
		}
	}
}

// FuzzWrap checks that no source panics or loses a line, and that its brackets stay balanced.
func FuzzWrap(f *testing.F) {
	for _, c := range cases {
		f.Add(c.source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		wrapped := Wrap(source)
		if strings.Count(wrapped.Source, "\n") < strings.Count(source, "\n") {
			t.Errorf("%q lost lines as %q", source, wrapped.Source)
		}
		if wrapped.Extensible && !split(wrapped.Source, func(piece) {}) {
			t.Errorf("%q was left open as %q", source, wrapped.Source)
		}
	})
}
