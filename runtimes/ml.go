package runtimes

// mlDebianStep has every library that Debian packages. Its torch is built for the CPU alone.
var mlDebianStep = Step{
	Title: "Scientific libraries",
	Apt: []string{
		"libopenblas0-pthread", "python3-numpy", "python3-pandas", "python3-scipy", "python3-sklearn",
		"python3-matplotlib", "python3-seaborn", "python3-torch", "python3-xgboost", "python3-statsmodels",
		"python3-pil", "python3-tqdm", "python3-openpyxl", "python3-xlrd",
	},
}

// mlWheelStep adds the rest. uv does not see Debian's packages, so --excludes stops it from installing newer copies over them.
var mlWheelStep = Step{
	Title: "Machine learning libraries",
	Script: `cd /ctrbox/call
printf '%s\n' numpy pandas scipy scikit-learn pillow tqdm torch >debians
uv pip install --quiet --system --break-system-packages --no-cache --no-build --compile-bytecode --excludes debians \
	'mlx[cpu]==0.33.0' mlx-lm==0.32.2 transformers==5.27.1 accelerate==1.16.0 datasets==5.2.0 lightgbm==4.7.0 pyarrow==27.0.0
MPLCONFIGDIR=/usr/local/share/ctrbox/matplotlib python3 -c 'import matplotlib.font_manager'`,
}

// ml is Python on another image, so it takes the rest of its description from there.
var ml = func() *Runtime {
	r := *python
	r.Name, r.Aliases, r.Extensions = "ml", nil, nil
	r.Recipe = onSharedSteps(mlDebianStep, mlWheelStep)
	r.Libraries = []string{
		"numpy", "pandas", "scipy", "scikit-learn", "matplotlib", "seaborn", "torch", "mlx", "mlx-lm", "transformers",
		"accelerate", "datasets", "xgboost", "lightgbm", "statsmodels", "pillow", "tqdm", "openpyxl", "xlrd", "pyarrow",
	}
	r.Example = "import numpy as np\nimport pandas as pd\n\npd.DataFrame(np.eye(3), columns=list(\"abc\")).describe()\n"
	r.MinMemoryBytes, r.MinPids = 2<<30, 128
	return &r
}()
