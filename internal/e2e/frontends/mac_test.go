//go:build e2e

package frontends

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// sharedServers returns the pids of the servers that editor windows have started in the machine.
func (m *standInMac) sharedServers() (pids []int) {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range lines {
		if line, _ := os.ReadFile(file); string(line) == m.root+"/opt/ctrbox\x00relay\x00--shared\x00" {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestEditorWindowsShareOneServerInTheMachine(t *testing.T) {
	mac := newStandInMac(t, "colima")
	mac.must("", "setup", "--vm", "auto", "--yes", "bash")
	wantServers := func(want int) {
		t.Helper()
		testbed.Eventually(t, strconv.Itoa(want)+" servers run", func() bool { return len(mac.sharedServers()) == want })
	}
	// A session of a server of its own, as a command has, belongs to the same owner.
	mac.must("", "sessions", "create", "stored", "-l", "bash")

	windows := make([]*testbed.Server, 4)
	var opening sync.WaitGroup
	for i := range windows {
		opening.Go(func() { windows[i] = testbed.Connect(t, mac.command("serve")) })
	}
	opening.Wait()
	for i, window := range windows {
		testbed.WantShown(t, window.Eval("stored", "echo $((++n))"), strconv.Itoa(i+1))
	}
	wantServers(1)

	strict := testbed.Connect(t, mac.command("serve", "--security", "strict"))
	testbed.Contains(t, strict.Do("sandbox_inspect", testbed.Args{"target": "environment"}, nil).Text(), `"level":"strict"`)
	wantServers(2)
	strict.Stop()
	wantServers(1)

	// The window that started the server need not stay, and a server that dies is replaced.
	for _, window := range windows[:3] {
		window.Kill()
	}
	testbed.WantShown(t, windows[3].Eval("stored", "echo $n"), "4")
	if err := syscall.Kill(mac.sharedServers()[0], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, "the window is served again", func() bool {
		return strings.Contains(windows[3].Try("sandbox_execute", testbed.Args{"session": "stored", "code": "echo $n"}).Text(), `"stdout":"4\n"`)
	})
	windows[3].Stop()
	wantServers(0)

	refused := testbed.Connect(t, mac.command("serve", "--security", "none"))
	refused.Refused("sandbox_session", testbed.Args{"action": "list"}, "unavailable", "strict")
}

func TestColimasFolderIsRememberedForClientsWithFewVariables(t *testing.T) {
	mac := newStandInMac(t, "colima")
	fromTheDock := mac.env
	mac.env = append(mac.env, "XDG_CONFIG_HOME="+mac.home+"/settings")
	mac.must("", "setup", "--vm", "auto", "--yes", "bash")
	mac.env = fromTheDock
	mac.must("", "sessions")
	mac.must("", "sessions", "--vm", "colima")
	if _, err := os.Stat(mac.home + "/.colima"); err == nil {
		t.Error("~/.colima was made, and now hides the user's machines")
	}
}

func TestAFolderThatTheMachineCannotWriteIsNotOffered(t *testing.T) {
	mac := newStandInMac(t, "limactl")
	// The folder's mode says that it is writable, and writes arrive nowhere.
	if err := os.Symlink("/bin/true", mac.root+"/guest/touch"); err != nil {
		t.Fatal(err)
	}
	testbed.Contains(t, mac.must("", "setup", "--vm", "auto", "--yes", "bash").Stderr, "is not shared", "limactl edit ctrbox")
	if strings.Contains(mac.read("guest.toml"), "mounts") {
		t.Error(mac.read("guest.toml"))
	}
}
