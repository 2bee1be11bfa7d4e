//go:build e2e

package languages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestTypeScriptSyntax(t *testing.T) {
	const language = "typescript"
	server := testbed.New(t).Serve()
	cases := []scriptCase{
		{
			code: "enum Color { Red, Green }\nnamespace Shapes { export const sides: number = 4 }\n" +
				"const mark = (_: unknown, context: ClassDecoratorContext) => { console.log(context.name) }\n" +
				"@mark class Box<T> { constructor(readonly item: T) {} }\nnew Box<number>(Color.Green).item + Shapes.sides",
			stdout: "Box\n", result: "5",
		},
		{
			code: "import {twice, Size} from './lib'\nconst size: Size = 4\nimport.meta.main && twice(size)", result: "8",
			args: scriptFiles("lib.ts", "export type Size = number\nexport const twice = (n: Size) => 2 * n"),
		},
		{code: "interface Gone {\n  x: number\n}\n\nthrow new Error('five')", stderr: []string{"Error: five", ".ts:5:"}, exit: 1},
	}
	scriptOneShots(t, server, language, cases)
	testbed.HasNote(t, server.Run(language, "import {test} from 'bun:test'; test('a', () => {})"), `"bun test"`)
	server.Create(language, language)
	scriptCalls(t, server, language, append(cases,
		scriptCase{code: "const f = async () => 3"},
		scriptCase{code: "interface P {x:number}; class A {}; const v = await f()"},
		scriptCase{code: "const p: P = {x: v}; console.log(p.x, new A() instanceof A, Color[1], Shapes.sides)", stdout: "3 true Green 4\n"},
		scriptCase{code: "enum Color { Blue = 9 }\nColor.Blue", result: "9"},
		scriptCase{code: "for await (const line of console) console.log(line)", args: testbed.Args{"stdin": "a\n"}, stdout: "a\n"},
		scriptCase{code: "console.log(await Bun.stdin.text())", args: testbed.Args{"stdin": "b"}, stdout: "b\n"},
	))
}
