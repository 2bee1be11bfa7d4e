package runtimes

// interpreterStep is shared with Bash's image. The headers are for packages that build from source.
var interpreterStep = Step{
	Title: "Python",
	Apt:   []string{"python3", "python-is-python3", "python3-dev", "ca-certificates", "procps"},
}

var uvStep = Step{
	Title:  "uv",
	Wheel:  "uv==0.13.15",
	Script: "install -m 755 /ctrbox/call/wheel/uv-*.data/scripts/uv /usr/local/bin/uv",
}

var python = &Runtime{
	Name:       "python",
	Language:   "python",
	Aliases:    []string{"py", "python3"},
	Extensions: []string{".py"},
	Recipe:     Recipe{Steps: []Step{compilerStep, interpreterStep, uvStep}},
	Version:    []string{"python3", "--version"},
	Example:    "squares = [n * n for n in range(1, 6)]\nprint(\"Python\", squares)\nsum(squares)\n",
}
