//go:build e2e

package languages

import "testing"

func TestPythonPackages(t *testing.T) {
	checkSessionTurns(t, "python", map[string][]driverTurn{
		"a source build, bytecode and commands": {
			{
				code:     "import os, crcmod._crcfunext\nos.path.exists(crcmod.__cached__)",
				packages: []string{"crcmod==1.7", "pytest"}, result: "True",
			},
			{
				code: "pytest -q >/dev/null && python3 -c 'import crcmod' && echo passed", language: "bash",
				files: map[string]string{"test_a.py": "import crcmod\ndef test_a(): assert crcmod.mkCrcFun"}, stdout: "passed\n",
			},
		},
		"plots": {
			{
				code:     "import matplotlib.pyplot as plt\nplt.plot([1, 3, 2]); plt.show(); plt.savefig('p.png')",
				packages: []string{"matplotlib"}, images: 1,
			},
			{code: "from PIL import Image\nImage.open('p.png').convert('L').getextrema()", result: "(0, 255)"},
			{code: "a = plt.plot([1]); plt.show(); b = plt.plot([2, 1])", images: 2},
			{code: "f = plt.figure(figsize=(4, 3)); f.gca(); plt.show(); f", result: "<Figure size 400x300 with 1 Axes>", images: 1},
			{code: "f = plt.figure()"},
			{code: "Image.effect_noise((4000, 3000), 90).show()", images: 1},
			{code: "t = plt.title('売上')", images: 1, note: `"packages": ["fonts-noto-cjk"]`},
			{code: "import matplotlib.pyplot as plt\nt = plt.title('売上')", systemPackage: "fonts-noto-cjk", images: 1},
		},
	})
}
