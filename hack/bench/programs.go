package main

import (
	"fmt"
	"strconv"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

// toolchain holds the commands that run a language's source file, and two program templates that take a number.
type toolchain struct {
	// origin says whose build the toolchain is.
	file, origin string
	// commands run one after the other, in the file's folder.
	commands [][]string
	// small prints three times its number. busy first loops that many times, and prints the same.
	small, busy string
	compiled    bool
	// latencyTarget and rateTarget are ratios of a one-shot to the same program with no sandbox.
	latencyTarget, rateTarget float64
}

const scriptSmall = "const n = %d;\nconsole.log(String([n, n, n].reduce((a, b) => a + b)));\n"

const scriptBusy = `const n = %d;
let x = 1;
for (let i = 0; i < n; i++) x = (x * 31 + i) %% 1000003;
console.log(String(x < 0 ? 0 : n * 3));
`

var toolchains = map[string]toolchain{
	"python": {
		file: "main.py", origin: "Debian's build", commands: [][]string{{"python3", "main.py"}}, small: "n = %d\nprint(sum([n, n, n]))\n",
		busy: "n = %d\nx = 1\nfor i in range(n):\n    x = (x * 31 + i) %% 1000003\nprint(n * 3)\n", latencyTarget: 0.25, rateTarget: 3,
	},
	"javascript": {
		file: "main.js", origin: "conda-forge's build", commands: [][]string{{"node", "main.js"}},
		small: scriptSmall, busy: scriptBusy, latencyTarget: 0.25, rateTarget: 0.8,
	},
	"typescript": {
		file: "main.ts", commands: [][]string{{"bun", "main.ts"}}, busy: scriptBusy, latencyTarget: 0.25, rateTarget: 0.8,
		small: "const n: number = %d;\nconsole.log(String([n, n, n].reduce((a: number, b: number) => a + b)));\n",
	},
	"bash": {
		file: "main.sh", commands: [][]string{{"bash", "main.sh"}}, small: "n=%d\necho $((n + n + n))\n",
		busy: "n=%d x=1\nfor ((i = 0; i < n; i++)); do x=$(((x * 31 + i) %% 1000003)); done\necho $((n * 3))\n", latencyTarget: 1.5, rateTarget: 0.4,
	},
	"go": {
		file: "main.go", commands: [][]string{{"go", "run", "main.go"}}, compiled: true, latencyTarget: 0.8, rateTarget: 1,
		small: "package main\n\nimport \"fmt\"\n\nfunc main() {\n\tn := %d\n\tfmt.Println(n + n + n)\n}\n",
		busy: "package main\n\nimport \"fmt\"\n\nvar x = 1\n\nfunc main() {\n\tn := %d\n" +
			"\tfor i := range n {\n\t\tx = (x*31 + i) %% 1000003\n\t}\n\tfmt.Println(n * 3)\n}\n",
	},
	"rust": {
		file: "main.rs", commands: [][]string{{"rustc", "main.rs"}, {"./main"}}, compiled: true, latencyTarget: 1, rateTarget: 0.8,
		small: "fn main() {\n    let n: u64 = %d;\n    println!(\"{}\", n + n + n);\n}\n",
		busy: "fn main() {\n    let n: u64 = %d;\n    let mut x = 1;\n" +
			"    for i in 0..n {\n        x = (x * 31 + i) %% 1000003;\n    }\n    println!(\"{}\", n * 3 + x / 1000003);\n}\n",
	},
}

// program is source code and its expected output.
type program struct{ source, answer string }

func programOf(format string, n int) program {
	return program{fmt.Sprintf(format, n), strconv.Itoa(3*n) + "\n"}
}

func (b *bench) small(language string) program {
	return programOf(toolchains[language].small, b.next())
}

func (b *bench) checkAnswer(p program, printed string) {
	if printed != p.answer {
		b.Fatalf("want %q, got %.500q, from:\n%.500s", p.answer, printed, p.source)
	}
}

// execute runs a program through MCP, and checks its answer.
func (b *bench) execute(server *testbed.Server, language string, p program, more ...testbed.Args) mcpclient.Execution {
	ran := server.Run(language, p.source, more...)
	b.checkAnswer(p, ran.Stdout+ran.Stderr)
	return ran
}
