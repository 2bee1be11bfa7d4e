//go:build e2e

package warm

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/runtimes"
)

// serveWithStandardModules returns a server whose first Python sandbox was made ahead of any call.
func serveWithStandardModules(t *testing.T) *testbed.Server {
	t.Helper()
	server := testbed.New(t, "CTRBOX_POOL_MIN_BY_LANGUAGE=python=1").Serve()
	testbed.Eventually(t, "a sandbox is ready", func() bool { return testbed.PoolStats(server).Available == 1 })
	testbed.PrintsExactly("True\n")(t, server.Run("python", "import sys\nprint('unittest' in sys.modules['ctrbox_standard'].hidden)"))
	return server
}

// againAsAFile runs a program, and then has it run itself under a plain interpreter.
func againAsAFile(t *testing.T, server *testbed.Server, source string, files testbed.Files) {
	t.Helper()
	ours := server.Run("python", source, testbed.Args{"files": files})
	files["plain.py"] = source
	plain := server.Run("python", "import os\nos.execvp('python3', ['python3', 'plain.py'])", testbed.Args{"files": files})
	if plain.Stdout == "" || ours.Stdout != plain.Stdout || ours.ExitCode != plain.ExitCode {
		t.Errorf("%s\n got %s\nwant %s", source, ours.Text(), plain.Text())
	}
}

func TestEachStandardModuleBringsWhatItDoesInAFreshInterpreter(t *testing.T) {
	t.Parallel()
	server := serveWithStandardModules(t)
	driver, _ := fs.ReadFile(runtimes.Drivers(), "python/ctrbox_standard.py")
	// The driver needs these itself, and a plain interpreter has not always loaded them.
	const show = `import sys, __future__, _ast, _ctypes, _socket, atexit, gc
before = set(sys.modules)
import %s as module
print(sorted(sys.modules.keys() - before), module.__spec__.origin, sorted(name for name, value in vars(module).items() if type(value) is type(sys)))`
	for name := range strings.FieldsSeq(strings.Split(string(driver), `"""`)[3]) {
		if !strings.HasPrefix(name, "ctrbox_") {
			againAsAFile(t, server, fmt.Sprintf(show, name), testbed.Files{})
		}
	}
}

func TestAProgramsOwnModuleWinsOverAStandardOneThatIsReady(t *testing.T) {
	t.Parallel()
	server := serveWithStandardModules(t)
	for _, source := range []string{
		"import random\nprint(random.mine)",
		"import statistics\nprint(statistics.random.mine)",
		"import sys\nsys.path.insert(0, 'lib')\nimport csv\nprint(csv.mine)",
		"open('heapq.py', 'w').write('mine = 3')\nimport heapq\nprint(heapq.mine)",
		"import sys\nsys.modules['_json'] = None\nimport json\nprint(json.scanner.c_make_scanner)",
		"import sys, json\ndel sys.modules['json']\nimport json as second\nprint(json is second)",
		"import importlib.util\nprint(type(importlib.util.find_spec('calendar').loader).__name__)",
		"import urllib\nprint(hasattr(urllib, 'parse'))\nimport urllib.parse\nprint(urllib.parse.quote(' '))",
	} {
		againAsAFile(t, server, source, testbed.Files{"random.py": "mine = 1", "lib/csv.py": "mine = 2"})
	}
}

func TestTwoCallsNeverShareTheRandomModulesStream(t *testing.T) {
	t.Parallel()
	server := serveWithStandardModules(t)
	const draw = "import random\nprint(random.random())"
	if first, second := server.Run("python", draw), server.Run("python", draw); first.Stdout == "" || first.Stdout == second.Stdout {
		t.Errorf("got %s and %s", first.Text(), second.Text())
	}
}
