//go:build e2e

package languages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestPythonOneShot(t *testing.T) {
	checkOneShotTurns(t, "python", map[string]driverTurn{
		"a character split across writes": {
			code:   "import os, time\nos.write(1, b'\\xe2')\ntime.sleep(.05)\nn = os.write(1, b'\\x82\\xac')",
			stdout: "€",
		},
		"order with a child":    {code: "import os\nprint('a', end='')\nos.system('echo b')\nprint('c')", stdout: "ab\nc\n"},
		"output before timeout": {code: "import time\nprint('before', end='')\ntime.sleep(60)", timeout: 700, stdout: "before", exit: 124},
		"no input":              {code: "input()", exit: 1, stderr: "EOFError"},
		"input":                 {code: "len(input())", stdin: "żółw\n", result: "4"},
		"variables at start-up": {code: "import sys\nsys.flags.optimize", env: map[string]string{"PYTHONOPTIMIZE": "1"}, result: "1"},
		"out of memory":         {code: "x = b'x' * (2 << 30)", exit: 137, note: "memory limit"},
		"its own host name":     {code: "import socket\nsocket.gethostbyname(socket.gethostname())[:4]", result: "'127.'"},
		"a script's view": {
			code:   "import os, sys\n__name__, len(sys.argv), sys.path[0], os.listdir(), os.open('/dev/null', 0)",
			result: "('__main__', 1, '/workspace', [], 3)",
		},
		"files beside the script": {
			code:  "import pathlib, sys\nme = pathlib.Path(__file__)\n(me.parent / 'main.py').read_text(), me.read_text()[:6], sys.argv == [__file__]",
			files: map[string]string{"main.py": "mine"}, result: "('mine', 'import', True)",
		},
		"a crash":              {code: "import ctypes\nctypes.string_at(0)", exit: 139, note: "SIGSEGV"},
		"a read-only folder":   {code: "open('/etc/x', 'w')", exit: 1, stderr: "Read-only", note: "/workspace, /tmp"},
		"a notebook's magic":   {code: "%matplotlib inline", exit: 1, compileFailed: true, stderr: "SyntaxError", note: "plain Python"},
		"a notebook's display": {code: "from IPython.display import display", exit: 1, stderr: "ModuleNotFoundError", note: "needs no import"},
		"a library of ml":      {code: "import pandas", exit: 1, stderr: "ModuleNotFoundError", note: `"ml": true`},
		"a timeout in seconds": {code: "while True: pass", timeout: 30, exit: 124, note: "not seconds"},
		"processes": {
			code: "import multiprocessing as m\ndef f(x): return x * x\nif __name__ == '__main__':\n" +
				"    print(m.Pool(2).map(f, [1, 2, 3]), m.get_context('spawn').Pool(1).map(f, [4]))",
			stdout: "[1, 4, 9] [16]\n",
		},
		"a forked child that runs to the end": {code: "import os\npid = os.fork()\nif pid: os.wait()\nbool(pid)", result: "True"},
		"pickle":                              {code: "import pickle\nclass P: x = 1\npickle.loads(pickle.dumps(P())).x", result: "1"},
		"top-level await":                     {code: "import asyncio\nprint(await asyncio.sleep(0, 7))", stdout: "7\n"},
		"a task and a last await":             {code: "import asyncio\nt = asyncio.create_task(asyncio.sleep(0, 7))\nawait t", result: "7"},
		"asyncio.run":                         {code: "import asyncio\nasyncio.run(asyncio.sleep(0, 7))", result: "7"},
		"a value that cannot be shown":        {code: "10 ** 5000", note: "could not be shown"},
		"a traceback": {
			code: "def f():\n    return 1 / 0\nf()", exit: 1,
			stderr: "Traceback (most recent call last):\n  File \"/ctrbox/call/main.py\", line 3, in <module>\n    f()\n",
		},
		"a syntax error":         {code: "print('ran')\nx = (", exit: 1, compileFailed: true, stderr: "line 2"},
		"a late syntax error":    {code: "eval('(')", exit: 1, stderr: "SyntaxError"},
		"an exit code":           {code: "import sys\nsys.exit(3)", exit: 3},
		"an exit message":        {code: "exit('bad')", exit: 1, stderr: "bad"},
		"all descriptors closed": {code: "import os\nos.closerange(3, 1024)\nraise SystemExit(4)", exit: 4},
		"threads, then atexit": {
			code:   "import atexit, threading\natexit.register(print, 'last')\nthreading.Timer(.1, print, ['thread']).start()",
			stdout: "thread\nlast\n",
		},
		"an unclosed file": {code: "f = open('/dev/stdout', 'w')\ndef holds_globals(): pass\nn = f.write('kept')", stdout: "kept"},
		"a finalizer":      {code: "class A:\n    def __del__(self): print(word)\nword = 'bye'\na = A()", stdout: "bye\n"},
		"a missing module": {code: "import yaml", exit: 1, stderr: "ModuleNotFoundError", note: "pyyaml"},
		"a notebook's pip": {code: "%pip install tabulate", exit: 1, compileFailed: true, stderr: "SyntaxError", note: `"packages": ["tabulate"]`},
	})
}

