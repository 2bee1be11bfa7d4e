//go:build e2e

package warm

import (
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// isWarm prints whether the call's fork server has imported libraries.
const isWarm = "\nimport sys\nprint('ctrbox_libraries' in sys.modules)\n"

// warmUp repeats a program until it finds its imports loaded, and returns what it then printed.
func warmUp(t *testing.T, server *testbed.Server, source string, args testbed.Args) (printed string) {
	t.Helper()
	testbed.Eventually(t, "the imports are loaded ahead: "+source, func() (warm bool) {
		ran := server.Run("python", source+isWarm, args)
		if ran.ExitCode != 0 {
			t.Fatal(ran.Text())
		}
		printed, warm = strings.CutSuffix(ran.Stdout, "True\n")
		return warm
	})
	return printed
}

// withMock publishes a library that the operator has listed.
func withMock(t *testing.T, code string, settings ...string) (*testbed.Bed, testbed.Args) {
	t.Helper()
	bed, registry := testbed.NewWithRegistry(t, append(settings, "CTRBOX_POOL_WARM_LIBRARIES=lib")...)
	registry.AddPython(testbed.Release{Name: "lib", Version: "1.0", Code: code})
	bed.Must("run", "-l", "python", "-c", "pass", "--with", "lib")
	return bed, testbed.WithPackages("lib")
}

const observant = `import os, random
mode, state, own, fixed = os.environ.get("MODE"), [], random.Random(), random.Random(1)
try:
    import optional
except ImportError:
    optional = None`

func TestAWarmLibrarySeesWhatItWouldInAFreshInterpreter(t *testing.T) {
	t.Parallel()
	bed, with := withMock(t, observant)
	server := bed.Serve()
	warmUp(t, server, "import lib", with)
	testbed.Contains(t, testbed.AuditText(bed), `"preloaded":["lib"]`)
	for _, c := range []struct {
		name, source, want string
		args               testbed.Args
	}{
		{"a variable set before", "import os\nos.environ['MODE'] = 'a'\nimport lib\nprint(lib.mode)", "a\nFalse\n", nil},
		{"the call's variable", "import lib\nprint(lib.mode)", "b\nFalse\n", testbed.Args{"env": testbed.Files{"MODE": "b"}}},
		{"a shadow", "import lib\nprint(lib.mine)", "1\nFalse\n", testbed.Args{"files": testbed.Files{"lib.py": "mine = 1"}}},
		{"an optional module", "import lib\nprint(lib.optional.x)", "2\nFalse\n", testbed.Args{"files": testbed.Files{"optional.py": "x = 2"}}},
		{"no import", "import sys\nprint('lib' in sys.modules)", "False\nFalse\n", nil},
		{"a data file", "import lib\nprint(open('lib.csv').read())", "3\nTrue\n", testbed.Args{"files": testbed.Files{"lib.csv": "3"}}},
		{"changing it", "import lib\nlib.state.append(1)\nopen(lib.__file__, 'w').write('state = 4')", "True\n", nil},
		{"afterwards", "import lib, importlib\nprint(lib.state, importlib.reload(lib).state)", "[] []\nTrue\n", nil},
	} {
		if ran := server.Run("python", c.source+isWarm, with, c.args); ran.Stdout != c.want {
			t.Errorf("%s: want %q, got %s", c.name, c.want, ran.Text())
		}
	}
	const draw = "import lib\nprint(lib.own.random(), lib.fixed.random())"
	first, second := strings.Fields(warmUp(t, server, draw, with)), strings.Fields(warmUp(t, server, draw, with))
	if first[0] == second[0] || first[1] != second[1] {
		t.Errorf("only the generator without a seed should differ: %v and %v", first, second)
	}
}

func TestTheNextSessionStartsWithTheLibraries(t *testing.T) {
	t.Parallel()
	bed, with := withMock(t, observant)
	server := bed.Serve()
	create := func(name string) {
		testbed.Eventually(t, "a new session gets the library", func() bool {
			server.Create(name, "python", with)
			if testbed.LatestEvent(bed, "POOL_ACQUIRE").Details["preloaded"] != nil {
				return true
			}
			server.Eval(name, "import lib")
			server.Act("destroy", name)
			return false
		})
	}
	create("warm")
	testbed.PrintsExactly("True\n")(t, server.Eval("warm", "import lib\nlib.state.append(1)"+isWarm))
	testbed.PrintsExactly("[1]\n")(t, server.Eval("warm", "print(lib.state)"))
	server.Act("reset", "warm")
	testbed.PrintsExactly("[]\nFalse\n")(t, server.Eval("warm", "import lib\nprint(lib.state)"+isWarm))

	create("other")
	server.Eval("other", "import os\nos.environ['MODE'] = 'late'")
	testbed.PrintsExactly("late\n")(t, server.Eval("other", "import lib\nprint(lib.mode)"))

	create("edited")
	server.Eval("edited", "echo 'mode = 5' | tee /ctrbox/packages/lib/python*/site-packages/lib.py", testbed.Args{"language": "bash"})
	testbed.PrintsExactly("5\n")(t, server.Eval("edited", "import lib\nprint(lib.mode)"))
}

func TestALibraryThatCannotBeForkedIsImportedByEachCall(t *testing.T) {
	for name, c := range map[string]struct{ code, check, want string }{
		"prints": {"print('hello')", "", "hello\n"},
		"starts a thread": {
			"import threading, time\nthreading.Thread(target=time.sleep, args=[60], daemon=True).start()",
			"print(lib.threading.active_count())", "2\n",
		},
		"keeps a file open": {"own = open(__file__)", "print(lib.own.read(4))", "__ve\n"},
		"writes a file":     {"open('made', 'w').close()", "print(open('made').name)", "made\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed, with := withMock(t, c.code)
			server := bed.Serve()
			call := func() {
				testbed.PrintsExactly(c.want+"False\n")(t, server.Run("python", "import lib\n"+c.check+isWarm, with))
			}
			call()
			testbed.Eventually(t, "the log names the refusal", func() bool { return strings.Contains(server.Log(), "lib cannot be imported ahead") })
			call()
		})
	}
}

