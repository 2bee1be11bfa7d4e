//go:build e2e

package recovery

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/programs"
)

var recoveryList = testbed.Args{"action": "list"}

// recoveryDaemons lists the pids of the containerds that were started for a bed.
func recoveryDaemons(bed *testbed.Bed) (pids []int) {
	for _, name := range state.Names("/proc") {
		line, _ := os.ReadFile(filepath.Join("/proc", name, "cmdline"))
		if pid, err := strconv.Atoi(name); err == nil && bytes.HasSuffix(line, []byte("\x00--config\x00"+bed.StateDir+"/run/containerd.toml\x00")) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestServersThatStartTogetherShareOneDaemon(t *testing.T) {
	t.Parallel()
	bed := testbed.Private(t, nil)
	commands := make([]*exec.Cmd, 4)
	for i := range commands {
		commands[i] = bed.Command("sessions", "list")
		recoveryCheck(t, commands[i].Start())
	}
	for _, command := range commands {
		recoveryCheck(t, command.Wait())
	}
	if daemons := recoveryDaemons(bed); !slices.Equal(daemons, []int{bed.ContainerdPID()}) {
		t.Fatalf("the daemons are %v, and %d listens", daemons, bed.ContainerdPID())
	}

	// Running servers that lose their daemon race to start the next.
	servers := []*testbed.Server{bed.Serve(), bed.Serve(), bed.Serve()}
	for _, server := range servers {
		server.Do("sandbox_session", recoveryList, nil)
	}
	bed.End(syscall.SIGKILL, bed.ContainerdPID())
	var calls []*mcpclient.Pending
	for _, server := range servers {
		calls = append(calls, server.Begin("sandbox_session", recoveryList))
	}
	for i, server := range servers {
		server.Finish(calls[i])
		testbed.Eventually(t, "the server has a daemon again", func() bool { return !server.Try("sandbox_session", recoveryList).IsError })
		server.Stop()
	}
	if daemons := recoveryDaemons(bed); !slices.Equal(daemons, []int{bed.ContainerdPID()}) {
		t.Fatalf("the daemons are %v, and %d listens", daemons, bed.ContainerdPID())
	}

	// A daemon that has the database and no socket, as one on its way up, is not displaced by one that would serve nothing.
	first := bed.ContainerdPID()
	recoveryCheck(t, os.Rename(bed.Address, bed.Address+".aside"))
	testbed.Contains(t, bed.Run(nil, "sessions", "list").Stderr, "unavailable", "containerd.log")
	recoveryCheck(t, os.Rename(bed.Address+".aside", bed.Address))
	if daemons := recoveryDaemons(bed); !slices.Equal(daemons, []int{first}) {
		t.Errorf("the daemons are %v, and the first was %d", daemons, first)
	}
}

// recoveryServeWithout starts a server in a mount namespace of its own, in which no copy of a program can be run.
func recoveryServeWithout(bed *testbed.Bed, program string) *testbed.Server {
	const script = `IFS=:; for folder in $1; do [ ! -f "$folder/$2" ] || mount --bind /dev/null "$folder/$2" || exit; done; exec "$3" serve`
	command := exec.Command("/bin/sh", "-c", script, "sh", filepath.Dir(testbed.Binary())+":"+programs.SearchPath(), program, testbed.Binary())
	command.Env, command.SysProcAttr = bed.Env, &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	return testbed.Connect(bed.T, command)
}

func TestAServerSaysWhatItLacksAndGoesOn(t *testing.T) {
	t.Parallel()
	refuses := func(server *testbed.Server, phrases ...string) {
		for range 2 {
			recoveryUnavailable(server.T, server.Try("sandbox_execute", testbed.Args{"language": "bash", "code": "true"}), phrases...)
		}
		_, err := server.Send("tools/list", nil).Await(server.T.Context())
		recoveryCheck(server.T, err)
	}
	for program, phrases := range map[string][]string{"containerd": {"no containerd", "make"}, "runc": {"runc is not installed", "apt-get install runc"}} {
		t.Run("no "+program, func(t *testing.T) {
			server := recoveryServeWithout(testbed.Private(t, nil), program)
			refuses(server, phrases...)
			server.Stop()
		})
	}
	t.Run("no socket at the address, until there is one", func(t *testing.T) {
		bed := testbed.New(t)
		address := filepath.Join(bed.StateDir, "later.sock")
		server := bed.With(t, "CONTAINERD_ADDRESS="+address).Serve()
		refuses(server, "no containerd socket at "+address, "start containerd")
		recoveryCheck(t, os.Symlink(bed.Address, address))
		if got := server.Run("bash", "echo ok"); got.Stdout != "ok\n" {
			t.Errorf("with containerd there, a call gives %s", got.Text())
		}
	})
	t.Run("no root", func(t *testing.T) {
		binary := lifetimeInstall(t, nil)
		folder := filepath.Dir(binary)
		// The default socket may be that of a real daemon.
		command := testbed.Private(t, nil, "CTRBOX_SOCKET="+filepath.Join(folder, "none")).Command("serve")
		command.Path, command.Dir = binary, "/"
		recoveryCheck(t, os.Chmod(folder, 0o755), os.Chmod(filepath.Dir(folder), 0o755))
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		server := testbed.Connect(t, command)
		refuses(server, "root", "sudo")
		server.Stop()
	})
}
