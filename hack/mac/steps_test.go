//go:build mac

package mac

import (
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/runtimes"
)

// patient holds timeouts that are long enough for an emulated processor.
var patient = testbed.Args{"timeout": 170_000, "wait": 170_000}

// untilDone repeats a call while the reply says that its work is still under way.
func untilDone(t *testing.T, server *testbed.Server, tool string, args testbed.Args) mcpclient.Reply {
	t.Helper()
	for {
		reply := server.Try(tool, args)
		if !reply.IsError {
			return reply
		}
		if !strings.HasPrefix(reply.Text(), "busy: ") {
			t.Fatal(reply.Text())
		}
	}
}

func makeRun(t *testing.T) {
	shown := shell(t, "test ! -e bin; make run </dev/null")
	for _, language := range runtimes.Languages() {
		testbed.Contains(t, shown, "\n"+language.Language+"\n")
	}
	calls, _ := os.ReadFile(stage + "/calls")
	testbed.Contains(t, string(calls), "colima start --profile default --runtime containerd")
	t.Log(shown[strings.LastIndex(shown, "./hack/demo"):])
	testbed.Contains(t, inMachine(t, "uname -m; stat -f -c %T /sys/fs/cgroup; test ! -e /var/lib/ctrbox/containerd"), "aarch64", "cgroup2fs")
	t.Log(shell(t, "bin/ctrbox doctor --offline"))
}

func installer(t *testing.T) {
	said := shell(t, `hack/install.sh --prefix ~/.local --yes --claude both; ~/.local/bin/ctrbox run -l bash -c 'uname -m'`)
	testbed.Contains(t, said, "quit Claude Desktop", "can now mount "+home+"/ctrbox", "aarch64")
	testbed.Contains(t, shell(t, "cat ~/.claude.json"), home+"/.local/bin/ctrbox")
}

func seccomp(t *testing.T) {
	server := serve(t)
	// The numbers are ARM64's, for unshare, ptrace, mount and bpf.
	const code = `import ctypes, socket
libc = ctypes.CDLL(None, use_errno=True)
[(libc.syscall(n, 0x10000000, 0, 0, 0), ctypes.get_errno()) for n in (97, 117, 40, 280)], socket.if_nameindex()`
	testbed.WantShown(t, server.Run("python", code, patient), "([(-1, 1), (-1, 1), (-1, 1), (-1, 1)], [(1, 'lo')])")
	testbed.Contains(t, server.Do("sandbox_security", testbed.Args{"action": "violations"}, nil).Text(), "unshare", "ptrace", "mount", "bpf")
	if ran := server.Run("python", "held = b'x' * (600 << 20)", patient); !ran.OOMKilled {
		t.Error(ran.Text())
	}
}

func sessions(t *testing.T) {
	one, other := serve(t), serve(t)
	one.Create("s", "python")
	one.Eval("s", "k = 41", patient)
	untilDone(t, other, "sandbox_install", testbed.InstallArgs("s", "six==1.16.0"))
	testbed.WantShown(t, other.Eval("s", "import six; k + 1, six.__version__", patient), "(42, '1.16.0')")
	one.Act("pause", "s")
	other.Act("resume", "s")
	testbed.WantShown(t, one.Eval("s", "k", patient), "41")
	one.Act("destroy", "s")
	if servers := inMachine(t, `grep -las 'relay.--share[d]' /proc/[0-9]*/cmdline | wc -l`); servers != "1\n" {
		t.Errorf("two windows have %s servers", servers)
	}
	t.Log(inMachine(t, "grep Mem /proc/meminfo"))
}

func ownedByTheUser(t *testing.T, path, content string) {
	t.Helper()
	var info syscall.Stat_t
	if got, _ := os.ReadFile(path); syscall.Stat(path, &info) != nil || info.Uid != 501 || string(got) != content {
		t.Errorf("%s holds %q, and belongs to %d", path, got, info.Uid)
	}
}

// The guest's home is shared through 9p, which has no id-mapped mounts and, unlike a Mac's virtiofs, shows each file's real owner.
func mounts(t *testing.T) {
	writeFile(t, home+"/ctrbox/in", "from the Mac")
	server := serve(t)
	call := func(code string, writable bool) testbed.Args {
		mount := testbed.Args{"source": home + "/ctrbox", "target": "shared", "writable": writable}
		return testbed.Args{"language": "bash", "code": code, "mounts": []testbed.Args{mount}}
	}
	testbed.WantShown(t, server.Execute(call("cat shared/in", false)), "from the Mac")
	write := call("cd shared; tr a-z A-Z <in >out", true)
	server.Refused("sandbox_execute", write, "unavailable", "chmod -R o+rwX")
	shell(t, "chmod -R o+rwX ~/ctrbox")
	testbed.WantShown(t, server.Execute(write), "")
	ownedByTheUser(t, home+"/ctrbox/out", "FROM THE MAC")
}

func portsAndFiles(t *testing.T) {
	server := serve(t)
	server.Create("web", "bash")
	defer server.Act("destroy", "web")
	ran := server.Eval("web", "printf 'made in %s' $(uname -m) >index.html", testbed.Args{"outputs": []string{"index.html"}}, patient)
	testbed.Contains(t, ran.Text(), `"path":"`+home+"/ctrbox-out/")
	ownedByTheUser(t, strings.TrimSpace(shell(t, "ls ~/ctrbox-out/*/index.html")), "made in aarch64")

	server.Named("web", "start", "name", "server", "command", "python3 -m http.server 8000", "until", "Serving")
	url := server.Named("web", "expose", "port", 8000).URL
	testbed.Eventually(t, url+" answers on the Mac", func() bool {
		answer, err := http.Get(url)
		if err != nil {
			return false
		}
		defer answer.Body.Close()
		page, _ := io.ReadAll(answer.Body)
		return string(page) == "made in aarch64"
	})
}

// At each boot Colima stops containerd, after the machine already counts as running.
func restart(t *testing.T) {
	first := serve(t)
	first.Create("lasting", "bash")
	first.Eval("lasting", "k=42", patient)
	first.Stop()
	inMachine(t, "systemctl stop containerd")
	server := serve(t)
	server.Refused("sandbox_session", testbed.Args{"action": "list"}, "unavailable", "containerd")
	inMachine(t, "test ! -e /var/lib/ctrbox/containerd; systemctl start containerd")
	testbed.WantShown(t, server.Eval("lasting", "echo $k", patient), "42")
	inMachine(t, "systemctl restart containerd")
	testbed.WantShown(t, server.Eval("lasting", "echo $k", patient), "42")
	server.Act("destroy", "lasting")
}

func lima(t *testing.T) {
	writeFile(t, stage+"/machines/limactl-ctrbox", "Running")
	testbed.WantShown(t, serve(t, "--vm", "lima:ctrbox").Run("bash", "uname -m", patient), "aarch64")
}

// Compiling the suite would take the emulator hours. So the machine's make is a stand-in, which shows what has reached it.
func makeTest(t *testing.T) {
	inMachine(t, `cd /usr/local/bin; ln -sf /bin/true go
		printf '#!/bin/sh\nuname -m; printf "[%%s]" "$@"; ls go.mod .ci/run bin/ctrbox\n' >make; chmod 755 make`)
	output, err := onMac("make", "test", "TESTFLAGS=-run 'A|B'").CombinedOutput()
	testbed.Contains(t, string(output), "aarch64\n[test][TESTFLAGS=-run 'A|B']", ".ci/run\ngo.mod\n", "cannot access 'bin/ctrbox'")
	if err == nil {
		t.Error("the failure in the machine was not passed on")
	}
}
