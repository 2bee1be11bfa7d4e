//go:build vm

// Package vm holds the tests of `make test-vm`. They run as the guest's root, and use ctrbox as an ordinary user.
package vm

import (
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

const (
	user, stranger = "ada", "bob"
	home           = "/home/" + user
	// installer runs as it does under the user's sudo.
	installer = "SUDO_USER=" + user + " SUDO_UID=$(id -u " + user + ") /usr/share/ctrbox/install.sh"
)

// patient holds timeouts that are long enough for an emulated processor.
var patient = testbed.Args{"timeout": 170_000, "wait": 170_000}

func TestMain(m *testing.M) { testbed.Main(m) }

// TestExportImages is the only test here that runs on the host. The program's arguments name the images.
func TestExportImages(t *testing.T) {
	testbed.New(t).Must(append([]string{"images", "export", "--output", os.Getenv("VM_IMAGES")}, flag.Args()...)...)
}

func TestFirstBoot(t *testing.T) {
	registry := testbed.NewRegistry()
	defer registry.Close()
	registry.AddPython(testbed.Release{Name: "six", Version: "1.16.0"})
	if !t.Run("install", func(t *testing.T) { install(t, registry) }) {
		return
	}
	t.Run("doctor", doctor)
	t.Run("limits", limits)
	t.Run("pause", pause)
	t.Run("sessions", sessions)
	t.Run("packages", func(t *testing.T) { packages(t, registry) })
	t.Run("before the power cut", beforePowerCut)
}

func TestSecondBoot(t *testing.T) {
	t.Run("after the power cut", afterPowerCut)
	t.Run("removal", removal)
}

// shell runs a script as root, and returns both its streams.
func shell(t *testing.T, script string) string {
	t.Helper()
	output, err := exec.Command("sh", "-euc", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func ctrboxAs(name string, args ...string) *exec.Cmd {
	return exec.Command("runuser", append([]string{"-u", name, "--", "ctrbox"}, args...)...)
}

func serve(t *testing.T) *testbed.Server {
	t.Helper()
	server := testbed.Connect(t, ctrboxAs(user, "serve"))
	t.Cleanup(server.Stop)
	return server
}

// shows checks that a call succeeded, and what it printed and evaluated to.
func shows(t *testing.T, ran mcpclient.Execution, want string) {
	t.Helper()
	if got := strings.TrimSpace(ran.Stdout + ran.Result); ran.ExitCode != 0 || got != want {
		t.Errorf("want %q, got %.1500s", want, ran.Text())
	}
}
