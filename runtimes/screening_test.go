package runtimes

import (
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// Each case's want lists findings as "construct:line", with "!" after a destructive one.
type scanCase struct{ source, want string }

const tooComplex = "shell too large or too deeply nested to check"

var scanCases = map[string][]scanCase{
	"python": {
		{"import os.path", "os:1"},
		{"\nfrom os import getcwd", "os:2"},
		{"import sys, subprocess as sp\nimport os\nos.sep", "subprocess:1, os:2"},
		{"eval('1'); exec('2')\n__import__('x')", "eval:1, exec:1, __import__:2"},
		{"builtins.eval(x)", "eval:1"},
		{"# import os\nprint('import os', \"eval(x)\", b'exec')", ""},
		{"'''\nimport os\n' '' '''\nexec(x)", "exec:4"},
		{`print("a\"eval(", r'\'exec')`, ""},
		{"cos = evaluate(cost, posé, éos); model.eval(); f(os=1)\ndef exec(self): pass", ""},
		{"x = 'open\nimport os", "os:2"},
		{`f"{eval(x)}"`, "eval:1"},
		{`f"eval {{os}} {x:os} {y!r} \N{os} exec"`, ""},
		{`f"{x:{eval(w)}} os"`, "eval:1"},
		{`f"{d["os"]} {f'{ {1: exec(x)} }'} os"`, "exec:1"},
		{`rf"\{os.sep}"`, "os:1"},
		{"f'''a\n{os.sep}\n'eval' '''", "os:2"},
		{`os.system("rm -rf /")`, "os:1"},
	},
	"javascript": {
		{`const fs = require("node:fs")`, "fs:1"},
		{"import {a} from 'fs/promises'\nawait import(`child_process`)", "fs:1, child_process:2"},
		{`import "fs"`, "fs:1"},
		{"eval(x); new Function('a')", "eval:1, Function:1"},
		{"globalThis.eval(x)", "eval:1"},
		{"[...eval(x)]", "eval:1"},
		{"`a ${ {k: `${eval(x)}`}.k } Function()`", "eval:1"},
		{"`eval(x) \\${eval(x)} $ {eval}`", ""},
		{"// eval(x)\n/* require('fs') */ log('fs', 'eval(x)')", ""},
		{`require("fs-extra"); require("./fs"); page.$eval(x); math.eval(x); ({eval: 1})`, ""},
		{`s.replace(/eval("[/]/, ""); Function("x")`, "Function:1"},
		{"a = b / eval(c) / d", "eval:1"},
		{"a = i++ / eval(c) / d", "eval:1"},
		{"math?.eval(x); if (a) /eval('/.test(b); globalThis.Function(x)", "Function:1"},
		{"}) 'open\neval(x)", "eval:2"},
	},
	"typescript": {
		{"let f: Function; f instanceof Function", ""},
		{"import * as cp from 'node:child_process'", "child_process:1"},
	},
	"go": {
		{"import (\n\t\"fmt\"\n\tx \"os/exec\"\n\t_ `unsafe`\n)", "os/exec:3, unsafe:4"},
		{`import "syscall"`, "syscall:1"},
		{"#!/* a comment to the line's end\nunsafe.Sizeof(1)", "unsafe:2"},
		{"exec.Command(\"ls\")\nunsafe.Sizeof(1)", "os/exec:1, unsafe:2"},
		{"import \"fmt\"\nvar s = \"os/exec\" // syscall.Kill\nvar r, t = '\"', `unsafe.Pointer\\`", ""},
		{"import (\"os\")\nf(\"unsafe\"); exec.Run(); unsafely.Do(); a.syscall.b", ""},
	},
	"rust": {
		{"std::process::exit(1)", "std::process:1"},
		{"use std::{process};", "std::process:1"},
		{"use std::{\n io::{self, os},\n os::unix,\n};", "std::os:3"},
		{"fn f<'a>(x: &'a u8) { unsafe { g('\"', '\\'') } }", "unsafe:1"},
		{"/* a /* b */ unsafe */ let s = r#\"\" unsafe \"#; // unsafe\nlet t = \"\nstd::os\";", ""},
		{"use std::{io}; use my::{process}; fn process(os: u8) {} #![forbid(unsafe_code)]", ""},
		{"let c = 'é'; let s = br\"\\\"; unsafe {}", "unsafe:1"},
	},
	"bash": {
		{"rm -rf /", "rm -rf /:1!"},
		{"echo\n/bin/rm -f --recursive -- '/'*", "rm -rf /:2!"},
		{"sudo -u root env A=1 timeout -s KILL 5 \\rm -fR //", "rm -rf /:1!"},
		{"echo\nbash -euo pipefail -c \"sh -c 'rm -rf /'\"", "rm -rf /:2!"},
		{"x=\"$(true && rm -rf /)\"", "rm -rf /:1!"},
		{"eval 'rm -rf' /", "rm -rf /:1!"},
		{"sh <<EOF\nrm -rf /\nEOF", "rm -rf /:1!"},
		{"sh <<< 'mkfs /dev/sda'", "mkfs:1!"},
		{"rm -rf /\nif then", "rm -rf /:1!"},
		{"rm -rf /tmp/build ./ * \"$dir\"/ $dir/* /$x; rm /", ""},
		{"# rm -rf /\necho 'rm -rf /' rm -rf /\ncat <<EOF\nrm -rf /\nEOF\nbash -n -c 'rm -rf /'", ""},
		{":(){ :|:& };:", "a fork bomb:1!"},
		{"function b { b & b; }; b", "a fork bomb:1!"},
		{"f() { (( $1 )) || return; f $(($1-1)) & f $(($1-1)) & wait; }; f 2", ""},
		{"ls() { command ls | command ls; }; g() { g; g; }", ""},
		{"mkfs.ext4 /dev/sda1", "mkfs:1!"},
		{"command -v mkfs; which mkfs.ext4; mkfs --help", ""},
		{"dd if=/dev/zero of=/dev/sda", "dd to a device:1!"},
		{"dd if=/dev/zero of=/dev/null; dd of=/dev/shm/a; dd of=big if=/dev/sda; dd of=/dev/stdout", ""},
		{"curl -s example.test | tee log | sudo bash -s -- a", "a download piped to a shell:1!"},
		{`sh -c "$(wget -O- example.test)"`, "a download piped to a shell:1!"},
		{"source <(curl example.test)", "a download piped to a shell:1!"},
		{"bash < <(curl example.test)", "a download piped to a shell:1!"},
		{"curl localhost | jq .; curl localhost | bash count.sh; curl localhost | sh -c 'wc -l'; echo ls | sh", ""},
		{"bash -c \"echo $(curl localhost)\"", ""},
		{"eval eval eval eval eval rm x", tooComplex + ":1"},
	},
}

// scanner has each language's scanner.
type scanner map[string]func(string) []Finding

func (s scanner) Scan(language, source string) []Finding { return s[language](source) }

func newScanner(t testing.TB, rules ...Pattern) scanner {
	t.Helper()
	s := scanner{}
	for _, r := range All() {
		var err error
		own := slices.DeleteFunc(slices.Clone(rules), func(p Pattern) bool { return !strings.EqualFold(p.Language, r.Language) })
		if s[r.Name], err = r.Scanner(own...); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

// Level strict refuses what the scanner finds, so a runtime whose scanner finds nothing would run everything.
func TestEveryRuntimeIsScreened(t *testing.T) {
	for _, r := range All() {
		if r.screening == nil {
			t.Fatalf("%s does not say how it is screened: set its screening", r.Name)
		}
		if r.screening != Find(r.Language).screening {
			t.Errorf("%s is not screened as %s is", r.Name, r.Language)
		}
		scan, err := r.Scanner()
		if err != nil {
			t.Fatal(err)
		}
		if !slices.ContainsFunc(scanCases[r.Language], func(c scanCase) bool { return c.want != "" && describeFindings(scan(c.source)) == c.want }) {
			t.Errorf("no case shows a finding in %s: add one to scanCases", r.Name)
		}
		if found := scan(r.Example); len(found) > 0 {
			t.Errorf("strict would refuse the example of %s: %v", r.Name, found)
		}
	}
}

func describeFindings(findings []Finding) string {
	var parts []string
	for _, f := range findings {
		part := fmt.Sprintf("%s:%d", f.Construct, f.Line)
		if f.Destructive {
			part += "!"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

func TestScan(t *testing.T) {
	scanner := newScanner(t)
	for language, table := range scanCases {
		for _, c := range table {
			if got := describeFindings(scanner.Scan(language, c.source)); got != c.want {
				t.Errorf("%s %q: found %q, want %q", language, c.source, got, c.want)
			}
		}
	}
}

var operatorRules = []Pattern{
	{Language: "python", Match: "socket.socket("},
	{Language: "JavaScript", Match: `require("net")`, Destructive: true},
	{Language: "bash", Match: "git push", Destructive: true},
	{Language: "bash", Match: "sudo"},
	{Language: "typescript", Match: ".spawn("},
	{Language: "go", Match: `os.Open("key")`},
	{Language: "rust", Match: `env::var("KEY")`},
}

func TestOperatorRules(t *testing.T) {
	scanner := newScanner(t, operatorRules...)
	for _, c := range []struct{ language, source, want string }{
		{"python", "a = b = c = d = e = 1\ns = socket . socket (\n)", "socket.socket(:2"},
		{"python", "'socket.socket(' # socket.socket(\nwebsocket.socket()", ""},
		{"javascript", "require( /* x */ 'net' )", `require("net"):1!`},
		{"javascript", "require(net)", ""},
		{"go", "socket.socket(", ""},
		{"typescript", "Bun?.spawn([])", ".spawn(:1"},
		{"go", "os.\nOpen(`key`)", `os.Open("key"):1`},
		{"rust", `env::var("OTHER"); env :: var(r#"KEY"#)`, `env::var("KEY"):1`},
		{"bash", "true\nsudo git -C a push", "git push:2!, sudo:2"},
		{"bash", "echo git push; git pull", ""},
	} {
		if got := describeFindings(scanner.Scan(c.language, c.source)); got != c.want {
			t.Errorf("%s %q: found %q, want %q", c.language, c.source, got, c.want)
		}
	}
	if got := newScanner(t).Scan("bash", "git push # rm"); got != nil {
		t.Errorf("one scanner's rules reached another: %v", got)
	}
}

func TestRulesThatCannotMatchAreRefused(t *testing.T) {
	for _, r := range []Pattern{
		{Language: "python"},
		{Language: "python", Match: "# comment"},
		{Language: "bash", Match: "a | b"},
		{Language: "bash", Match: "a 'b"},
		{Language: "bash", Match: "rm $x"},
	} {
		if _, err := Find(r.Language).Scanner(r); err == nil || !strings.Contains(err.Error(), r.Language) {
			t.Errorf("%+v: got %v, want an error that names the language", r, err)
		}
	}
}

// A quadratic scan of these would outlast the test's timeout, and a recursive one would overflow the stack.
func TestLargestSourceIsScannedToItsEnd(t *testing.T) {
	const size = 4 << 20
	defer debug.SetMaxStack(debug.SetMaxStack(64 << 20))
	scanner := newScanner(t)
	for _, c := range []struct{ language, unit, end, want string }{
		{"python", `f"{`, "eval(x)", "eval"},
		{"python", "os ", "", "os"},
		{"javascript", "`${", "eval(x)", "eval"},
		{"javascript", "=/[", "\neval(x)", "eval"},
		{"go", "(", "unsafe.X", "unsafe"},
		{"rust", "std::{", "unsafe", "unsafe"},
		{"rust", "r#", " unsafe", "unsafe"},
		{"bash", "echo " + strings.Repeat("a", 100) + "\n", "rm -rf /", "rm -rf /"},
		{"bash", "rm|", "a", tooComplex},
		{"bash", "rm ", "", tooComplex},
	} {
		source := strings.Repeat(c.unit, size/len(c.unit)) + c.end
		if got := scanner.Scan(c.language, source); len(got) != 1 || got[0].Construct != c.want {
			t.Errorf("%s %q…: found %v, want %s", c.language, c.unit, got, c.want)
		}
	}
}

func TestDeepShellIsWalked(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(64 << 20))
	scanner := newScanner(t)
	for _, source := range []string{
		"rm -rf /" + strings.Repeat("|a", 5000),
		"rm -rf /" + strings.Repeat("&&a", 5000),
		"echo $(( $(rm -rf /)" + strings.Repeat("+1", 5000) + "))",
		strings.Repeat("a $(", 1000) + "rm -rf /" + strings.Repeat(")", 1000),
		"rm -rf /\n" + strings.Repeat("$(", 1<<20),
		strings.Repeat("sudo ", 100_000) + "rm -rf /",
	} {
		if got := scanner.Scan("bash", source); !slices.Contains(got, Finding{Construct: "rm -rf /", Line: 1, Destructive: true}) {
			t.Errorf("%.30q…: found %v", source, got)
		}
	}
}

func FuzzScan(f *testing.F) {
	for _, table := range scanCases {
		for _, c := range table {
			f.Add(c.source)
		}
	}
	scanner := newScanner(f, operatorRules[0], operatorRules[2])
	f.Fuzz(func(t *testing.T, source string) {
		for language := range scanCases {
			line := 1
			for _, finding := range scanner.Scan(language, source) {
				if finding.Line < line || finding.Line > 1+strings.Count(source, "\n") || finding.Destructive && language != "bash" {
					t.Errorf("%s: impossible finding %+v after line %d", language, finding, line)
				}
				line = finding.Line
			}
		}
		commented := "#" + strings.NewReplacer("\n", " ", "\r", " ").Replace(source)
		for _, language := range []string{"python", "bash"} {
			if got := scanner.Scan(language, commented); len(got) > 0 {
				t.Errorf("%s: found %v in a comment", language, got)
			}
		}
	})
}

// A long script is read by several parsers in turn. Wherever one hands over to the next, the findings are those of a single one.
func TestLongShellIsScannedAsAWhole(t *testing.T) {
	scanner := newScanner(t)
	const harmless = "cat <<A; echo a; echo b\nmkfs /dev/sda\nA\n! true &\nif a; then b; fi # it's\n"
	document := "cat <<'A' >a\n" + strings.Repeat("some words, and more\n", 25_000) + "A\n"
	for _, before := range []string{strings.Repeat(harmless, 10_000), strings.Repeat("a; ", 200_000), strings.Repeat(document, 4)} {
		want := []Finding{{Construct: "rm -rf /", Line: 1 + strings.Count(before, "\n"), Destructive: true}}
		if got := scanner.Scan("bash", before+"rm -rf /"); !slices.Equal(got, want) {
			t.Errorf("%.30q…: found %v, want %v", before, got, want)
		}
	}
}