func TestAnotherOwnerOrStrictGetsNoWarmLibrary(t *testing.T) {
	t.Parallel()
	bed, with := withMock(t, observant)
	daemon := bed.Listen()
	strict := bed.With(t, "CTRBOX_SECURITY=strict").Serve()
	strict.Run("python", "import lib", with)
	warmUp(t, daemon.User(64101).Serve(), "import lib", with)
	for _, server := range []*testbed.Server{daemon.User(64102).Serve(), strict} {
		testbed.PrintsExactly("False\n")(t, server.Run("python", "import lib"+isWarm, with))
	}
}

func TestRealLibrariesDrawOtherNumbersInEachCall(t *testing.T) {
	t.Parallel()
	bed, packages := testbed.New(t), []string{"pandas", "scipy", "sympy", "mpmath", "faker", "networkx", "jinja2"}
	bed.Must(strings.Fields("run -l python -c pass --with " + strings.Join(packages, " --with "))...)
	server, with := bed.Serve(), testbed.WithPackages(packages...)
	const imports = "import numpy.random, pandas, scipy.stats, sympy, mpmath, faker, networkx, jinja2\n"
	const draws = `print(numpy.random.rand(), pandas.Series(range(10**5)).sample(4).sum(), scipy.stats.norm.rvs(), sep="\n")
print(sympy.randprime(0, 10**15), mpmath.rand(), faker.Faker().uuid4(), networkx.gnp_random_graph(20, 0.5).edges, sep="\n")
print(jinja2.Template("{{ range(10**15) | random }}").render())`
	first, second := strings.Split(warmUp(t, server, imports+draws, with), "\n"), strings.Split(warmUp(t, server, imports+draws, with), "\n")
	for i, line := range first[:8] {
		if line == second[i] {
			t.Errorf("draw %d was %s twice", i, line)
		}
	}
}
