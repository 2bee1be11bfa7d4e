//go:build e2e

package languages

import "testing"

func TestPythonChildrenFindThePackages(t *testing.T) {
	const child = `import subprocess, sys
for flags, env in ([], {"MODE": "test"}), ([], {"HOME": "/tmp"}), (["-I"], None):
    subprocess.run([sys.executable, *flags, "-c", "import six; print(six.__name__)"], env=env)
`
	packages := []string{"joblib", "six"}
	own := driverTurn{code: child, packages: packages, stdout: "six\nsix\nsix\n"}
	joblib := driverTurn{code: "from joblib import Parallel, delayed\nParallel(2)(delayed(abs)(i) for i in (-1, -2))", packages: packages, result: "[1, 2]"}
	t.Run("one-shot", func(t *testing.T) {
		checkOneShotTurns(t, "python", map[string]driverTurn{"an environment of its own": own, "joblib": joblib})
	})
	checkSessionTurns(t, "python", map[string][]driverTurn{
		"from Python": {own, joblib},
		"from the shell": {
			{code: "import six", packages: packages},
			{code: "python3 child.py", language: "bash", files: map[string]string{"child.py": child}, stdout: own.stdout},
			{code: "python3 -m venv --without-pip v && ! v/bin/python -c 'import six' 2>/dev/null", language: "bash"},
		},
	})
}

// A package's .pth file runs in each interpreter that has the layer. The fork server must not be one of them.
func TestPythonForkServerRunsNothingOfALayer(t *testing.T) {
	// setuptools has a .pth file that imports _distutils_hack. The variable makes the fork server start with the layer in place.
	checkOneShotTurns(t, "python", map[string]driverTurn{"a fresh fork server": {
		code:     "import sys\nloaded = list(sys.modules)\nloaded.index('_distutils_hack') > loaded.index('ctrbox_call')",
		packages: []string{"setuptools==80.9.0"}, env: map[string]string{"MODE": "test"}, result: "True",
	}})
}
