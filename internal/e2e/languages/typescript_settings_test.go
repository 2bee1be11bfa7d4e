//go:build e2e

package languages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// jsxLibrary gives the files of a package that renders an element as text, after the package's name.
func jsxLibrary(name string, more ...string) testbed.Args {
	runtime := "exports.jsxDEV = exports.jsx = (tag, {children}) => `" + name + ":${tag}(${[children].flat().join('')})`"
	folder := "node_modules/" + name
	return scriptFiles(append(more, folder+"/jsx-dev-runtime.js", runtime, folder+"/jsx-runtime.js", runtime)...)
}

func TestTypeScriptJSX(t *testing.T) {
	const language = "typescript"
	server := testbed.New(t).Serve()
	cases := []scriptCase{
		{code: "console.log(<p>hi</p>)", stderr: []string{"Cannot find", "react"}, note: "react", exit: 1},
		{code: "console.log(<p>hi</p>)", args: jsxLibrary("react"), stdout: "react:p(hi)\n"},
		{code: "const same = <T,>(a: T) => a, page = <p>it's ({same(await 1)}</p>\npage", args: jsxLibrary("react"), result: `"react:p(it's (1)"`},
		{code: "const x: unknown = 1, html = '</p>'; <number>x + html.length", result: "5"},
		{code: "const a = <p>hi</p>\nlet b = ;", stderr: []string{"let b = ;", ".ts:2"}, exit: 1, compileFailed: true},
	}
	scriptOneShots(t, server, language, cases)
	server.Create(language, language)
	scriptCalls(t, server, language, append(cases, scriptCase{code: "console.log(page)", stdout: "react:p(it's (1)\n"}))
}

func TestTypeScriptFollowsTsconfig(t *testing.T) {
	const language = "typescript"
	const settings = `{"compilerOptions": { // A comment.
		"experimentalDecorators": true, "emitDecoratorMetadata": true, "jsx": "react-jsx", "jsxImportSource": "other"}}`
	const decorated = "const inject = (...args: any[]) => console.log(args[2])\nclass Service { constructor(a: string, @inject b: number) {} }\n"
	project := jsxLibrary("other", "tsconfig.json", settings, "lib.ts", decorated, "bunfig.toml", `preload = ["./absent.ts"]`)
	own := []scriptCase{
		{code: decorated + "console.log(Service.name, __dirname, process.env.NODE_ENV)", args: project, stdout: "1\nService /workspace undefined\n"},
		{code: "console.log(<p>hi</p>)", args: project, stdout: "other:p(hi)\n"},
	}
	cases := append([]scriptCase{
		{code: "import './lib'; await Bun.stdin.text()", args: testbed.Args{"files": project["files"], "stdin": "in"}, stdout: "1\n", result: `"in"`},
		{code: decorated + "\nthrow new Error('four')", args: project, stdout: "1\n", stderr: []string{".ts:4:"}, exit: 1},
		{code: decorated, args: scriptFiles("tsconfig.json", `{"extends": "./base.json"}`, "base.json", settings), stdout: "1\n"},
	}, own...)
	server := testbed.New(t).Serve()
	scriptOneShots(t, server, language, cases)
	scriptOneShots(t, testbed.New(t, "CTRBOX_SECURITY=strict").Serve(), language, own[:1])

	server.Create(language, language)
	scriptCalls(t, server, language, append(append(cases[:2:2], own...),
		scriptCase{code: "for (;;);", args: testbed.Args{"timeout": 300}, exit: 124},
		scriptCase{code: "Service.length", result: "2"},
	))

	// The file comes after the interpreter has started.
	server.Create("late", language)
	server.Eval("late", "const kept = 7")
	own[0].note = "tsconfig.json"
	scriptCalls(t, server, "late", append(own, scriptCase{code: "kept", result: "7"}))
}
