//go:build e2e

package languages

import (
	"fmt"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/runtimes"
)

var inBash = testbed.Args{"language": "bash", "timeout": 120_000, "wait": 125_000}

func TestEveryImageHasTheEverydayTools(t *testing.T) {
	const script = `set -eo pipefail
git init -q; echo '{"a": 1}' >f; git add f; git commit -qm first; git status --short
curl -s file:///workspace/f | jq .a; rg -c a f
python3 -m venv --without-pip v; v/bin/python -m ensurepip --version | cut -c-3; pip --version | cut -c-3; uv --version | cut -c-2
LC_ALL=de_DE.UTF-8 date -d 2026-03-01 +%B`
	server := testbed.New(t).Serve()
	for _, r := range runtimes.Languages() {
		t.Run(r.Name, func(t *testing.T) {
			server := server.In(t)
			server.Create(r.Name, r.Name)
			testbed.PrintsExactly("1\n1\npip\npip\nuv\nMärz\n")(t, server.Eval(r.Name, script, inBash))
			server.Act("destroy", r.Name)
		})
	}
}

func TestPythonHasLocalesAndEnvironments(t *testing.T) {
	server := testbed.New(t).Serve()
	const currency = "import locale\nlocale.setlocale(locale.LC_ALL, 'en_US.UTF-8')\nlocale.currency(1234.5, grouping=True)"
	testbed.WantShown(t, server.Run("python", currency), "'$1,234.50'")
	server.Create("s", "python")
	const script = `set -e; python3 -m venv v; v/bin/pip list --format freeze | cut -d= -f1
uv -q venv u; uv run --python u python -c 'import sys; print(sys.prefix)'; pip install -q --no-index pip`
	testbed.PrintsExactly("pip\n/workspace/u\n")(t, server.Eval("s", script, inBash))
}

// Each program needs a newer toolchain than Debian 13's own. ARM64 may have Debian's Node.js, so that is checked by its addon alone.
func TestToolchainsAreCurrent(t *testing.T) {
	server := testbed.New(t).Serve()
	testbed.PrintsExactly("3\n")(t, server.Run("go", "fmt.Println(*new(3))"))
	testbed.PrintsExactly("[1]\n")(t, server.Run("rust", `println!("{:?}", vec![1, 2].extract_if(.., |n| *n == 1).collect::<Vec<_>>());`))
	if ran := server.Run("javascript", "console.log(process.arch, process.version)"); !strings.HasPrefix(ran.Stdout, "arm64 ") {
		testbed.Contains(t, ran.Stdout, " v"+runtimes.NodeMajor+".")
	}

	server.Create("s", "javascript")
	files := map[string]string{
		"package.json": `{"name": "addon", "version": "1.0.0", "scripts": {"test": "node -p \"require('./build/Release/a').uv\""}}`,
		"binding.gyp":  `{"targets": [{"target_name": "a", "sources": ["a.c"]}]}`,
		"a.c": "#include <node_api.h>\n#include <uv.h>\n#include <openssl/opensslv.h>\n" +
			`NAPI_MODULE_INIT() { napi_value v; napi_create_uint32(env, uv_version() >> 16, &v); napi_set_named_property(env, exports, "uv", v); return exports; }`,
	}
	const build = `node=$(command -v node); npx --offline -c "node-gyp rebuild --silent --nodedir ${node%/bin/node}" >/dev/null && npm test --silent`
	testbed.WantShown(t, server.Eval("s", build, inBash, testbed.Args{"files": files}), "1")
}

func TestAddressSanitizerRunsWithoutPtrace(t *testing.T) {
	server := testbed.New(t).Serve()
	ran := server.Run("bash", "echo 'int main(){}' > a.c; gcc -fsanitize=address a.c && ./a.out && rm a.*")
	if testbed.PrintsExactly("")(t, ran); len(ran.Notes) > 0 {
		t.Errorf("got %s", ran.Text())
	}
	ran = server.Run("bash", "echo 'int main(int n){ int a[1]; return a[n]; }' > a.c; gcc -fsanitize=address a.c && ./a.out")
	testbed.Contains(t, ran.Stderr, "stack-buffer-overflow")
}

func TestNoteGivesTheAptCallForAMissingCommandOrLibrary(t *testing.T) {
	server := testbed.New(t).Serve()
	for language, code := range map[string]string{
		"python":     "import subprocess; subprocess.run(['dot'])",
		"javascript": "require('child_process').execFileSync('dot')",
		"typescript": "Bun.spawnSync(['dot'])",
		"go":         `if err := exec.Command("dot").Run(); err != nil { log.Fatal(err) }`,
	} {
		testbed.HasNote(t, server.Run(language, code), "Create a session", `"packages": ["graphviz"], "manager": "apt"`)
	}
	server.Create("s", "python")
	const load = "import ctypes; bool(ctypes.CDLL('libyaml-0.so.2'))"
	testbed.HasNote(t, server.Eval("s", load), `{"session": "s", "packages": ["libyaml-0-2"], "manager": "apt"}`)
	server.Do("sandbox_install", testbed.Args{"session": "s", "packages": "libyaml-0-2", "manager": "apt"}, &testbed.Installation{})
	testbed.WantShown(t, server.Eval("s", load), "True")
}

// torch.save writes large blocks, and reports a failure in words of its own.
func TestNoteNamesAFullWorkspaceThatTheErrorHides(t *testing.T) {
	server := testbed.New(t, "CTRBOX_LIMITS_WORKSPACE=64MiB").Serve()
	server.Create("s", "python")
	const save = `
import os
with open("model", "wb", buffering=0) as file:
    try:
        file.write(bytes(%d))
        while True: file.write(bytes(8 << 20))
    except OSError:
        pass
raise RuntimeError("unexpected pos 704 vs 598")`
	for _, first := range []int{0, 700, 300_000, 700_000, 1_100_000, 1_500_000, 1_900_000} {
		testbed.HasNote(t, server.Eval("s", fmt.Sprintf(save, first)), "disk limit of 64 MiB")
	}
	if ran := server.Eval("s", "os.remove('model'); 1 / 0"); len(ran.Notes) > 0 {
		t.Errorf("with room again, got %s", ran.Text())
	}
}
