package runtimes

import "testing"

func TestShellInstallAdvice(t *testing.T) {
	checkInstallAdvice(t, bash, map[string]string{
		"pip install tabulate":                                 `["tabulate"], "manager": "pip"}`,
		"cd x && python3 -m pip install -q a b 2>&1 | tail":    `["a", "b"]`,
		"uv pip install a > /dev/null":                         `["a"]`,
		"npm i -D @types/node@20":                              `["@types/node@20"], "manager": "npm"}`,
		"go get github.com/google/uuid@v1.6.0":                 `["github.com/google/uuid@v1.6.0"]`,
		"cargo add serde --features derive":                    `["serde"]`,
		"apt-get update; sudo A=b apt-get -y install jq; true": `["jq"], "manager": "apt"`,
		"npm install --no-audit; pip install -e '.[dev]'":      "",
		"go install ./...":                                     "",
		"echo pip install a":                                   "",
		"git add a; make install -j2":                          "",
	})
}

func TestMissingCommand(t *testing.T) {
	for stderr, want := range map[string]string{
		"main.sh: line 1: rg: command not found\n":                                      "ripgrep",
		"main.sh: line 1: ehco: command not found\nmain.sh: sqlite3: command not found": "sqlite3",
		"main.sh: line 1: pip: command not found\n":                                     "",
		"cat: rg: No such file or directory\n":                                          "",
	} {
		if got := missingCommand(stderr); got != want {
			t.Errorf("%q: got %q, want %q", stderr, got, want)
		}
	}
}
