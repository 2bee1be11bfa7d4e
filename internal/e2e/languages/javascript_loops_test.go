//go:build e2e

package languages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestScriptSessionLoopsGiveWhatAFileWould(t *testing.T) {
	scriptEngines(t, testbed.New(t), func(t *testing.T, server *testbed.Server, language string) {
		server.Create(language, language)
		for _, source := range []string{
			"let a = 0.5, b = 0; const n = 5\nfor (let i = 0; i < n; i++) a = b = a + Math.sqrt(i)\nconsole.log(a, b)",
			"let a = 0, b = 1; for (var i = 0; i < 9; i++) [a, b] = [b, a + b]; console.log(a, b, i)",
			"let a = 0, b = 0, list = [0]\nwhile (a < 3) {\n  a++\n  ++b\n  ++list[0]\n  list[a] = b--\n}\nconsole.log(a, b, list.join())",
			"let a = 3, b = 0, c = 0; for (; a--;) { b += c++; if (b) c--; else ++b }\ndo a++\nwhile (a < 3); console.log(a, b, c)",
			"let a = 1, b = 5; for (const k in {p: 1}) { let c = 1, b = 2; b += c; a <<= b; a >>>= 1 } console.log(a, b)",
			"let a = '', b = 1n, name = -0; for (let i = 0; i < 2; i++) { a += `${b *= 3n}`; name *= 2 } console.log(a, b, name)",
			"let a = 0; function bump() { a += 10 } for (let i = 0; i < 2; i++) { a++; bump() } console.log(a)",
			"let a = 0; function twice(x) { return 2 * x } for (let i = 0; i < 4; i++) a += twice(i); console.log(a)",
			"let a = 0, b = 0; const o = {get next() { return a++ }}; while (a < 3) b += o.next; console.log(a, b)",
			"let a = 0, b; for (a in [7, 8]) b = {a}; console.log(a, b.a)",
		} {
			want := server.Run(language, source)
			if got := server.Eval(language, source); want.Stdout == "" || got.Stdout != want.Stdout || got.ExitCode != 0 {
				t.Errorf("%s\n got %s\nwant %s", source, got.Text(), want.Text())
			}
		}
		scriptCalls(t, server, language, []scriptCase{
			{code: "let sum = 0.5, turns = 0; const seen = [0]; for (;;) { seen[0] = turns; turns++; sum += 1 }", args: testbed.Args{"timeout": 300}, exit: 124},
			{code: "turns > 1000 && Math.abs(turns - seen[0]) <= 1 && Math.abs(sum - turns) <= 1", result: "true"},
			{code: "let at = 0\nfor (;;) if ((at += 1) > 4) at = null.x", stderr: []string{"TypeError", "s:2:"}, exit: 1},
			{code: "const grow = () => ++at; grow()", result: "6"},
			{code: "let at = 0; for (let i = 0; i < 2; i++) { at += 10; grow() }; at", result: "22"},
			{code: "const fixed = 1; let other = 0; for (;;) fixed += ++other", stderr: []string{"TypeError"}, exit: 1},
		})
	})
}
