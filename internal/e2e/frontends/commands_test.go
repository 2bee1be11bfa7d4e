//go:build e2e

package frontends

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"ctrbox/internal/e2e/testbed"
)

func TestRunPassesStreamsAndExitCodeThrough(t *testing.T) {
	bed, folder := testbed.New(t), t.TempDir()
	raw := "x\xfey\x00" + strings.Repeat("z", 3<<20)
	want := testbed.Output{Stdout: raw, Stderr: "\xff", ExitCode: 7}
	if got := bed.Run(strings.NewReader(raw), "run", "-l", "bash", "-c", `cat; printf '\377' >&2; exit 7`); got != want {
		t.Errorf("%d bytes, %q, exit %d", len(got.Stdout), got.Stderr, got.ExitCode)
	}
	script := testbed.WriteHostFile(t, filepath.Join(folder, "my script"),
		"\uFEFF#!/usr/bin/env python3\r\nimport os, sys\r\nprint(sys.argv[1:], open('d.bin', 'rb').read(), os.environ['A'])\r\n")
	data := testbed.WriteHostFile(t, filepath.Join(folder, "d.bin"), "\xff")
	if got := bed.Must("run", script, "--file", data, "-e", "A=b=c", "--", "--json", "a b"); got != "['--json', 'a b'] b'\\xff' b=c\n" {
		t.Error(got)
	}
	if got := bed.Run(nil, "run", "-l", "bash", "-c", "echo before; sleep 60", "--timeout", "0.5s"); got.ExitCode != 124 ||
		got.Stdout != "before\n" || !strings.Contains(got.Stderr, "500 ms") {
		t.Errorf("%+v", got)
	}
	testbed.Contains(t, bed.Run(strings.NewReader("6"), "run", "--json", "-l", "py", "-c", "print('hi'); int(input()) * 7").Stdout,
		`"stdout": "hi\n"`, `"result": "42"`)

	for phrase, args := range map[string][]string{
		"nothing to run": {}, "no such file": {"missing.py"}, "cannot tell the language": {data}, `"cobol" is unknown`: {"-l", "cobol", "-c", "1"},
		"unknown flag": {"--fast"}, "not a duration": {script, "--timeout", "soon"}, "level": {script, "--security", "none"},
	} {
		if got := bed.Run(nil, append([]string{"run"}, args...)...); got.ExitCode != 125 || !strings.Contains(got.Stderr, phrase) {
			t.Errorf("%q: %+v", args, got)
		}
	}
}

func TestRunReadsFilesAsTheyWereSaved(t *testing.T) {
	bed := testbed.New(t)
	for source, want := range map[string]string{
		"#!/bin/bash\recho old Mac\r":            "old Mac\n",
		"tail -n +3 \"$0\"\nexit\n(\x00\xff\r\n": "(\x00\xff\r\n",
	} {
		if got := bed.Run(strings.NewReader(source), "run", "-l", "bash", "-"); got.Stdout != want || got.ExitCode != 0 {
			t.Errorf("%q gave %+v", source, got)
		}
	}
}

func TestRunStreamsAsTheProgramGoes(t *testing.T) {
	command := testbed.New(t).Command("run", "-l", "python", "-c", "for n in range(2): print(input().upper())")
	input, _ := command.StdinPipe()
	output, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewReader(output)
	for _, word := range []string{"one\n", "two\n"} {
		_, _ = io.WriteString(input, word)
		if got, err := lines.ReadString('\n'); got != strings.ToUpper(word) {
			t.Errorf("%q, %v", got, err)
		}
	}
	// The input is still open.
	if err := command.Wait(); err != nil {
		t.Error(err)
	}
}

func TestRunEndsQuietlyWhenItsReaderLeaves(t *testing.T) {
	command := testbed.New(t).Command("run", "-l", "bash", "-c", "yes")
	var stderr strings.Builder
	command.Stderr = &stderr
	output, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	_ = output.Close()
	if err := command.Wait(); command.ProcessState.ExitCode() != 141 || stderr.Len() > 0 {
		t.Errorf("%v, with %q", err, stderr.String())
	}
}

func TestBatchAnswersEachLineInOrder(t *testing.T) {
	var input strings.Builder
	for n := range 50 {
		fmt.Fprintf(&input, `{"id": %d, "language": "python", "code": "print(%[1]d * 2)"}`+"\r\n", n)
	}
	bed := testbed.New(t)
	output := bed.Run(strings.NewReader(input.String()+`{"id":"fails","language":"bash","code":"exit 3"}`), "run", "--batch")
	lines := strings.Split(strings.TrimSpace(output.Stdout), "\n")
	if output.ExitCode != 0 || len(lines) != 51 {
		t.Fatalf("%+v", output)
	}
	for n := range 50 {
		testbed.Contains(t, lines[n], fmt.Sprintf(`{"id":%d,"stdout":"%d\n"`, n, 2*n))
	}
	testbed.Contains(t, lines[50], `"id":"fails"`, `"exitCode":3`)

	testbed.Contains(t, bed.Run(nil, "run", "--batch", "--with", "six").Stderr, "--with does not go with --batch")
	output = bed.Run(strings.NewReader("{oops\n"+`{"id":2,"lang":"go"}`+"\n"+`{"id":3,"language":"bash","code":"echo on"}`), "run", "--batch")
	testbed.Contains(t, output.Stdout, `{"id":null,"error":"invalid_argument: `, `{"id":2,"error":"invalid_argument: the parameter \"lang\"`,
		`{"id":3,"stdout":"on\n"`)
	if output.ExitCode != 125 {
		t.Errorf("exit %d", output.ExitCode)
	}
}

