//go:build e2e

package programs

import (
	"path/filepath"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestTheManualsOwnLanguagesRunThroughEveryFrontEnd(t *testing.T) {
	bed := testbed.New(t).WithConfig(testbed.DocBlock(t, "languages.md", "toml", 0))
	bed.Must("images", "build", "cpp", "java", "r")
	server, s := bed.Serve(), listen(t, bed)
	const java = `public class Main { public static void main(String[] a) { System.out.println(2 * new java.util.Scanner(System.in).nextInt()); } }`
	for _, c := range []struct{ language, file, code string }{
		{"cpp", "it's.cpp", "#include <iostream>\nint main() { int n; std::cin >> n; std::cout << 2 * n << '\\n'; }"},
		{"java", "Twice.java", java},
		{"r", "twice.R", `writeLines(format(2 * scan("stdin", quiet = TRUE)))`},
	} {
		t.Run(c.language, func(t *testing.T) {
			testbed.PrintsExactly("42\n")(t, server.In(t).Run(c.language, c.code, testbed.Args{"stdin": "21\n", "timeout": 120_000}))
			source := testbed.WriteHostFile(t, filepath.Join(t.TempDir(), c.file), c.code)
			if output := bed.Run(strings.NewReader("4\n"), "run", "--timeout", "2m", source); output.Stdout != "8\n" {
				t.Errorf("%+v", output)
			}
		})
	}
	if ran := server.Run("C++", "int main() { nothing; }"); !ran.CompileFailed || !strings.Contains(ran.Stderr, "nothing") {
		t.Error(ran.Text())
	}
	const greedy = "#include <vector>\nint main() { std::vector<char> held(900 << 20, 1); volatile char *p = held.data(); return p[9]; }"
	if ran := server.Run("cpp", greedy, testbed.Args{"timeout": 120_000}); !ran.OOMKilled {
		t.Error(ran.Text())
	}
	ran, text := s.fusion(t, testbed.Args{"language": "cpp", "code": "int main() { return 3; }", "compile_timeout": 120})
	if ran.Compile.String() != "Finished 0" || ran.Run.String() != "Finished 3" {
		t.Error(text)
	}

	server.Create("stats", "r")
	server.Eval("stats", `writeLines("kept", "note")`)
	testbed.WantShown(t, server.Eval("stats", `cat(readLines("note"))`), "kept")
	server.Create("other", "python")
	server.Refused("sandbox_execute", testbed.Args{"session": "other", "language": "r", "code": "1"}, "invalid_argument", "one-shot")

	// A session outlasts its language's definition, and works again once that is back.
	without := bed.WithConfig("").Serve()
	testbed.Contains(t, without.Do("sandbox_session", testbed.Args{"action": "list"}, nil).Text(), "stats", "other")
	without.Refused("sandbox_execute", testbed.Args{"session": "stats", "code": "1"}, "invalid_argument", "define it")
	without.Refused("sandbox_install", testbed.InstallArgs("stats", "jq"), "invalid_argument", "define it")
	without.Refused("sandbox_session", testbed.Args{"action": "fork", "name": "stats", "to": "copy"}, "invalid_argument", "define it")
	without.Refused("sandbox_process", testbed.ProcessArgs("stats", "start", "name", "cat", "command", "cat note"), "invalid_argument", "define it")
	without.Act("resize", "stats", testbed.Args{"resources": testbed.Args{"pids": 200}})
	without.Stop()
	testbed.WantShown(t, server.Eval("stats", `cat(readLines("note"))`), "kept")
}

func TestALanguageDefinedOnWindowsWorks(t *testing.T) {
	const definition = "[languages.sed]\nfile = 'main.sed'\ncompile = '''\ntest -s $SOURCE\ntrue\n'''\nrun = '''\nsed \\\n -f $SOURCE\n'''\n"
	bed := testbed.New(t).WithConfig(strings.ReplaceAll(definition, "\n", "\r\n"))
	testbed.PrintsExactly("b\n")(t, bed.Serve().Run("sed", "s/a/b/", testbed.Args{"stdin": "a\n"}))
}

func TestABadLanguageIsRefusedWithItsCause(t *testing.T) {
	bed := testbed.New(t)
	for definition, cause := range map[string]string{
		"[languages.js]\nfile = 'a.js'\nrun = 'x'":                    "another language",
		"[languages.lua]\nrun = 'lua $SOURCE'":                        "needs a file",
		"[languages.lua]\nfile = 'a.lua'":                             "needs run",
		"[languages.lua]\nfile = 'a.lua'\nrun = 'x'\napt = ['a; b']":  "names of Debian packages",
		"[languages.lua]\nfile = 'a.lua'\nrun = 'x'\napt = ['bash-']": "names of Debian packages",
	} {
		if output := bed.WithConfig(definition).Run(nil, "sessions"); output.ExitCode == 0 || !strings.Contains(output.Stderr, cause) {
			t.Errorf("%s: %+v", definition, output)
		}
	}
}
