//go:build e2e && ml

package languages

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/runtimes"
)

var mlOneShot = testbed.Args{"language": "python", "ml": true, "timeout": 150_000}

func serveML(t *testing.T) *testbed.Server {
	t.Helper()
	bed := testbed.New(t)
	if err := testbed.BuildImages("ml"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if denied := testbed.LoggedEvents(bed, "SECURITY_VIOLATION"); len(denied) > 0 {
			t.Errorf("ordinary programs were denied %+v", denied)
		}
	})
	return bed.Serve()
}

func TestMLImportsEveryLibrary(t *testing.T) {
	modules := strings.NewReplacer("scikit-learn", "sklearn", "mlx-lm", "mlx_lm", "mlx", "mlx.core", "pillow", "PIL.Image")
	checkTurns(t, serveML(t), mlOneShot, driverTurn{code: "import " + modules.Replace(strings.Join(runtimes.Find("ml").Libraries, ", "))})
}

func TestMLRunsTheManualsExamples(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/ml.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)### ([^\n]+)\n\n```python\n(.*?)\n# ([^\n]+\n)```").FindAllStringSubmatch(string(manual), -1)
	if len(examples) == 0 || len(examples) != strings.Count(string(manual), "```python") {
		t.Fatalf("found %d examples; each needs a heading, and its output as a last comment", len(examples))
	}
	server := serveML(t)
	for _, example := range examples {
		t.Run(example[1], func(t *testing.T) {
			checkTurns(t, server, mlOneShot, driverTurn{code: example[2], stdout: example[3], images: strings.Count(example[2], "plt.show()")})
		})
	}
}

func TestMLForkServer(t *testing.T) {
	checkTurns(t, serveML(t), mlOneShot,
		driverTurn{code: "import sys\n'numpy' in sys.modules", result: "False"},
		driverTurn{
			code:   "import numpy as np, pandas as pd\na = np.ones((300, 300))\npd.DataFrame(a @ a).iloc[:1, :2]",
			result: "       0      1\n0  300.0  300.0",
		},
		driverTurn{
			code:   "import joblib, os, torch\nos.cpu_count(), torch.get_num_threads(), joblib.cpu_count(only_physical_cores=True)",
			result: "(1, 1, 1)",
		},
		driverTurn{code: "import pandas\npandas.mine", files: map[string]string{"pandas.py": "mine = 1"}, result: "1"},
		// A package uses the image's torch, and a package's own version wins over the image's.
		driverTurn{code: "import torch, torchmetrics\ntorch.__file__[:4]", packages: []string{"torchmetrics"}, result: "'/usr'"},
		driverTurn{code: "import cycler\ncycler.__file__[:7]", packages: []string{"cycler==0.11.0"}, result: "'/ctrbox'"},
	)
}
