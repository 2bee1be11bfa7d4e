//go:build e2e

package languages

import "testing"

// pytestHelpers edits without changing a file's size or the second of its time, which is all that cached bytecode is checked by.
const pytestHelpers = `import contextlib, io, itertools, os, pytest
ticks = itertools.count(10**18)
def write(name, text):
    with open(name, "w") as file: file.write(text)
    os.utime(name, ns=(next(ticks),) * 2)
def run(*args):
    with contextlib.redirect_stdout(io.StringIO()): return int(pytest.main(["-q", *args]))
`

func TestPytestRunsTheCurrentCode(t *testing.T) {
	first := func(code, result string) driverTurn {
		return driverTurn{code: pytestHelpers + code, packages: []string{"pytest"}, result: result}
	}
	inOneCall := first(`write("lib.py", "v = 1"); import lib
write("test_a.py", "import lib\ndef test(): assert lib.v == 2"); codes = [run()]
write("lib.py", "v = 2"); codes += [run()]
write("test_a.py", "import lib\ndef test(): assert lib.v == 3"); codes + [run()]`, "[1, 0, 1]")
	t.Run("one-shot", func(t *testing.T) { checkOneShotTurns(t, "python", map[string]driverTurn{"edits": inOneCall}) })
	checkSessionTurns(t, "python", map[string][]driverTurn{
		"edits in one call": {inOneCall},
		"a test, a fixture and the code under test": {
			first(`write("lib.py", "v = 1"); write("conftest.py", "import pytest\n@pytest.fixture\ndef n(): return 1")
write("test_a.py", "import lib\ndef test(n): assert lib.v + n == 3"); run()`, "1"),
			{code: "run()", files: map[string]string{"test_a.py": "import lib\ndef test(n): assert lib.v + n == 2"}, result: "0", note: "test_a.py changed"},
			{code: "run()", files: map[string]string{"conftest.py": "import pytest\n@pytest.fixture\ndef n(): return 2"}, result: "1"},
			{code: "run()", files: map[string]string{"lib.py": "v = 0"}, result: "0"},
		},
		"outside the workspace": {
			first(`write("/tmp/test_a.py", "def test(): assert 0"); run("/tmp/test_a.py")`, "1"),
			{code: `write("/tmp/test_a.py", "def test(): assert 1"); run("/tmp/test_a.py")`, result: "0"},
		},
	})
}

func TestPythonSessionSeesEditsBehindAnImportHook(t *testing.T) {
	const hook = `import sys
from importlib import machinery
class Hook:
    def find_spec(name, path, target=None):
        if name == "lib":
            spec = machinery.PathFinder.find_spec(name, path)
            spec.loader = machinery.SourceFileLoader(name, spec.origin)
            return spec
sys.meta_path.insert(0, Hook)
`
	checkSessionTurns(t, "python", map[string][]driverTurn{"a loader of its own": {
		{code: hook + "import lib\nlib.v", files: map[string]string{"lib.py": "v = 1"}, result: "1"},
		{code: "import lib\nlib.v", files: map[string]string{"lib.py": "v = 22"}, result: "22", note: "lib.py changed"},
	}})
}
