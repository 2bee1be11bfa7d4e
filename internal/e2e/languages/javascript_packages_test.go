//go:build e2e

package languages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestScriptAddonCompilesFromSource(t *testing.T) {
	const addon = `#include <node_api.h>
NAPI_MODULE_INIT() { napi_value answer; napi_create_int32(env, 42, &answer); napi_set_named_property(env, exports, "answer", answer); return exports; }`
	const project = `{"targets": [{"target_name": "addon", "sources": ["addon.c"]}]}`
	registry := testbed.NewRegistry()
	t.Cleanup(registry.Close)
	registry.AddNpm(testbed.Release{
		Name: "native", Version: "1.0.0", Code: "exports.answer = require('./build/Release/addon.node').answer",
		Script: "echo '" + addon + "' >addon.c && echo '" + project + "' >binding.gyp && node-gyp rebuild",
	})
	scriptEngines(t, testbed.New(t, registry.Env()...), func(t *testing.T, server *testbed.Server, language string) {
		scriptOneShots(t, server, language, []scriptCase{{code: "require('native').answer", args: testbed.WithPackages("native"), result: "42"}})
	})
}

func TestScriptSessionFindsLaterPackages(t *testing.T) {
	registry := testbed.NewRegistry()
	t.Cleanup(registry.Close)
	registry.AddNpm(testbed.Release{Name: "first", Version: "1.0.0"})
	registry.AddNpm(testbed.Release{Name: "first", Version: "2.0.0"})
	registry.AddNpm(testbed.Release{Name: "second", Version: "3.0.0", Script: "echo 'exports.built = true' >> index.js"})
	registry.AddNpm(testbed.Release{Name: "broken", Version: "1.0.0", Script: "echo no-compiler >&2; exit 1"})
	with := func(spec string) testbed.Args { return testbed.Args{"packages": []string{spec}} }
	scriptEngines(t, testbed.New(t, registry.Env()...), func(t *testing.T, server *testbed.Server, language string) {
		server.Create(language, language)
		scriptCalls(t, server, language, []scriptCase{
			{code: "let k = 1; require('first')", stderr: []string{"Cannot find"}, note: "first", exit: 1},
			{code: "console.log(require('first').version, k)", args: with("first@1.0.0"), stdout: "1.0.0 1\n"},
			{code: "import 'second'", stderr: []string{"Cannot find"}, exit: 1},
			{code: "require('second')", stderr: []string{"Cannot find"}, exit: 1},
			{code: "import s from 'second'; console.log(s.built, require('second').version)", args: with("second"), stdout: "true 3.0.0\n"},
			{code: "k", args: with("first@2.0.0"), result: "1", note: "first 1.0.0 is already loaded"},
		})
		server.Refused("sandbox_install", testbed.Args{"session": language, "packages": "broken"}, "install_failed", "no-compiler")
		scriptOneShots(t, server, language, []scriptCase{
			{code: "import f from 'first'; console.log(f.version, require('first').version)", args: with("first"), stdout: "2.0.0 2.0.0\n"},
		})
	})
}
