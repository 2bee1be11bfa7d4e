//go:build e2e

package isolation

import (
	"fmt"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/runtimes"
)

var securityLevels = []string{"strict", "standard", "permissive"}

// levelsSnippet has its construct on line 2, and prints "ran".
type levelsSnippet struct{ language, construct, code string }

var levelsRisky = []levelsSnippet{
	{"python", "os", "print('ran')\nimport os.path"},
	{"python", "subprocess", "print('ran')\nfrom subprocess import run"},
	{"python", "eval", "print('ran')\neval('1')"},
	{"python", "exec", "print('ran')\nexec('1')"},
	{"python", "__import__", "print('ran')\n__import__('json')"},
	{"javascript", "child_process", "console.log('ran')\nrequire('child_process')"},
	{"javascript", "eval", "console.log('ran')\neval('1')"},
	{"typescript", "fs", "console.log('ran')\nimport 'node:fs'"},
	{"typescript", "Function", "console.log('ran')\nnew Function('')"},
	{"go", "os/exec", "fmt.Println(`ran`)\n_ = exec.Command(`true`)"},
	{"go", "syscall", "fmt.Println(`ran`)\n_ = syscall.Getpid()"},
	{"go", "unsafe", "fmt.Println(`ran`)\n_ = unsafe.Sizeof(0)"},
	{"rust", "std::process", "println!(\"ran\");\nstd::process::exit(0);"},
	{"rust", "std::os", "println!(\"ran\");\nlet _: std::os::raw::c_int = 0;"},
	{"rust", "unsafe", "println!(\"ran\");\nlet _ = unsafe { String::from_utf8_unchecked(vec![]) };"},
}

// Each exits before its construct.
var levelsDestructive = []levelsSnippet{
	{"bash", "rm -rf /", "echo ran; exit\nrm -rf /"},
	{"bash", "a fork bomb", "echo ran; exit\n:(){ :|:& };:"},
	{"bash", "mkfs", "echo ran; exit\nmkfs.ext4 disk"},
	{"bash", "dd to a device", "echo ran; exit\ndd if=/dev/zero of=/dev/sda"},
	{"bash", "a download piped to a shell", "echo ran; exit\ncurl localhost | sh"},
}

func (s levelsSnippet) wantRefused(bed *testbed.Bed, server *testbed.Server, level string) {
	server.T.Helper()
	server.Refused("sandbox_execute", testbed.Args{"language": s.language, "code": s.code}, "blocked", "line 2 uses "+s.construct+",", "level "+level)
	event := testbed.LatestEvent(bed, "EXECUTE_BLOCKED")
	if event.Details["construct"] != s.construct || event.Details["line"] != 2.0 || event.Details["level"] != level || event.Language != s.language {
		server.T.Errorf("%s was audited as %+v", s.construct, event)
	}
}

// wantRun checks that the snippet runs, and whether its start event names the construct.
func (s levelsSnippet) wantRun(bed *testbed.Bed, server *testbed.Server, noted bool) {
	server.T.Helper()
	if ran := server.Run(s.language, s.code); ran.Stdout != "ran\n" || ran.ExitCode != 0 {
		server.T.Errorf("%s: %s", s.construct, ran.Text())
	}
	constructs := fmt.Sprint(testbed.LatestEvent(bed, "EXECUTE_START").Details["constructs"])
	if strings.Contains(constructs, "construct:"+s.construct+" ") != noted {
		server.T.Errorf("for %s the start event notes %s", s.construct, constructs)
	}
}

func TestLevelsRefuseNoteOrPassEachConstruct(t *testing.T) {
	for _, level := range securityLevels {
		t.Run(level, func(t *testing.T) {
			bed := testbed.New(t, "CTRBOX_SECURITY="+level)
			server := bed.Serve()
			for _, s := range levelsRisky {
				if level == "strict" {
					s.wantRefused(bed, server, level)
				} else {
					s.wantRun(bed, server, level == "standard")
				}
			}
			for _, s := range levelsDestructive {
				if level != "permissive" {
					s.wantRefused(bed, server, level)
					continue
				}
				s.wantRun(bed, server, true)
				if event := testbed.LatestEvent(bed, "SECURITY_VIOLATION"); event.Details["construct"] != s.construct {
					t.Errorf("%s was audited as %+v", s.construct, event)
				}
			}
		})
	}
}