func TestPythonWorkspaceModuleHidesAPreloadedOne(t *testing.T) {
	// The fork server loads json once its sandbox is reused.
	own := driverTurn{code: "import json\njson.mine", files: map[string]string{"json.py": "mine = 1"}, result: "1"}
	checkTurns(t, testbed.New(t).Serve(), testbed.Args{"language": "python"}, own, own, own, own, own, own)
}

func TestPythonSession(t *testing.T) {
	interrupted := func(code string) driverTurn {
		return driverTurn{code: code, timeout: 500, exit: 124, stderr: "KeyboardInterrupt"}
	}
	checkSessionTurns(t, "python", map[string][]driverTurn{
		"an interrupt keeps the state": {
			{code: "import asyncio, time\nk = 41"},
			interrupted("while True: pass"),
			interrupted("time.sleep(60)"),
			interrupted("asyncio.run(asyncio.sleep(60))"),
			interrupted("try: await asyncio.sleep(60)\nfinally: k += 1"),
			{code: "k", result: "42"},
		},
		"values": {
			{code: `[float("nan"), 2**70]`, result: "[nan, 1180591620717411303424]"},
			{code: "len(_)", result: "2"},
			{code: "exit(3)", exit: 3},
			{code: "_", result: "2"},
		},
		"an earlier call's lines": {
			{code: "def f():\n    return 1 / 0"},
			{code: "f()", exit: 1, stderr: "line 2, in f\n    return 1 / 0"},
			{code: "import inspect\nprint(inspect.getsource(f), end='')", stdout: "def f():\n    return 1 / 0\n"},
		},
		"processes": {
			{code: "import multiprocessing\ndef f(x): return x * x"},
			{code: "with multiprocessing.Pool(2) as p: print(p.map(f, [2, 3]))", stdout: "[4, 9]\n"},
		},
		"files beside the script": {
			{code: "import os, pathlib\npathlib.Path(__file__).with_name('out').touch()\nos.listdir()", result: "['out']"},
			{
				code:   "import multiprocessing as m\ndef f(x): return -x\nif __name__ == '__main__':\n    with m.get_context('spawn').Pool(1) as p: print(p.map(f, [4]))",
				stdout: "[-4]\n",
			},
		},
		"what its shell lacks": {
			{code: "python3 -c 'import six'", language: "bash", exit: 1, stderr: "six", note: `"packages": ["six"]}`},
			{code: "pytest", language: "bash", exit: 127, stderr: "not found", note: `"packages": ["pytest"]}`},
		},
		"each call's input and variables": {
			{code: "import os\ninput(), os.environ['M']", stdin: "a\nunread\n", env: map[string]string{"M": "b"}, result: "('a', 'b')"},
			{code: "open(0).read(), os.getenv('M')", stdin: "c", result: "('c', None)"},
			{code: "import sys\nsys.stdout.close()"},
			{code: "print(input())", stdin: "d", stdout: "d\n"},
		},
		"tasks outlast a call": {
			{code: "import asyncio\nq = asyncio.Queue()\nt = asyncio.create_task(q.get())\nawait asyncio.sleep(0)"},
			{code: "q.put_nowait(7)\nawait t", result: "7"},
		},
		"workspace modules": {
			{code: "from pkg import a\na.v", files: map[string]string{"pkg/__init__.py": "", "pkg/a.py": "v = 1"}, result: "1"},
			{code: "from pkg import a\na.v", files: map[string]string{"pkg/a.py": "v = 2"}, result: "2", note: "pkg/a.py changed"},
			{code: "import importlib\nimportlib.reload(a).v", files: map[string]string{"pkg/a.py": "v = 3"}, result: "3", note: "changed"},
		},
		"the working directory": {
			{code: "import os\nos.mkdir('t')\nos.chdir('t')"},
			{code: "print(os.getcwd())\nos.rmdir('../t')", stdout: "/workspace/t\n"},
			{code: "os.getcwd(), os.listdir()", result: "('/workspace', [])", note: "deleted"},
		},
		"a crash": {
			{code: "import os\nk = 1\nos._exit(5)", exit: 5, stateLost: true},
			{code: "'k' in dir()", result: "False"},
		},
	})
}