func TestSessionsFromTheCommandLine(t *testing.T) {
	bed, folder := testbed.New(t), t.TempDir()
	bed.Must("sessions", "create", "my work", "-l", "python")
	bed.Must("run", "--session", "my work", "-c", "k = 41")
	if got := bed.Must("run", "--session", "my work", "-c", "k + 1"); got != "42\n" {
		t.Error(got)
	}
	testbed.Contains(t, bed.Must("sessions"), "my work", "python", "active")

	project := filepath.Join(folder, "project")
	testbed.WriteHostFile(t, filepath.Join(project, "bin", "go.sh"), "echo ran")
	testbed.WriteHostFile(t, filepath.Join(project, "big é.bin"), strings.Repeat("\x00\xff", 40<<20))
	_ = os.Mkdir(filepath.Join(project, "empty"), 0o755)
	bed.Must("cp", project, "my work:")
	if got := bed.Must("run", "-s", "my work", "-l", "bash", "-c", "project/bin/go.sh; ln -s /etc/passwd project/link"); got != "ran\n" {
		t.Error(got)
	}
	back := filepath.Join(folder, "back")
	testbed.Contains(t, bed.Run(nil, "cp", "my work:project", back).Stderr, `left out "link"`)
	if difference, err := exec.Command("diff", "-r", project, back).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, difference)
	}
	bed.Must("cp", "my work:/workspace/project/bin/go.sh", folder)
	if info, err := os.Stat(filepath.Join(folder, "go.sh")); err != nil || info.Mode()&0o100 == 0 {
		t.Errorf("%v, %v", info, err)
	}
	testbed.Contains(t, bed.Run(nil, "cp", "my work:nothing", folder).Stderr, "not_found")
	testbed.Contains(t, bed.Run(nil, "cp", project, folder).Stderr, "SESSION:PATH")

	bed.Must("sessions", "remove", "my work")
	if got := bed.Must("sessions", "list", "--json"); got != "[]\n" {
		t.Error(got)
	}
}

func TestAFlagWinsOverAVariableWhichWinsOverTheFile(t *testing.T) {
	memory := func(bed *testbed.Bed, args ...string) int64 {
		var spec specs.Spec
		if err := json.Unmarshal([]byte(bed.Must(append([]string{"spec"}, args...)...)), &spec); err != nil || len(spec.Linux.Seccomp.Syscalls) == 0 {
			t.Fatal(err)
		}
		return *spec.Linux.Resources.Memory.Limit >> 20
	}
	plain := testbed.New(t)
	filed := plain.WithConfig(`security = "strict"`)
	varied := filed.With(t, "CTRBOX_SECURITY=permissive")
	got := fmt.Sprint(memory(plain, "py"), memory(filed, "py"), memory(varied, "py"), memory(varied, "py", "--security", "standard"),
		memory(plain.WithConfig("[limits]\nmemory = '300m'"), "bash"), memory(filed, "ml"))
	if got != "512 256 1024 512 300 2048" {
		t.Error(got)
	}
}

func TestResetAsksAndThenRemovesEverything(t *testing.T) {
	bed := testbed.Private(t, []string{"bash"})
	foreign := testbed.WriteHostFile(t, filepath.Join(bed.StateDir, "not ours"), "")
	server := bed.Serve()
	server.Create("s", "bash")
	testbed.Contains(t, bed.Run(nil, "reset", "--yes").Stderr, "busy", "another ctrbox")
	server.Stop()
	testbed.Contains(t, bed.Run(strings.NewReader("n\n"), "reset").Stderr, "nothing was removed")
	testbed.Contains(t, bed.Must("sessions"), "active")

	group := bed.Cgroup()
	if output := bed.Run(strings.NewReader("y\n"), "reset"); output.ExitCode != 0 {
		t.Fatalf("%+v", output)
	}
	left, _ := filepath.Glob(filepath.Join(bed.StateDir, "*"))
	mounted, _ := os.ReadFile("/proc/self/mounts")
	if _, err := group.Processes(); len(left) != 1 || left[0] != foreign || strings.Contains(string(mounted), bed.StateDir) || err == nil {
		t.Errorf("left %q; the cgroup: %v", left, err)
	}
}