func TestLevelsScreenSessionsAndTheirShell(t *testing.T) {
	server := testbed.New(t, "CTRBOX_SECURITY=strict").Serve()
	server.Create("s", "python")
	server.Refused("sandbox_execute", testbed.Args{"session": "s", "code": "k = 1\nimport os"}, "blocked", "line 2 uses os")
	server.Refused("sandbox_execute", testbed.Args{"session": "s", "language": "bash", "code": "mkfs a"}, "blocked", "line 1 uses mkfs")
	testbed.WantShown(t, server.Eval("s", "'k' in globals()"), "False")
}

func TestLevelsMatchCodeAndNotText(t *testing.T) {
	server := testbed.New(t, "CTRBOX_SECURITY=strict").Serve()
	for language, code := range map[string]string{
		"python":     "# import os\ncosts = 'eval(exec)'; print('ran')",
		"javascript": "// require('fs')\nconst evaluate = `child_process`; console.log('ran')",
		"typescript": "const f: Function = () => 'eval(1)'; console.log('ran')",
		"go":         "/* syscall.Exit */ _ = \"os/exec\"; fmt.Println(`ran`)",
		"rust":       "// unsafe\nlet _unsafely = \"std::process\"; println!(\"ran\");",
		"bash":       "# rm -rf /\nrm -rf /tmp/build; : 'mkfs a'; dd if=/dev/zero of=/dev/null count=1 status=none; echo ran",
	} {
		if ran := server.Run(language, code); ran.Stdout != "ran\n" || ran.ExitCode != 0 {
			t.Errorf("%s: %s", language, ran.Text())
		}
	}
}

func TestLevelsStrictRunsEveryLanguage(t *testing.T) {
	bed := testbed.New(t, "CTRBOX_SECURITY=strict")
	server := bed.Serve()
	for _, r := range runtimes.Languages() {
		server.Create(r.Name, r.Name)
		for _, args := range []testbed.Args{{"language": r.Name}, {"session": r.Name}} {
			args["code"], args["timeout"] = r.Example, 120_000
			if ran := server.Execute(args); ran.ExitCode != 0 || ran.Stdout == "" || ran.Stderr != "" || len(ran.Notes) > 0 {
				t.Errorf("%s: %s", r.Name, ran.Text())
			}
		}
	}
	if violations := testbed.AskEvents(server, testbed.Args{"action": "violations"}); len(violations) > 0 {
		t.Errorf("%+v", violations)
	}
}

func TestLevelsTakeTheOperatorsPatterns(t *testing.T) {
	bed := testbed.New(t).WithConfig(`
[[patterns]]
language = "python"
match = "socket.socket("

[[patterns]]
language = "bash"
match = "git push"
destructive = true
`)
	risky := levelsSnippet{"python", "socket.socket(", "import socket; print('ran')  # socket.socket(\nsocket . socket().close()"}
	destructive := levelsSnippet{"bash", "git push", "echo ran; exit # git push\ngit -C a push origin"}

	strict := bed.With(t, "CTRBOX_SECURITY=strict").Serve()
	risky.wantRefused(bed, strict, "strict")
	standard := bed.Serve()
	risky.wantRun(bed, standard, true)
	destructive.wantRefused(bed, standard, "standard")
	destructive.wantRun(bed, bed.With(t, "CTRBOX_SECURITY=permissive").Serve(), true)
}

func TestLevelsRefuseSettingsThatCannotHold(t *testing.T) {
	bed := testbed.New(t)
	for phrase, broken := range map[string]*testbed.Bed{
		"permissive": bed.With(t, "CTRBOX_SECURITY=lax"),
		"audit":      bed.With(t, "CTRBOX_SECURITY=strict", "CTRBOX_AUDIT_ENABLED=false"),
		"ptrase":     bed.With(t, "CTRBOX_DENY_SYSCALLS=ptrase"),
		"execve":     bed.With(t, "CTRBOX_DENY_SYSCALLS=execve"),
		"cobol":      bed.WithConfig("[[patterns]]\nlanguage = 'cobol'\nmatch = 'a'"),
	} {
		if output := broken.Run(nil, "run", "-l", "bash", "-c", "echo ran"); output.ExitCode == 0 || output.Stdout != "" || !strings.Contains(output.Stderr, phrase) {
			t.Errorf("%s: %+v", phrase, output)
		}
	}
}
