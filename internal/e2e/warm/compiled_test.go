//go:build e2e

package warm

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestOptimizeBuildsRustAsARelease(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	server := bed.Serve()
	server.Create("s", "rust")
	// Without optimisation, each of these calls takes a frame of the stack.
	const deep = `fn down(n: u64) -> u64 { if n == 0 { 7 } else { down(n - 1) } }
fn main() { println!("{} {}", down(std::hint::black_box(100_000_000)), cfg!(debug_assertions)); }`
	testbed.Contains(t, server.Eval("s", deep).Stderr, "overflowed its stack")
	testbed.PrintsExactly("7 false\n")(t, server.Eval("s", deep, testbed.Args{"optimize": true}))
	testbed.Contains(t, bed.Must("run", "-l", "rust", "--optimize", "-c", deep), "7 false")
}

func TestASessionReusesAProgramUnlessItsInputsHaveChanged(t *testing.T) {
	for language, c := range map[string]struct{ plain, readsFile string }{
		"go":   {`fmt.Println("built")`, "package main\nimport _ \"embed\"\nimport \"fmt\"\n//go:embed data\nvar data string\nfunc main() { fmt.Print(data) }"},
		"rust": {`println!("built");`, `print!("{}", include_str!("data"));`},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			server := testbed.New(t).Serve()
			server.Create("s", language)
			testbed.PrintsExactly("built\n")(t, server.Eval("s", c.plain))
			server.Eval("s", `printf '#!/bin/sh\necho kept\n' | tee /ctrbox/call/programs/*`, testbed.Args{"language": "bash"})
			testbed.PrintsExactly("kept\n")(t, server.Eval("s", c.plain))
			testbed.PrintsExactly("built\n")(t, server.Eval("s", c.plain, testbed.Args{"env": testbed.Files{"A": "1"}}))
			for _, data := range []string{"one", "two"} {
				testbed.PrintsExactly(data)(t, server.Eval("s", c.readsFile, testbed.Args{"files": testbed.Files{"data": data}}))
			}
		})
	}
}
