//go:build e2e

package frontends

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// standInMac is an unpacked darwin archive, though with the Linux binary, and stand-ins for its tools. Only the "machine" knows the bed.
type standInMac struct {
	t          *testing.T
	root, home string
	env        []string
}

func newStandInMac(t *testing.T, tools ...string) *standInMac {
	t.Helper()
	bed, root := testbed.New(t), t.TempDir()
	m := &standInMac{t: t, root: root, home: filepath.Join(root, "Ada's home")}
	m.env = []string{"HOME=" + m.home, "PATH=" + root + "/tools:/usr/bin:/bin"}
	testbed.CopyProgram(t, "ctrbox", root+"/bin")
	payload := root + "/libexec/ctrbox/linux-" + runtime.GOARCH
	for _, folder := range []string{m.home, payload, root + "/tools", root + "/guest"} {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	standIns := filepath.Join(testbed.Checkout(), "internal/e2e/frontends/testdata/vm")
	links := map[string]string{root + "/machine": standIns + "/machine.sh", root + "/guest/sudo": standIns + "/sudo.sh", root + "/guest/apt-get": "/bin/true"}
	for _, name := range []string{"ctrbox", "ctrbox-agent", "containerd", "containerd-shim-runc-v2"} {
		links[filepath.Join(payload, name)] = filepath.Join(filepath.Dir(testbed.Binary()), name)
	}
	for _, tool := range tools {
		links[root+"/tools/"+tool] = standIns + "/tool.sh"
	}
	for link, target := range links {
		if err := os.Symlink(target, link); err != nil {
			t.Fatal(err)
		}
	}
	guest := slices.DeleteFunc(slices.Clone(bed.Env), func(v string) bool { return !strings.HasPrefix(v, "CTRBOX_") && !strings.HasPrefix(v, "CONTAINERD_") })
	m.write("guest.env", strings.Join(append(guest, "PATH="+root+"/guest:/usr/sbin:/usr/bin:/sbin:/bin",
		"GUEST_FOLDER="+root+"/opt", "CTRBOX_CONFIG="+root+"/guest.toml"), "\n"))
	m.write("guest.toml", "# The operator's own.\n")
	return m
}

func (m *standInMac) write(name, content string) {
	m.t.Helper()
	path := filepath.Join(m.root, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
		m.t.Fatal(err)
	}
}

func (m *standInMac) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(m.root, name))
	return string(content)
}

func (m *standInMac) command(args ...string) *exec.Cmd {
	command := exec.Command(m.root+"/bin/ctrbox", args...)
	command.Env, command.Dir = m.env, m.home
	return command
}

func (m *standInMac) run(input string, args ...string) testbed.Output {
	m.t.Helper()
	return testbed.RunCommand(m.t, m.command(args...), strings.NewReader(input))
}

func (m *standInMac) must(input string, args ...string) testbed.Output {
	m.t.Helper()
	output := m.run(input, args...)
	if output.ExitCode != 0 {
		m.t.Fatalf("ctrbox %q: %+v", args, output)
	}
	return output
}

func TestSetupPreparesColimaAndCommandsReachIt(t *testing.T) {
	mac := newStandInMac(t, "colima", "limactl")
	daemonFails(t, mac.run("", "sessions", "--vm", "colima"), "there is no virtual machine colima:default", "ctrbox setup")
	daemonFails(t, mac.run("n\nn\n", "setup", "--vm", "auto"), "colima start --profile default --runtime containerd", "--yes")
	if _, err := os.Stat(mac.home + "/ctrbox"); err == nil || strings.Contains(mac.read("calls"), "start") {
		t.Errorf("something was done unasked:\n%s", mac.read("calls"))
	}

	testbed.Contains(t, mac.must("y\ny\n", "setup", "--vm", "auto", "bash").Stdout, "bash: ready")
	testbed.Contains(t, mac.read("calls"), "--memory 4")
	configured := mac.read("guest.toml")
	testbed.Contains(t, configured, "# The operator's own.\n", "[[mounts]]", mac.home+"/ctrbox", "writable = true")
	if mac.must("", "setup", "--yes", "bash"); mac.read("guest.toml") != configured {
		t.Errorf("a second set-up made it\n%s", mac.read("guest.toml"))
	}

	// From here on the machine is remembered. Its working directory is not ours, so relative paths are opened here.
	mac.write("Ada's home/it's.sh", `cat; echo "$1"; exit 3`)
	if ran := mac.run("\xfe", "run", "it's.sh", "--", "$HOME"); ran.Stdout != "\xfe$HOME\n" || ran.ExitCode != 3 {
		t.Errorf("run gave %+v", ran)
	}
	mac.write("Ada's home/ctrbox/dropped", "in")
	testbed.Contains(t, mac.must("", "run", "-l", "bash", "-c", "cat ctrbox/dropped", "--mount", "ctrbox").Stdout, "in")
	server := testbed.Connect(t, mac.command("serve", "--security", "strict"))
	testbed.Contains(t, server.Do("sandbox_inspect", testbed.Args{"target": "environment"}, nil).Text(), `"level":"strict"`)
	server.Create("s", "bash")
	mac.must("", "cp", "it's.sh", "s:")
	testbed.Contains(t, server.Eval("s", "ls").Stdout, "it's.sh")
	if server.Stop(); len(server.Other) > 0 {
		t.Errorf("the client was sent %s", (<-server.Other).Line)
	}
	if spec := mac.must("", "spec", "--vm=colima", "bash").Stdout; !strings.HasPrefix(spec, "{\n") {
		t.Errorf("the spec starts with %.60q", spec)
	}
	daemonFails(t, mac.run("", "spec", "cobol"), "is unknown")
	daemonFails(t, mac.run("", "sessions", "--security", "none"), "strict")
}

