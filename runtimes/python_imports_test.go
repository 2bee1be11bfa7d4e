package runtimes

import (
	"strings"
	"testing"
)

func TestLeadingImportsEndAtTheFirstStatementThatCouldChangeThem(t *testing.T) {
	for source, want := range map[string]string{
		"import numpy as np\nprint(1)\nimport sympy":                        "numpy",
		"#!/bin/python\n'''import torch'''\nimport os, json; import pandas": "numpy pandas",
		"from scipy import (\n  stats as s,\n  odr,\n)\nimport yaml":        "numpy scipy scipy.stats yaml",
		"from sympy import *\nfrom sympy.abc import x\nimport PIL.Image":    "sympy PIL PIL.Image",
		"from matplotlib.pyplot import plot":                                "numpy matplotlib matplotlib.pyplot",
		"import numpy.f2py.__main__":                                        "numpy",
		"import mine.parts.deep, yaml":                                      "mine.parts yaml",
		"import os\nos.environ['OMP_NUM_THREADS'] = '3'\nimport numpy":      "",
		"import helper\nimport numpy":                                       "",
		"from . import x\nimport numpy":                                     "",
		"f'{setup()}'\nimport numpy":                                        "",
		"try:\n    import numpy\nexcept ImportError:\n    pass":             "",
		"import numpyro": "",
		strings.Repeat(" ", importsWithin-len("import numpy")) + "import numpyro": "",
	} {
		if got := strings.Join(python.LeadingImports(source, []string{"mine.parts"}), " "); got != want {
			t.Errorf("%.80q: got %q, want %q", source, got, want)
		}
	}
}

func TestWhatALibraryLoadsIsListedToo(t *testing.T) {
	for name, listed := range warmLibraries {
		for loaded := range strings.FieldsSeq(listed.loads) {
			if found := python.LeadingImports("import "+loaded, nil); len(found) == 0 || found[len(found)-1] != loaded {
				t.Errorf("%s loads %s, which is not listed", name, loaded)
			}
		}
	}
}
