//go:build e2e

package languages

import (
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// scriptCalls runs the cases, in order, in the session that is named after the language.
func scriptCalls(t *testing.T, server *testbed.Server, language string, cases []scriptCase) {
	t.Helper()
	for _, c := range cases {
		c.check(t, server.Eval(language, c.code, c.args))
	}
}

func scriptFiles(pathsAndTexts ...string) testbed.Args {
	files := map[string]string{}
	for i := 0; i < len(pathsAndTexts); i += 2 {
		files[pathsAndTexts[i]] = pathsAndTexts[i+1]
	}
	return testbed.Args{"files": files}
}

func TestScriptSessionKeepsState(t *testing.T) {
	const useModules = "import {v} from './a.mjs'; v + require('./b.cjs').v"
	const readInput = "let text = ''; for await (const chunk of process.stdin) text += chunk; console.log(text, process.env.M)"
	scriptEngines(t, testbed.New(t), func(t *testing.T, server *testbed.Server, language string) {
		server.Create(language, language)
		scriptCalls(t, server, language, []scriptCase{
			{code: "const n=1"},
			{code: "const n=2; n", result: "2"},
			{code: `let q=JSON.parse("{")`, stderr: []string{"SyntaxError"}, exit: 1},
			{code: "let q=5; q", result: "5"},
			{code: `let k=7; void Promise.reject(Error("no"))`, stderr: []string{"Error: no"}, exit: 1},
			{code: "setTimeout(() => { throw Error('later') })", stderr: []string{"Error: later"}, exit: 1},
			{code: "k", result: "7"},
			{code: "const c = 1\nc = 2", stderr: []string{"TypeError", "s:2:"}, exit: 1},
			{code: "const d = 1; const d = 2", stderr: []string{"already been declared"}, exit: 1, compileFailed: true},
			{code: "console.log(outer())\nfunction outer() { return inner() + 1 }\nfunction inner() { return 1 }", stdout: "2\n"},
			{code: "function inner() { return 10 }\nclass A { x = outer() }\nfor (var i = 0; i < 3; i++);"},
			{code: "new A().x + i", result: "14"},
			{code: "import fs, {existsSync as exists} from 'node:fs'; const URL = 5"},
			{code: "console.log(exists('/'), URL, typeof globalThis.URL)", stdout: "true 5 function\n"},
			{code: "fs.readFile('/etc/passwd', () => setTimeout(() => console.log('late'), 300))", stdout: "late\n"},
			{code: readInput, args: testbed.Args{"stdin": "a", "env": map[string]string{"M": "m"}}, stdout: "a m\n"},
			{code: readInput, args: testbed.Args{"stdin": "b"}, stdout: "b undefined\n"},
			{code: useModules, args: scriptFiles("a.mjs", "export const v = 1", "b.cjs", "exports.v = 1"), result: "2"},
			{code: useModules, args: scriptFiles("a.mjs", "export const v = 20", "b.cjs", "exports.v = 20"), result: "40"},
			{code: "v", args: scriptFiles("a.mjs", "export const v = 300"), result: "20", note: "a.mjs changed"},
			{code: "fs.mkdirSync('t'); void process.chdir('t')"},
			{code: "console.log(process.cwd()); fs.rmdirSync('../t')", stdout: "/workspace/t\n"},
			{code: "console.log(process.cwd())", stdout: "/workspace\n", note: "deleted"},
			{code: scriptProxy, args: testbed.Args{"env": map[string]string{"HTTP_PROXY": "http://127.0.0.1:8123"}}, stdout: "proxied\n"},
		})
	})
}

func TestScriptSessionSurvivesTimeouts(t *testing.T) {
	scriptEngines(t, testbed.New(t), func(t *testing.T, server *testbed.Server, language string) {
		server.Create(language, language)
		server.Eval(language, "k=41")
		for _, stuck := range []string{
			"while (true) {}",
			"await new Promise((resolve) => setTimeout(resolve, 1)); while (true) {}",
			"await require('fs').promises.readFile('/etc/passwd'); while (true) {}",
			"setInterval(() => k++, 1e3); globalThis.timer = setTimeout(() => k++, 1e3); await new Promise(() => {})",
		} {
			scriptCalls(t, server, language, []scriptCase{
				{code: stuck, args: testbed.Args{"timeout": 300}, exit: 124},
				{code: "k+1", result: "42"},
			})
		}
		scriptCalls(t, server, language, []scriptCase{{code: "await new Promise((resolve) => setTimeout(resolve, 1e3)); k", result: "41"}})
	})
}

func TestScriptSessionLeavesBackgroundWork(t *testing.T) {
	scriptEngines(t, testbed.New(t), func(t *testing.T, server *testbed.Server, language string) {
		server.Create(language, language)
		scriptCalls(t, server, language, []scriptCase{
			{code: "require('http').createServer((_, reply) => reply.end('hi')).listen(8000, '127.0.0.1')"},
			{code: "fetch('http://127.0.0.1:8000').then((reply) => reply.text()).then(console.log)", stdout: "hi\n"},
		})
		if ran := server.Eval(language, "setInterval(() => console.log(1), 50)"); ran.ExitCode != 0 || ran.Result != "" {
			t.Fatal(ran.Text())
		}
		testbed.Eventually(t, "the interval prints between calls", func() bool {
			ran := server.Eval(language, "2")
			return ran.Result == "2" && strings.HasPrefix(ran.Background, "1\n")
		})
	})
}

// The engines' threads, the watchdog and the usual modules must fit the tightest limits and the seccomp profile.
func TestScriptSessionAtLevelStrict(t *testing.T) {
	scriptEngines(t, testbed.New(t, "CTRBOX_SECURITY=strict"), func(t *testing.T, server *testbed.Server, language string) {
		server.Create(language, language)
		scriptCalls(t, server, language, []scriptCase{
			{code: "const key = await require('util').promisify(require('crypto').pbkdf2)('a', 'b', 9, 8, 'sha1'); key.length", result: "8"},
			{code: "Array.from({length: 3e5}, (_, i) => ({i})).length", result: "300000"},
			{code: "for (;;);", args: testbed.Args{"timeout": 300}, exit: 124},
			{code: "key.length", result: "8"},
		})
		var trail struct{ Events []any }
		if server.Do("sandbox_security", testbed.Args{"action": "violations"}, &trail); len(trail.Events) > 0 {
			t.Errorf("ordinary code caused violations: %v", trail.Events)
		}
	})
}
