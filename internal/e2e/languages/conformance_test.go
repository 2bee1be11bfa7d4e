//go:build e2e

package languages

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/runtimes"
)

// conformance is what every language must do, as a one-shot and in a session.
var conformance = []struct {
	name   string
	source testbed.PerLanguage
	args   testbed.Args
	check  func(*testing.T, mcpclient.Execution)
}{
	{
		name: "exact bytes",
		source: testbed.PerLanguage{
			"python": `print("one\n\n\ntwo\r\nend", end="")`, "javascript": `process.stdout.write("one\n\n\ntwo\r\nend")`,
			"go": `fmt.Print("one\n\n\ntwo\r\nend")`, "rust": `print!("one\n\n\ntwo\r\nend");`, "bash": `printf 'one\n\n\ntwo\r\nend'`,
		},
		check: testbed.PrintsExactly("one\n\n\ntwo\r\nend"),
	},
	{
		name: "streams and exit code",
		source: testbed.PerLanguage{
			"python": "import sys\nprint('out')\nprint('err', file=sys.stderr)\nsys.exit(3)", "javascript": `console.log("out"); console.error("err"); process.exit(3)`,
			"go": `fmt.Println("out"); fmt.Fprintln(os.Stderr, "err"); os.Exit(3)`, "rust": `println!("out"); eprintln!("err"); std::process::exit(3);`,
			"bash": "echo out; echo err >&2; exit 3",
		},
		check: func(t *testing.T, ran mcpclient.Execution) {
			if ran.Stdout != "out\n" || ran.Stderr != "err\n" || ran.ExitCode != 3 || ran.IsError || ran.CompileFailed {
				t.Error(ran.Text())
			}
		},
	},
	{
		name: "input, variable and file",
		source: testbed.PerLanguage{
			"python": `import os; print(len(input()), os.environ["M"], open("in/a b.txt").read(), os.getcwd())`,
			"javascript": `const fs = require("fs")
console.log([...fs.readFileSync(0, "utf8")].length + "", process.env.M, fs.readFileSync("in/a b.txt", "utf8"), process.cwd())`,
			"go": `in, _ := io.ReadAll(os.Stdin); f, _ := os.ReadFile("in/a b.txt"); wd, _ := os.Getwd()
fmt.Println(utf8.RuneCount(in), os.Getenv("M"), string(f), wd)`,
			"rust": `let input = std::io::read_to_string(std::io::stdin()).unwrap();
println!("{} {} {} {}", input.chars().count(), std::env::var("M").unwrap(),
    std::fs::read_to_string("in/a b.txt").unwrap(), std::env::current_dir().unwrap().display());`,
			"bash": `read w; echo ${#w} "$M" "$(cat 'in/a b.txt')" "$PWD"`,
		},
		args:  testbed.Args{"stdin": "żółw", "env": map[string]string{"M": `$(a) 'b" =c`}, "files": map[string]string{"in/a b.txt": "é"}},
		check: testbed.PrintsExactly("4 $(a) 'b\" =c é /workspace\n"),
	},
	{
		name: "input ends at once",
		source: testbed.PerLanguage{
			"python": "import sys; print(len(sys.stdin.read()))", "javascript": `console.log(String(require("fs").readFileSync(0).length))`,
			"go": "in, _ := io.ReadAll(os.Stdin); fmt.Println(len(in))", "rust": `println!("{}", std::io::read_to_string(std::io::stdin()).unwrap().len());`,
			"bash": "wc -c",
		},
		check: testbed.PrintsExactly("0\n"),
	},
	{
		name: "a character in two writes",
		source: testbed.PerLanguage{
			"python": "import os, time\nos.write(1, b'\\xe2'); time.sleep(.05); _ = os.write(1, b'\\x82\\xac')",
			"javascript": `const {writeSync} = require("fs"); writeSync(1, Buffer.from([0xe2]))
await new Promise(r => setTimeout(r, 50)); void writeSync(1, Buffer.from([0x82, 0xac]))`,
			"go": `fmt.Print("\xe2"); time.Sleep(50 * time.Millisecond); fmt.Print("\x82\xac")`,
			"rust": `use std::io::Write; let mut out = std::io::stdout(); out.write_all(b"\xe2").unwrap(); out.flush().unwrap();
std::thread::sleep(std::time::Duration::from_millis(50)); out.write_all(b"\x82\xac").unwrap();`,
			"bash": `printf '\xe2'; sleep .05; printf '\x82\xac'`,
		},
		check: testbed.PrintsExactly("€"),
	},
	{
		name: "bytes that are not text",
		source: testbed.PerLanguage{
			"python": `import os; _ = os.write(1, b"x\xfey")`, "javascript": `void require("fs").writeSync(1, Buffer.from([120, 254, 121]))`,
			"go": `fmt.Print("x\xfey")`, "rust": `use std::io::Write; std::io::stdout().write_all(b"x\xfey").unwrap();`, "bash": `printf 'x\376y'`,
		},
		check: func(t *testing.T, ran mcpclient.Execution) {
			testbed.PrintsExactly("x\uFFFDy")(t, ran)
			testbed.HasNote(t, ran, "UTF-8")
		},
	},
	{
		name: "100 MB of output",
		source: testbed.PerLanguage{
			"python":     "for _ in range(100): print('é' * 500_000, end='')\nprint('TAIL')",
			"javascript": `for (let i = 0; i < 100; i++) process.stdout.write("é".repeat(500000)); console.log("TAIL")`,
			"go":         `for range 100 { fmt.Print(strings.Repeat("é", 500000)) }; fmt.Println("TAIL")`,
			"rust":       `for _ in 0..100 { print!("{}", "é".repeat(500000)); } println!("TAIL");`,
			"bash":       `yes éééééééééééééééééééééééééééééééééééééééééééééééééé | tr -d '\n' | head -c 100000000; echo TAIL`,
		},
		check: func(t *testing.T, ran mcpclient.Execution) {
			if ran.Truncated == nil || ran.Truncated.Stdout != 100_000_005 || ran.Bytes > 100_000 || ran.ExitCode != 0 ||
				!strings.HasPrefix(ran.Stdout, "éé") || !strings.HasSuffix(ran.Stdout, "éTAIL\n") || strings.ContainsRune(ran.Stdout, '\uFFFD') {
				t.Errorf("%d bytes, %+v, exit %d, %.200q", ran.Bytes, ran.Truncated, ran.ExitCode, ran.Stderr)
			}
			testbed.Contains(t, ran.Stdout, "bytes left out")
			testbed.HasNote(t, ran, "maxOutput")
		},
	},
	{
		name: "a child's output keeps its place",
		source: testbed.PerLanguage{
			"python":     "import os\nprint('a'); os.system('echo b'); print('c')",
			"javascript": `console.log("a"); require("child_process").execSync("echo b", {stdio: "inherit"}); console.log("c")`,
			"go":         `fmt.Println("a"); c := exec.Command("echo", "b"); c.Stdout = os.Stdout; c.Run(); fmt.Println("c")`,
			"rust":       `println!("a"); std::process::Command::new("echo").arg("b").status().unwrap(); println!("c");`,
			"bash":       "echo a; /bin/echo b; echo c",
		},
		check: testbed.PrintsExactly("a\nb\nc\n"),
	},
	{
		name: "a background process holds nothing up",
		source: testbed.PerLanguage{
			"python":     "import os\nos.system('sleep 600 &'); print('started')",
			"javascript": `require("child_process").spawn("sleep", ["600"], {stdio: "inherit"}).unref(); console.log("started")`,
			"go":         `c := exec.Command("sleep", "600"); c.Stdout = os.Stdout; c.Start(); fmt.Println("started")`,
			"rust":       `std::process::Command::new("sleep").arg("600").spawn().unwrap(); println!("started");`,
			"bash":       "sleep 600 & echo started",
		},
		check: testbed.PrintsExactly("started\n"),
	},
	{
		name: "an endless loop",
		source: testbed.PerLanguage{
			"python": "print('before')\nwhile True: pass", "javascript": `console.log("before"); for (;;) {}`,
			"go": `fmt.Println("before"); for {}`, "rust": `println!("before"); loop {}`, "bash": "echo before; while :; do :; done",
		},
		args: testbed.Args{"timeout": 2500},
		check: func(t *testing.T, ran mcpclient.Execution) {
			if !ran.TimedOut || !ran.IsError || ran.ExitCode != 124 || ran.Stdout != "before\n" || ran.StateLost || !strings.HasPrefix(ran.Text(), `{"notes":[`) {
				t.Error(ran.Text())
			}
			testbed.HasNote(t, ran, "2500 ms")
		},
	},
	{
		name: "2 GiB of memory",
		source: testbed.PerLanguage{
			"python":     "held = [b'x' * (1 << 20) for _ in range(2048)]",
			"javascript": "const held = []; for (let i = 0; i < 128; i++) held.push(Buffer.alloc(16 << 20, 1))",
			"go":         "var held [][]byte; for range 128 { held = append(held, bytes.Repeat([]byte{1}, 16<<20)) }; fmt.Println(len(held))",
			"rust":       `let held: Vec<_> = (0..128).map(|_| vec![1u8; 16 << 20]).collect(); println!("{}", std::hint::black_box(held).len());`,
			"bash":       "head -c 2G /dev/zero | tail -n 1 | wc -c; exit ${PIPESTATUS[1]}",
		},
		check: func(t *testing.T, ran mcpclient.Execution) {
			if !ran.OOMKilled || ran.ExitCode != 137 || ran.IsError {
				t.Error(ran.Text())
			}
			testbed.HasNote(t, ran, "memory limit of")
		},
	},
	{
		name: "137 alone is no OOM kill",
		source: testbed.PerLanguage{
			"python": "raise SystemExit(137)", "javascript": "process.exit(137)", "go": "os.Exit(137)", "rust": "std::process::exit(137);", "bash": "exit 137",
		},
		check: func(t *testing.T, ran mcpclient.Execution) {
			if ran.OOMKilled || ran.ExitCode != 137 {
				t.Error(ran.Text())
			}
		},
	},
	{
		name: "a syntax error",
		source: testbed.PerLanguage{
			"python": "print('ran')\nprint(1 +* 2)", "javascript": "console.log('ran')\nlet x = 1 +* 2", "go": "fmt.Println(\"ran\")\nx := 1 +/ 2",
			"rust": "println!(\"ran\");\nlet x = 1 +/ 2;", "bash": ":\nif then fi",
		},
		check: func(t *testing.T, ran mcpclient.Execution) {
			if !ran.CompileFailed || ran.ExitCode <= 0 || ran.Stdout != "" || ran.IsError || ran.StateLost || !namesLineTwo.MatchString(ran.Stderr) {
				t.Error(ran.Text())
			}
		},
	},
	{
		name: "a failure shows the user's line and none of ours",
		source: testbed.PerLanguage{
			"python": strings.Repeat("\n", 41) + "raise ValueError('boom')", "javascript": strings.Repeat("\n", 41) + "throw new Error('boom')",
			"go": strings.Repeat("\n", 41) + `panic("boom")`, "rust": strings.Repeat("\n", 41) + `panic!("boom");`, "bash": strings.Repeat("\n", 41) + "boom",
		},
		check: func(t *testing.T, ran mcpclient.Execution) {
			testbed.Contains(t, ran.Stderr, "boom", "42")
			if ran.ExitCode <= 0 || ran.CompileFailed || strings.Contains(ran.Stderr, "drivers") {
				t.Error(ran.Text())
			}
		},
	},
	{
		name: "a name, a writable home and loopback",
		source: testbed.PerLanguage{
			"python": "import getpass, os, socket\nopen(os.path.expanduser('~/x'), 'w').close()\n" +
				"print(getpass.getuser(), socket.gethostbyname(socket.gethostname()))",
			"javascript": `const os = require("os"); require("fs").writeFileSync(os.homedir() + "/x", "")
console.log(os.userInfo().username, (await require("dns").promises.lookup(os.hostname(), 4)).address)`,
			"go": `u, _ := user.Current(); if os.WriteFile(u.HomeDir+"/x", nil, 0o600) != nil { return }
h, _ := os.Hostname(); a, _ := net.LookupHost(h); fmt.Println(u.Username, a[0])`,
			"rust": `use std::net::ToSocketAddrs; std::fs::write(std::env::var("HOME").unwrap() + "/x", "").unwrap();
println!("{} {}", std::env::var("USER").unwrap(), "sandbox:1".to_socket_addrs().unwrap().next().unwrap().ip());`,
			"bash": `touch ~/x && echo "$(whoami)" "$(getent hosts "$HOSTNAME" | cut -d' ' -f1)"`,
		},
		check: testbed.PrintsExactly("sandbox 127.0.0.1\n"),
	},
	{
		name: "300 KB of source",
		source: testbed.PerLanguage{
			"python": `print(len("` + longText + `"))`, "javascript": `console.log(String("` + longText + `".length))`, "go": `fmt.Println(len("` + longText + `"))`,
			"rust": `println!("{}", "` + longText + `".len());`, "bash": `s="` + longText + `"; echo ${#s}`,
		},
		check: testbed.PrintsExactly("300000\n"),
	},
	{
		name: "a BOM, CRLF and a Markdown fence",
		source: testbed.PerLanguage{
			"python": fenced("py", "if True:\n    print('ok')"), "javascript": fenced("", "if (true)\n  console.log('ok')"),
			"go":   fenced("go", "// ok\nfmt.Println(\"ok\")"),
			"rust": fenced("rust", "// ok\nprintln!(\"ok\");"), "bash": fenced("sh", "if true; then\necho ok\nfi"),
		},
		check: testbed.PrintsExactly("ok\n"),
	},
}

