//go:build vm

package vm

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/runtimes"
)

// clone is where prepare.sh has put a built checkout, for uid 1000.
const clone = "/usr/src/ctrbox"

const password = "correct horse"

// answers are what a person types at each kind of prompt.
var answers = map[*regexp.Regexp]string{regexp.MustCompile(`(?i)password[^\n]*: $`): password, regexp.MustCompile(`\[y/N\] $`): "n"}

// typed runs commands in the clone at a terminal of the user's, who stays in the groups of an earlier login. It returns the screen's text.
func typed(t *testing.T, path, commands string) string {
	t.Helper()
	command := exec.Command("setpriv", "--reuid=1000", "--regid=1000", "--groups=sudo", "script", "-qefc", "set -e\n"+commands, os.DevNull)
	command.Dir, command.Env = clone, []string{"HOME=" + home, "USER=" + user, "PATH=" + path, "SHELL=/bin/bash", "TERM=dumb"}
	keyboard, _ := command.StdinPipe()
	output, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	var screen []byte
	for shown := bufio.NewReader(output); ; {
		next, err := shown.ReadByte()
		if err != nil {
			break
		}
		screen = append(screen, next)
		for prompt, answer := range answers {
			if next == ' ' && prompt.Match(screen[max(0, len(screen)-40):]) {
				fmt.Fprintln(keyboard, answer)
			}
		}
	}
	if err := command.Wait(); err != nil {
		t.Fatalf("%s: %v\n%s", commands, err, screen)
	}
	return strings.ReplaceAll(string(screen), "\r", "")
}

func TestPersonBoot(t *testing.T) {
	shell(t, "useradd -m -u 1000 -G sudo "+user+"; echo '"+user+":"+password+"' | chpasswd; mkdir /opt/rs; ln -s /usr/bin/sudo-rs /opt/rs/sudo")
	const withSudo, withSudoRs = "/usr/local/bin:/usr/bin", "/opt/rs:/usr/local/bin:/usr/bin"
	for _, path := range []string{withSudo, withSudoRs} {
		screen := typed(t, path, `sudo --version | head -n 1; ! sudo -n true || exit 1
			MIRROR="it's a secret" hack/as-root.sh sh -c 'echo "$(id -u) $HOME $SUDO_UID $MIRROR"'; ls /tmp`)
		t.Log(screen)
		if testbed.Contains(t, screen, "0 /root 1000 it's a secret\n"); strings.Contains(screen, "tmp.") {
			t.Error("the variables' file is left")
		}
	}

	// The suite alone is left out, since it would take the emulator a day.
	readme, _ := os.ReadFile(clone + "/README.md")
	commands := regexp.MustCompile(`(?m)^    (make run|hack/install\.sh|ctrbox run)\b.*$`).FindAllString(string(readme), -1)
	if len(commands) != 3 {
		t.Fatalf("the README's commands are %q", commands)
	}
	screen := typed(t, withSudo, commands[0])
	testbed.Contains(t, screen, "password for "+user, "Installing mmdebstrap")
	for _, language := range runtimes.Languages() {
		testbed.Contains(t, screen, "\n"+language.Language+"\n")
	}
	// Claude Code has run here before.
	screen = typed(t, withSudoRs, "echo {} >~/.claude.json\n"+commands[1]+"\n"+commands[2]+"\ncat ~/.claude.json")
	testbed.Contains(t, screen, "\n42\n", `"command": "/usr/local/bin/ctrbox"`)

	// A client starts the registered command with no terminal, and without the new group.
	server := testbed.Connect(t, exec.Command("setpriv", "--reuid=1000", "--regid=1000", "--clear-groups", "/usr/local/bin/ctrbox", "serve"))
	shows(t, server.Run("python", "6 * 7", patient), "42")
	server.Stop()
	if log := shell(t, "journalctl --no-pager"); strings.Contains(log, "a secret") {
		t.Error("sudo has logged a variable")
	}
}

func TestRunnerBoot(t *testing.T) {
	shell(t, `groupadd docker; useradd -m -u 1000 -G docker runner; echo 'runner ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/runner
		chmod 777 /usr/local/bin /opt /usr/share; install -d -o runner /home/runner/work /home/runner/work/_temp`)
	step := func(script string) string {
		t.Helper()
		command := exec.Command("setpriv", "--reuid=runner", "--regid=runner", "--groups=docker", "bash", "-euc", script)
		command.Dir, command.Env = "/home/runner/work", []string{
			"HOME=/home/runner", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "CI=true", "ImageOS=ubuntu24", "IMAGES=python",
			"RUNNER_TEMP=/home/runner/work/_temp", "GITHUB_OUTPUT=/home/runner/work/_temp/output", "GITHUB_ACTION_PATH=" + clone + "/.github/actions/setup",
		}
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, output)
		}
		return string(output)
	}
	const action, program = `"$GITHUB_ACTION_PATH/setup.sh" `, `; ctrbox run --timeout 2m -l python -c 'print(6 * 7)'`
	testbed.Contains(t, step(action+`describe; cat "$GITHUB_OUTPUT"`), "programs=ubuntu24-x86_64-", "images=x86_64-python-", "go=/usr/local/bin/go")
	testbed.Contains(t, step(action+"build; "+action+"install"+program), "\n42\n")
	testbed.Contains(t, step("sudo ctrbox sessions; systemctl show --property ExecStart ctrbox; sudo test ! -e /var/lib/ctrbox/containerd"), "/usr/lib/ctrbox/bin")

	// The next job has the two caches, and nothing else.
	shell(t, "/usr/lib/ctrbox/share/ctrbox/install.sh --uninstall --yes; rm /usr/local/bin/ctrbox /usr/local/bin/go; test -z \"$(ctr -n ctrbox images list -q)\"")
	testbed.Contains(t, step(action+"install"+program), "\n42\n")
}
