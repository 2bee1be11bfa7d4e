package testbed

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Checkout returns the folder that holds go.mod.
var Checkout = sync.OnceValue(func() string {
	folder, _ := os.Getwd()
	for ; folder != "/"; folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			break
		}
	}
	return folder
})

// Binary returns the path of the ctrbox under test. The first call builds it, and ends the process if the build fails.
func Binary() string { return filepath.Join(programFolder(), "ctrbox") }

// programFolder holds ctrbox, its agent, and the containerd that ctrbox starts.
var programFolder = sync.OnceValue(func() string {
	folder, err := build()
	if err == nil && otherIsFolder() {
		folder, err = linkOtherContainerd(folder)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "the programs under test were not built:", err)
		os.Exit(1)
	}
	return folder
})

// build brings the programs up to date, and returns their folder. Tests that run with -race get a ctrbox built with -race.
func build() (string, error) {
	watchSources()
	target, folder := "all", "bin"
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		target, folder = "race", "bin/race"
	}
	// Test packages run at the same time. Under the lock the first one builds, and the others find nothing to do.
	if output, err := AsDeveloper("flock", "--close", ".", "make", target).CombinedOutput(); err != nil {
		return "", fmt.Errorf("make %s: %w\n%s", target, err, output)
	}
	return filepath.Join(Checkout(), folder), nil
}

// watchSources lists every source folder. `go test` reuses a result until a file or folder that the test opened has changed,
// and cannot know that the test depends on ctrbox's source.
func watchSources() {
	_ = filepath.WalkDir(Checkout(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != Checkout() && (entry.Name() == "bin" || strings.HasPrefix(entry.Name(), ".")) {
			return fs.SkipDir
		}
		return err
	})
}

// AsDeveloper returns a command that runs in the checkout as the user who started the tests. Use it for whatever writes to
// the checkout or to a tool's cache: root's files there would break that user's next build.
func AsDeveloper(args ...string) *exec.Cmd {
	// hack/as-root.sh sets this when it uses sudo. It also keeps the user's PATH, and so their Go.
	if home := os.Getenv("DEVELOPER_HOME"); home != "" {
		user := []string{"setpriv", "--reuid", os.Getenv("SUDO_UID"), "--regid", os.Getenv("SUDO_GID"), "--init-groups", "env", "HOME=" + home}
		args = append(user, args...)
	}
	command := exec.Command(args[0], args[1:]...)
	command.Dir = Checkout()
	return command
}

// failOnRace fails the test if a process's standard error holds a report of the race detector.
// The exit code is no evidence, since tests kill servers.
func failOnRace(t testing.TB, stderr string) {
	t.Helper()
	if start := strings.Index(stderr, "WARNING: DATA RACE"); start >= 0 {
		t.Errorf("ctrbox has a data race:\n%.12000s", stderr[start:])
	}
}
