//go:build e2e

package languages

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

// scriptConnection keeps a session's event loop alive from then on.
const scriptConnection = `void require("net").createServer().listen(8000, "127.0.0.1", () => require("net").connect(8000, "127.0.0.1"))`

func TestNodeTestReportsEachCall(t *testing.T) {
	const language = "javascript"
	const failing = `require("node:test")("sum", () => require("node:assert").equal(2, 3))`
	server := testbed.New(t).Serve()
	summary := regexp.MustCompile(`(?m)^\S+ (?:pass|fail) \d+$`)
	reports := func(ran mcpclient.Execution, passed, failed int) {
		t.Helper()
		counts := summary.FindAllString(ran.Stdout, -1)
		if len(counts) != 2 || !strings.HasSuffix(counts[0], fmt.Sprint("pass ", passed)) || !strings.HasSuffix(counts[1], fmt.Sprint("fail ", failed)) ||
			ran.ExitCode != min(failed, 1) || ran.Background != "" || ran.Stderr != "" {
			t.Errorf("want a report of %d passed and %d failed, got %s", passed, failed, ran.Text())
		}
	}
	reports(server.Run(language, failing), 0, 1)
	server.Create(language, language)
	reports(server.Eval(language, failing), 0, 1)
	reports(server.Eval(language, failing), 0, 1)
	reports(server.Eval(language, `import {describe, it} from "node:test"; describe("s", () => { it("a", () => {}); it("b", () => {}) })`), 2, 0)
	reports(server.Eval(language, `it("polls", (_, done) => { const poll = setInterval(() => { clearInterval(poll); done() }, 20) })`), 1, 0)
	if ran := server.Eval(language, `it("spins", () => { for (;;); })`, testbed.Args{"timeout": 1000}); !ran.TimedOut || ran.StateLost {
		t.Error(ran.Text())
	}
	scriptCalls(t, server, language, []scriptCase{{code: scriptConnection}})
	reports(server.Eval(language, failing), 0, 1)
	reports(server.Eval(language, `void it("waits", (_, done) => void require("child_process").spawn("sleep", ["0.5"]).on("exit", () => done()))`), 1, 0)
	scriptCalls(t, server, language, []scriptCase{{code: "throw Error('after')", stderr: []string{"Error: after"}, exit: 1}})
}

func TestScriptCallWaitsForThreadPool(t *testing.T) {
	work := []scriptCase{
		{code: `require("crypto").scrypt("a", "b", 8, {p: 8}, (e, k) => console.log(k.length))`, stdout: "8\n"},
		{code: `require("zlib").gzip(require("crypto").randomBytes(2e7), (e, z) => console.log(z.length > 2e7))`, stdout: "true\n"},
		{code: `void require("stream").Readable.from([require("crypto").randomBytes(2e7)]).pipe(require("zlib").createGzip())
			.on("end", () => setTimeout(console.log, 300, "end")).resume()`, stdout: "end\n"},
		{code: `void crypto.subtle.importKey("raw", new Uint8Array(8), "PBKDF2", false, ["deriveBits"])
			.then((key) => crypto.subtle.deriveBits({name: "PBKDF2", hash: "SHA-512", salt: new Uint8Array(8), iterations: 8e5}, key, 64))
			.then((bits) => console.log(bits.byteLength))`, stdout: "8\n"},
	}
	scriptEngines(t, testbed.New(t), func(t *testing.T, server *testbed.Server, language string) {
		scriptOneShots(t, server, language, work[:1])
		server.Create(language, language)
		scriptCalls(t, server, language, work[:2])
		scriptCalls(t, server, language, append([]scriptCase{{code: scriptConnection}}, work...))
		// Work that is meant to last, or that never ends, holds up no later call.
		scriptCalls(t, server, language, []scriptCase{
			{code: `const worker = new (require("worker_threads").Worker)("for (;;);", {eval: true})`},
			work[0],
			{code: `void worker.terminate(); (function again() { require("crypto").scrypt("a", "b", 8, again) })()`, args: testbed.Args{"timeout": 500}, exit: 124},
			{code: "1", result: "1"},
		})
	})
}

// The column must be the one that the engine gives for the same source in a file.
func TestScriptErrorColumns(t *testing.T) {
	position := regexp.MustCompile(`\.[jt]s(:\d+:\d+)`)
	positions := func(ran mcpclient.Execution) (found string) {
		for _, match := range position.FindAllStringSubmatch(ran.Stderr, -1) {
			found += match[1]
		}
		return found
	}
	scriptEngines(t, testbed.New(t), func(t *testing.T, server *testbed.Server, language string) {
		server.Create(language, language)
		command := map[string]string{"javascript": "node plain.js", "typescript": "bun plain.ts"}[language]
		for _, code := range []string{
			"throw new Error('a')",
			"JSON.missing()",
			"missing()",
			"1\n\n  missing",
			"1\nconst c = JSON.missing()",
			"let a; const URL = 'żó😀'; JSON.missing()",
			"function f() { throw new Error('a') } class A {} f(); 1",
			"1\nlet b; function g() { JSON.missing(); return 1 } g()",
		} {
			plain := server.Eval(language, command, scriptFiles(strings.Fields(command)[1], code), testbed.Args{"language": "bash"})
			want := positions(plain)
			if once, call := positions(server.Run(language, code)), positions(server.Eval(language, code)); want == "" || once != want || call != want {
				t.Errorf("%s\nfails at %q in a file, at %q in a one-shot and at %q in a session", code, want, once, call)
			}
		}
	})
}

func TestScriptChildFindsPackages(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	registry.AddNpm(testbed.Release{Name: "first", Version: "1.0.0"})
	child := []scriptCase{{
		code: `for (const code of ["console.log(require('first').version)", "import('first').then((first) => console.log(first.version))"])
			require("child_process").execFileSync(process.execPath, ["-e", code], {env: {MODE: "test"}, cwd: "/tmp", stdio: "inherit"})`,
		args: testbed.WithPackages("first"), stdout: "1.0.0\n1.0.0\n",
	}}
	scriptEngines(t, bed, func(t *testing.T, server *testbed.Server, language string) {
		scriptOneShots(t, server, language, child)
		server.Create(language, language)
		scriptCalls(t, server, language, child)
	})
}

func TestScriptSessionLoadsEditedModules(t *testing.T) {
	const edit = "await new Promise((resolve) => setTimeout(resolve, 50)); require('fs').writeFileSync('m.cjs', 'exports.v = %d');"
	scriptEngines(t, testbed.New(t), func(t *testing.T, server *testbed.Server, language string) {
		server.Create(language, language)
		scriptCalls(t, server, language, []scriptCase{
			{code: "require('./m.cjs');" + fmt.Sprintf(edit, 2) + "0", args: scriptFiles("m.cjs", "exports.v = 1"), result: "0"},
			{code: "require('./m.cjs').v++", result: "2"},
			{code: "require('./m.cjs').v", result: "3"},
			{code: fmt.Sprintf(edit, 5) + "require('./m.cjs').v", result: "3", note: "m.cjs changed"},
			{code: "require('./m.cjs').v", result: "5"},
			{code: "import './a.mjs'", args: scriptFiles("a.mjs", "import './b.mjs'", "b.mjs", "throw Error('bad')"), stderr: []string{"bad"}, exit: 1},
			{code: "await import('./a.mjs').catch(() => 1)", result: "1"},
			{code: "import './a.mjs'", args: scriptFiles("b.mjs", "console.log('mended')"), stdout: "mended\n"},
		})
	})
}
