//go:build e2e

package languages

import (
	"strings"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

// scriptCase is one call and what it must give. Output and result are exact; the phrases are parts.
type scriptCase struct {
	code           string
	args           testbed.Args
	stdout, result string
	stderr         []string
	note           string
	exit           int
	compileFailed  bool
}

func (c scriptCase) check(t *testing.T, ran mcpclient.Execution) {
	t.Helper()
	if ran.Stdout != c.stdout || ran.Result != c.result || ran.ExitCode != c.exit || ran.CompileFailed != c.compileFailed ||
		ran.StateLost || c.stderr == nil && ran.Stderr != "" {
		t.Errorf("%s\ngave %.1500s", c.code, ran.Text())
	}
	testbed.Contains(t, ran.Stderr, c.stderr...)
	testbed.Contains(t, strings.Join(ran.Notes, "\n"), c.note)
	for _, ours := range []string{"/ctrbox/bin", "__ctrbox", "$hoisted", "node:internal"} {
		if strings.Contains(ran.Stderr, ours) {
			t.Errorf("%s\nshows %s in %s", c.code, ours, ran.Stderr)
		}
	}
}

func scriptOneShots(t *testing.T, server *testbed.Server, language string, cases []scriptCase) {
	t.Helper()
	for _, c := range cases {
		c.check(t, server.Run(language, c.code, c.args))
	}
}

// scriptEngines runs a test on Node.js and on Bun.
func scriptEngines(t *testing.T, bed *testbed.Bed, test func(t *testing.T, server *testbed.Server, language string)) {
	server := bed.Serve()
	for _, language := range []string{"javascript", "typescript"} {
		t.Run(language, func(t *testing.T) { test(t, server.In(t), language) })
	}
}

// scriptProxy answers for any host, on the sandbox's own loopback, and tunnels only to itself.
const scriptProxy = `const proxy = require("net").createServer((socket) => socket.on("data", (data) => {
  if (String(data).startsWith("CONNECT")) socket.write("HTTP/1.1 200 OK\r\n\r\n");
  else socket.end("HTTP/1.1 200 OK\r\ncontent-length: 7\r\nconnection: close\r\n\r\nproxied");
})).listen(8123, "127.0.0.1").unref();
console.log(await (await fetch("http://api.example/")).text())`

func TestScriptOneShots(t *testing.T) {
	scriptEngines(t, testbed.New(t), func(t *testing.T, server *testbed.Server, language string) {
		scriptOneShots(t, server, language, []scriptCase{
			{
				code: "import {basename} from 'node:path'\nimport {z} from './lib.mjs'\nexport const name = await basename('/a/b')\n" +
					"console.log(name, require('fs').readdirSync('.').join(), import.meta.dirname, require.main === module)\nz + 1",
				args:   testbed.Args{"files": map[string]string{"lib.mjs": "export const z = 4"}},
				stdout: "b lib.mjs /workspace true\n", result: "5",
			},
			{code: `setTimeout(() => console.log("late"), 200)`, stdout: "late\n"},
			{code: "async function main() { await null; return 7 }\nmain()", result: "7"},
			{
				code:   "loose = require('os').userInfo().username\nprocess.exitCode = 3\nconsole.log(loose, process.argv.length, __dirname)",
				stdout: "sandbox 2 /workspace\n", exit: 3,
			},
			{code: "process.on('exit', () => { console.log('bye'); process.exitCode = 5 })", stdout: "bye\n", exit: 5},
			{code: "process.stdin.pipe(process.stdout)", args: testbed.Args{"stdin": "żółw"}, stdout: "żółw"},
			{
				code:   "setInterval(() => {}, 5)\nfunction fail() {\n  throw new RangeError('far')\n}\nfail()",
				stderr: []string{"RangeError: far", "at fail (/workspace/main.", "s:3:", "s:5:"}, exit: 1,
			},
			{code: "Promise.reject(new Error('no'))", stderr: []string{"Error: no"}, exit: 1},
			{code: "await 1\nJSON.parse('{')", stderr: []string{"SyntaxError"}, exit: 1},
			{code: "console.log('never')\nlet b = ;", stderr: []string{"let b = ;", "s:2"}, exit: 1, compileFailed: true},
			{code: "import 'left-pad'", stderr: []string{"Cannot find"}, exit: 1},
			{
				code:   "const {Worker, isMainThread} = require('worker_threads')\nif (isMainThread) new Worker(__filename)\nelse console.log('worker')",
				stdout: "worker\n",
			},
			{code: scriptProxy, args: testbed.Args{"env": map[string]string{"HTTP_PROXY": "http://127.0.0.1:8123"}}, stdout: "proxied\n"},
			{code: strings.Repeat("// A line of a large source.\n", 11000) + "6 * 7", result: "42"},
		})
	})
}

func TestScriptOutputSurvivesExitAndTimeout(t *testing.T) {
	scriptEngines(t, testbed.New(t), func(t *testing.T, server *testbed.Server, language string) {
		const flood = "process.stdout.write('x'.repeat(1e6) + 'TAIL');"
		exited := server.Run(language, flood+"process.exit(4)")
		stuck := server.Run(language, flood+"for (;;);", testbed.Args{"timeout": 1500})
		if !strings.HasSuffix(exited.Stdout, "TAIL") || exited.ExitCode != 4 {
			t.Errorf("an exit gave code %d and %d bytes", exited.ExitCode, len(exited.Stdout))
		}
		if !strings.HasSuffix(stuck.Stdout, "TAIL") || !stuck.TimedOut {
			t.Errorf("a timeout gave code %d and %d bytes", stuck.ExitCode, len(stuck.Stdout))
		}
	})
}
