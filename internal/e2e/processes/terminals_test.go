//go:build e2e

package processes

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestAPasswordPrompt(t *testing.T) {
	_, server := newSession(t)
	server.Named("s", "start", "name", "p", "terminal", true, "until", "Password: ",
		"command", `python3 -c 'import getpass, time; print(len(getpass.getpass()), "letters"); time.sleep(600)' 2>/dev/null`)
	if got := server.Named("s", "write", "name", "p", "input", "hunter2\n", "until", "letters\n"); strings.TrimSpace(got.Output) != "7 letters" {
		t.Errorf("got %+v", got)
	}
	wantEnd(t, server.Named("s", "write", "name", "p", "input", "\x03", "wait", 50_000), "^C", 130)
}

func TestTheDebuggerInTheDocs(t *testing.T) {
	server := testbed.New(t).Serve()
	var got testbed.Process
	server.RunDocBlock("processes.md", 2, &got)
	testbed.Contains(t, got.Output, "[]\r\n", "(Pdb)")
	if ended := server.Named("debug", "write", "name", "pdb", "input", "import os; os._exit(4)\n", "wait", 50_000); ended.ExitCode != 4 {
		t.Errorf("got %+v", ended)
	}
}

const menu = `
import curses, locale
locale.setlocale(locale.LC_ALL, "")
def main(window):
    chosen, key = 0, 0
    while key != 10:
        chosen += key == curses.KEY_DOWN
        window.erase()
        window.addstr(0, 0, "=" * 30 + " %dx%d" % window.getmaxyx())
        for row, item in enumerate(["tea", "日本茶", "milk"]):
            window.addstr(row + 2, 4, ("> " if row == chosen else "  ") + item + "!", curses.A_BOLD)
        key = window.getch()
    return chosen
print("chose", curses.wrapper(main))`

func TestAFullScreenProgram(t *testing.T) {
	bed, server := newSession(t)
	testbed.WriteText(server, "s", "menu.py", menu)
	server.Named("s", "start", "name", "p", "command", "python3 menu.py", "terminal", true, "screen", true, "until", "milk")
	server.Kill()
	server = bed.Serve()
	got := server.Named("s", "write", "name", "p", "input", "\x1bOB", "screen", true, "until", "> 日本茶!")
	if want := strings.Repeat("=", 30) + " 40x120\n\n      tea!\n    > 日本茶!\n      milk!"; got.Output != want {
		t.Errorf("got %q", got.Output)
	}
	wantEnd(t, server.Named("s", "write", "name", "p", "input", "\n", "screen", true, "wait", 50_000), "chose 1", 0)
	asking := server.Named("s", "start", "name", "p", "command", `printf '\e[3;5H\e[6n'; read -sdR at; echo "${at#*[}"`, "terminal", true, "wait", 50_000)
	testbed.Contains(t, asking.Output, "3;5\r\n")
}

func TestTheShellPassesResizesAndInterrupts(t *testing.T) {
	bed := testbed.New(t)
	user := bed.Listen().User(64101)
	user.Must("sessions", "create", "s", "-l", "python")
	bed.Must("sessions", "create", "s", "-l", "python")
	for name, command := range map[string]func(...string) *exec.Cmd{"root": bed.Command, "daemon": user.Command} {
		t.Run(name, func(t *testing.T) {
			shell, socket := command("shell", "s"), filepath.Join(user.Home, name)
			tmux := func(args ...string) string {
				run := exec.CommandContext(t.Context(), "tmux", append([]string{"-u", "-f", "/dev/null", "-S", socket}, args...)...)
				run.Env, run.Dir, run.SysProcAttr = append(shell.Env, "SHELL=/bin/sh"), shell.Dir, shell.SysProcAttr
				return testbed.RunCommand(t, run, nil).Stdout
			}
			shows := func(keys, text string) {
				t.Helper()
				tmux("send-keys", keys, "Enter")
				testbed.Eventually(t, "the screen shows "+text, func() bool { return strings.Contains(tmux("capture-pane", "-p"), text) })
			}
			script := fmt.Sprintf(`for i in 1 2; do %s shell s; echo "ended $?"; done; cat`, shell.Path)
			tmux("new-session", "-d", "-x", "100", "-y", "30", script)
			defer tmux("kill-server")
			shows("", "/workspace$")
			shows("stty size", "30 100")
			tmux("resize-window", "-x", "90", "-y", "25")
			shows("until [ $(tput cols) = 90 ]; do sleep 0.1; done; stty size", "25 90")
			shows("echo $((6 * 7))s; sleep 600", "42s")
			tmux("send-keys", "C-c")
			shows("echo code $?", "code 130")
			shows("seq 200000 | tee /dev/tty | md5sum | tr -d 0-9a-f | tr - +; exit 5", "200000\n  +\nexit\nended 5")

			// Closing the window hangs the second shell up.
			shows("echo second $((1 + 1))", "second 2")
			tmux("kill-server")
			testbed.Eventually(t, "no shell runs", func() bool {
				return !strings.Contains(testbed.RunCommand(t, command("process", "list", "s"), nil).Stdout, "running")
			})
		})
	}
	testbed.Contains(t, bed.Run(strings.NewReader("ls"), "shell", "s").Stderr, "no terminal", "ctrbox run")
}
