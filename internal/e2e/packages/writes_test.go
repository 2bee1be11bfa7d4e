//go:build e2e

package packages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestWritesOverPackagesBelongToTheSession(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	registry.AddPython(testbed.Release{Name: "a", Version: "2.0"})
	server := bed.Serve()
	server.Create("s", "python", testbed.WithPackages("a==1.0"), testbed.Args{"resources": testbed.Args{"disk": "32MiB"}})
	want := func(session, script, output string) {
		t.Helper()
		if got := server.Shell(session, "cd /ctrbox/packages/lib/*/site-packages; "+script); got != output+"\n" {
			t.Errorf("in %s, %s gave %q, not %q", session, script, got, output)
		}
	}
	want("s", `echo '__version__ = "mine"' >>a.py; python3 -c 'import os; os.rename("a-1.0.dist-info", "moved")'; a`, "mine")
	server.Create("other", "python", testbed.WithPackages("a==1.0"))
	want("other", "a", "1.0")

	server.Act("checkpoint", "s", testbed.WithCheckpoint("c"))
	server.Act("fork", "s", testbed.Args{"to": "fork"})
	want("fork", "a; rm a.py", "mine")
	server.Eval("s", "1", testbed.WithPackages("a==1.0"))
	want("s", "a; ls moved/WHEEL", "mine\nmoved/WHEEL")

	// A full disk does not keep the session from starting again.
	want("s", "head -c 40M /dev/zero >big 2>/dev/null || df --output=pcent /workspace | tail -1", "100%")
	server = testbed.RebootSessions(t, bed, server)
	want("s", "a; rm big", "mine")

	server.Install("s", "a==2.0")
	want("s", "a; test ! -e moved", "2.0")
	server.Act("restore", "s", testbed.WithCheckpoint("c"))
	want("s", "a", "mine")
	server.Install("fork", "a")
	want("fork", "a", "1.0")
}

func TestToolsWriteInNodeModules(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	registry.AddNpm(testbed.Release{Name: "caching", Version: "1.0.0", Code: `const fs = require("fs");
exports.warm = fs.existsSync(__dirname + "/cache");
fs.writeFileSync(__dirname + "/cache", ""); fs.mkdirSync("/node_modules/.temp", {recursive: true});`})
	server := bed.Serve()
	const code = `console.log(require("caching").warm)`
	for _, language := range []string{"javascript", "typescript"} {
		for range 2 {
			testbed.PrintsExactly("false\n")(t, server.Run(language, code, testbed.WithPackages("caching")))
		}
		server.Create(language, language, testbed.WithPackages("caching"))
		testbed.PrintsExactly("false\n")(t, server.Eval(language, code))
		server.Act("reset", language)
		testbed.PrintsExactly("true\n")(t, server.Eval(language, code))
	}
}
