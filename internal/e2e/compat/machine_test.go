package compat

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// `ctrbox setup` notes its virtual machine in the user's home, which is the fixtures' folder "home".
func TestTheMachineThatAReleaseChoseIsStillUsed(t *testing.T) {
	if r, asked := newRelease(t); asked {
		writeMachineChoice(t, r)
	}
	forEachRelease(t, func(t *testing.T, r release) {
		home, tools := t.TempDir(), t.TempDir()
		check(t, os.CopyFS(home, os.DirFS(filepath.Join(string(r), "home"))))
		const standIn = `#!/bin/sh
echo "$COLIMA_HOME $*" >>"$HOME/calls"
[ "$1" = list ] && echo '{"name": "work", "status": "Running"}'`
		check(t, os.WriteFile(tools+"/colima", []byte(standIn), 0o755))
		command := exec.Command(thisBinary(t), "sessions")
		command.Env = []string{runAsCtrbox + "=1", "HOME=" + home, "PATH=" + tools, "CTRBOX_SOCKET=" + home + "/absent.sock"}
		output := testbed.RunCommand(t, command, nil)
		calls, _ := os.ReadFile(home + "/calls")
		if !strings.Contains(string(calls), "/example/colima ssh --profile work ") {
			t.Errorf("colima was called with %q, and ctrbox said %+v", calls, output)
		}
	})
}

// writeMachineChoice calls the release's own code, since its `ctrbox setup` would need a virtual machine.
func writeMachineChoice(t *testing.T, r release) {
	const source = `package main
		import %q
		func main() {
			if err := (vm.Machine{Tool: vm.Colima, Name: "work", Home: "/example/colima"}).Remember(); err != nil { panic(err) }
		}`
	path := goTool(t, *releaseCheckout, "list", "-f", `{{if eq .Name "vm"}}{{.ImportPath}}{{end}}`, "./internal/...")
	command := exec.Command(buildInRelease(t, fmt.Appendf(nil, source, strings.TrimSpace(string(path)))))
	command.Env = []string{"HOME=" + filepath.Join(string(r), "home")}
	outputOf(t, command)
}