func TestMachineFaultsNameTheirRemedies(t *testing.T) {
	mac := newStandInMac(t, "colima")
	const machine = "Ada's home/.config/colima/colima-work"
	mac.write(machine, "Stopped")
	mac.env = append(mac.env, "CONTAINERD_ADDRESS=unix://"+mac.home+"/.config/colima/work/containerd.sock")
	call := testbed.Args{"language": "bash", "code": "echo there"}
	server := testbed.Connect(t, mac.command("serve"))
	server.Refused("sandbox_execute", call, "unavailable", "is stopped", "colima start --profile work")
	testbed.Contains(t, mac.read("calls"), "["+mac.home+"/.config/colima]")

	mac.write(machine, "Running")
	server.Refused("sandbox_execute", call, "unavailable", "does not answer", "ctrbox setup")

	mac.write("old", "#!/bin/sh\nprintf '\\nctrbox-relay 0.0.1\\n'; cat\n")
	if output, err := exec.Command("install", "-D", mac.root+"/old", mac.root+"/opt/ctrbox").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	server.Refused("sandbox_execute", call, "unavailable", "its version is 0.0.1", "ctrbox setup")

	testbed.Contains(t, mac.must("", "setup", "--no-share", "bash").Stderr, "2 GiB of memory")
	testbed.Contains(t, server.Execute(call).Stdout, "there")
	server.Stop()

	daemonFails(t, mac.run("", "sessions", "--vm", "docker"), "colima:PROFILE")
	if err := os.RemoveAll(mac.root + "/libexec"); err != nil {
		t.Fatal(err)
	}
	daemonFails(t, mac.run("", "setup", "--no-share"), "unpack the whole archive")
}

func TestSetupFallsBackOnLima(t *testing.T) {
	mac := newStandInMac(t, "limactl")
	mac.must("", "setup", "--vm", "auto", "--yes", "bash")
	testbed.Contains(t, mac.read("calls"), "limactl start --tty=false --name=ctrbox --containerd=system", `--mount-only="`+mac.home+`/ctrbox:w"`)
	testbed.Contains(t, mac.must("", "run", "-l", "bash", "-c", "echo there").Stdout, "there")
	mac.write("machines/limactl-ctrbox", "Stopped")
	daemonFails(t, mac.run("", "sessions"), "limactl start ctrbox")
	daemonFails(t, mac.run("", "sessions", "--vm", "colima"), "brew install colima")
}

func TestSetupOnLinuxSharesAFolder(t *testing.T) {
	home := t.TempDir()
	bed := testbed.New(t, "HOME="+home, "SUDO_UID=").WithConfig("security = 'strict'")
	testbed.Contains(t, bed.Must("setup", "--yes", "bash"), "bash: ready")
	testbed.Contains(t, bed.Serve().Do("sandbox_inspect", testbed.Args{"target": "environment"}, nil).Text(), `"level":"strict"`)
	if written, _ := os.ReadFile(strings.TrimPrefix(bed.Env[len(bed.Env)-1], "CTRBOX_CONFIG=")); !strings.Contains(string(written), home+"/ctrbox") {
		t.Errorf("the configuration is\n%s", written)
	}
	daemonFails(t, bed.WithConfig("mounts = []").Run(nil, "setup", "--yes"), "add it there under [[mounts]]")
}