// namesLineTwo does not match the 2 in the source line that a compiler quotes.
var namesLineTwo = regexp.MustCompile(`(line |:)2\b`)

var longText = strings.Repeat("x", 300_000)

func fenced(info, source string) string {
	return strings.ReplaceAll("\uFEFF```"+info+"\n"+source+"\n```\n", "\n", "\r\n")
}

func TestConformance(t *testing.T) {
	server := testbed.New(t).Serve()
	for _, r := range runtimes.Languages() {
		server.Create(r.Language, r.Language)
		for mode, where := range map[string]testbed.Args{"one-shot": nil, "session": {"session": r.Language}} {
			for _, c := range conformance {
				t.Run(r.Language+"/"+mode+"/"+c.name, func(t *testing.T) {
					c.check(t, server.In(t).Run(r.Language, c.source.Of(t, r.Language), where, c.args))
				})
			}
		}
	}
	var audited struct{ Events []any }
	if server.Do("sandbox_security", testbed.Args{"action": "violations"}, &audited); len(audited.Events) > 0 {
		t.Errorf("ordinary programs raised violations: %v", audited.Events)
	}
}

func TestEachLanguagesExampleRunsUnderEachOfItsNames(t *testing.T) {
	server := testbed.New(t).Serve()
	for _, r := range runtimes.Languages() {
		for _, name := range append([]string{" " + strings.ToUpper(r.Language)}, r.Aliases...) {
			if ran := server.Run(name, r.Example); ran.ExitCode != 0 || ran.Stdout+ran.Result == "" {
				t.Errorf("%s: %s", name, ran.Text())
			}
		}
	}
}

func TestCallsAtOnceGetTheirOwnOutput(t *testing.T) {
	server := testbed.New(t, "CTRBOX_POOL_MIN=1").Serve()
	var calls []*mcpclient.Pending
	for n := range 20 {
		args := testbed.Args{"language": "bash", "code": fmt.Sprintf("sleep .3; echo %d", n)}
		if n%2 == 1 {
			args = testbed.Args{"language": "python", "code": fmt.Sprintf("import time; time.sleep(.3); print(%d)", n)}
		}
		calls = append(calls, server.Begin("sandbox_execute", args))
	}
	for n, call := range calls {
		testbed.PrintsExactly(fmt.Sprintln(n))(t, server.Finish(call).Execution())
	}
}
