// Package compat holds ctrbox to its two promises: a program written against a release keeps working, and all that a release has stored still opens.
//
// Each folder in testdata/releases was written by one release, and never changes. Every test here checks the current code against all of them.
// With the flags -release and -name, each test first has that release write its part of a new folder.
package compat

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/cli"
	"ctrbox/internal/e2e/testbed"
)

var (
	releaseCheckout = flag.String("release", "", "write fixtures with the release in this checkout, which `make` has built")
	releaseName     = flag.String("name", "", "with -release: the name of the new folder in testdata/releases")
)

// runAsCtrbox makes the test binary run ctrbox's command line. The tests that need no root then have nothing to build.
const runAsCtrbox = "COMPAT_RUN_AS_CTRBOX"

func TestMain(m *testing.M) {
	if os.Getenv(runAsCtrbox) != "" {
		os.Exit(cli.Run())
	}
	testbed.Main(m)
}

// release is the folder of one release's fixtures.
type release string

// newRelease returns the folder that the flags ask to be written, if they do.
func newRelease(t *testing.T) (_ release, asked bool) {
	if *releaseCheckout == "" {
		return "", false
	}
	if *releaseName == "" || !filepath.IsAbs(*releaseCheckout) {
		t.Fatal("give -release the checkout's full path, and -name the release's name")
	}
	return release(filepath.Join("testdata", "releases", *releaseName)), true
}

func releaseBinary() string { return filepath.Join(*releaseCheckout, "bin", "ctrbox") }

// buildInRelease builds a program that may import the release's internal packages. An overlay leaves the checkout unchanged.
func buildInRelease(t *testing.T, source []byte) (program string) {
	scratch := t.TempDir()
	release(scratch).write(t, "main.go", source)
	release(scratch).writeJSON(t, "overlay.json", map[string]any{"Replace": map[string]string{"cmd/fixture/main.go": scratch + "/main.go"}})
	goTool(t, *releaseCheckout, "build", "-overlay", scratch+"/overlay.json", "-o", scratch+"/program", "./cmd/fixture")
	return scratch + "/program"
}

func goTool(t *testing.T, checkout string, args ...string) []byte {
	command := testbed.AsDeveloper(append([]string{"go"}, args...)...)
	command.Dir = checkout
	return outputOf(t, command)
}

func forEachRelease(t *testing.T, test func(*testing.T, release)) {
	folders, _ := filepath.Glob("testdata/releases/*")
	if len(folders) == 0 {
		t.Fatal("testdata/releases is empty")
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) { test(t, release(folder)) })
	}
}

func (r release) read(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(string(r), name))
	check(t, err)
	return content
}

func (r release) readJSON(t *testing.T, name string, value any) {
	t.Helper()
	check(t, json.Unmarshal(r.read(t, name), value))
}

func (r release) write(t *testing.T, name string, content []byte) {
	t.Helper()
	path := filepath.Join(string(r), name)
	check(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644))
}

func (r release) writeJSON(t *testing.T, name string, value any) {
	t.Helper()
	content, err := json.MarshalIndent(value, "", " ")
	check(t, err)
	r.write(t, name, append(content, '\n'))
}

func (r release) writeLines(t *testing.T, name string, lines []string) {
	t.Helper()
	r.write(t, name, []byte(strings.Join(slices.Compact(slices.Sorted(slices.Values(lines))), "\n")+"\n"))
}

// requireLines fails the test for each line of the fixture that current lacks.
func (r release) requireLines(t *testing.T, name string, current []string) {
	t.Helper()
	for line := range strings.SplitSeq(strings.TrimSpace(string(r.read(t, name))), "\n") {
		if !slices.Contains(current, line) {
			t.Errorf("the release has this, and the current code does not: %s", line)
		}
	}
}

// withoutHost returns a command of ctrbox that sees none of this host's settings, and finds no daemon.
func withoutHost(t *testing.T, binary string, args ...string) *exec.Cmd {
	command, home := exec.Command(binary, args...), t.TempDir()
	command.Env = []string{runAsCtrbox + "=1", "HOME=" + home, "CTRBOX_SOCKET=" + filepath.Join(home, "absent.sock")}
	command.Env = append(command.Env, "GORACE=atexit_sleep_ms=0") // With -race, every command would otherwise sleep for a second.
	return command
}

func thisBinary(t *testing.T) string {
	path, err := os.Executable()
	check(t, err)
	return path
}

func outputOf(t *testing.T, command *exec.Cmd) []byte {
	t.Helper()
	var stderr bytes.Buffer
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s", command.Args, err, &stderr)
	}
	return output
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}
