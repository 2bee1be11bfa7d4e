//go:build mac

// Package mac holds `make test-mac`. This host plays a Mac, as an ordinary user with a Mac's tools, and an emulated ARM64 guest its virtual machine.
package mac

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// kept holds the guest with its images, and Go's caches, between runs. All else in it is made anew.
var kept = cmp.Or(os.Getenv("CTRBOX_TEST_CACHE"), "/var/cache/ctrbox-test") + "-mac"

var (
	guest, stage, home = kept + "/guest", kept + "/stage", kept + "/Users/ada"
	clone              = home + "/My Code/ctrbox"
)

// macTools are all that the Mac has in its PATH, beside Go and the stand-ins. There is no apt, flock, setpriv, sha256sum or C compiler.
var macTools = strings.Fields("basename bash cat chmod cp cut dirname env find git grep id install ln ls make mkdir mktemp mv readlink rm sed sh tr")

// asRoot runs a script on this host, in the checkout.
func asRoot(t *testing.T, script string) {
	t.Helper()
	command := exec.Command("sh", "-euc", script)
	command.Dir, command.Env = testbed.Checkout(), append(os.Environ(), "kept="+kept, "guest="+guest, "stage="+stage, "home="+home, "clone="+clone)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output[max(0, len(output)-4000):])
	}
}

// layOut makes the guest unless it is kept, and a new home with a clone in which nothing is built.
func layOut(t *testing.T) {
	asRoot(t, `
		made_by=$(cat hack/mac/disk.sh hack/mac/first-boot.sh | sha256sum)
		if [ "$made_by" != "$(cat "$guest/made-by")" ]; then
			rm -rf "$guest"
			hack/mac/disk.sh "$guest"
			echo "$made_by" >"$guest/made-by"
		fi
		rm -rf "$stage" "$home"
		mkdir -p "$stage/tools" "$stage/scripts" "$clone" "$kept/go"
		git -c safe.directory='*' ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$clone"
		cp hack/mac/machine.sh hack/mac/qemu.sh internal/e2e/frontends/testdata/vm/tool.sh "$stage/scripts"
		cd "$stage/tools"
		ln -s scripts/machine.sh ../machine
		ln -s ../scripts/tool.sh colima
		ln -s ../scripts/tool.sh limactl
		for tool in `+strings.Join(macTools, " ")+` go; do ln -s "$(which $tool)" .; done
		ln -s "$(which bsdtar)" tar
		ln -s "$(which original-awk)" awk
		printf '#!/bin/sh\nif [ "${1-}" = -m ]; then echo arm64; else echo Darwin; fi\n' >uname
		chmod 755 uname
		(cat /etc/passwd; echo "ada:x:501:501::$home:/bin/sh") >../passwd
		chown -hR 501:501 "$guest" "$stage" "$home"
		chown 501:501 "$kept/go"`)
}

// onMac returns a command of the Mac's user, in the clone. That user exists only in the command's own mount namespace.
func onMac(args ...string) *exec.Cmd {
	const become = `mount --bind "$0" /etc/passwd && exec setpriv --reuid 501 --regid 501 --clear-groups env "$@"`
	// The ctrbox that Go builds here is Linux's, and CTRBOX_VM makes it act as a Mac's.
	variables := []string{"PATH=" + stage + "/tools", "HOME=" + home, "GUEST=" + guest, "CTRBOX_VM=auto"}
	variables = append(variables, "GOPATH="+kept+"/go", "GOCACHE="+kept+"/go/cache")
	command := exec.Command("unshare", slices.Concat([]string{"--mount", "sh", "-c", become, stage + "/passwd"}, variables, args)...)
	command.Dir = clone
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains([]string{"PATH", "GOPROXY", "GOSUMDB", "GONOSUMDB", "SSL_CERT_FILE", "VM_ACCEL"}, name) &&
			!strings.HasSuffix(strings.ToLower(name), "_proxy")
	})
	return command
}

// shell runs a script on the Mac, and returns both its streams.
func shell(t *testing.T, script string) string {
	t.Helper()
	output, err := onMac("sh", "-euc", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// inMachine runs a script as the machine's root.
func inMachine(t *testing.T, script string) string {
	t.Helper()
	output, err := onMac("colima", "ssh", "--", "sudo", "sh", "-euc", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	_, said, _ := strings.Cut(string(output), "\n")
	return said
}

func serve(t *testing.T, flags ...string) *testbed.Server {
	t.Helper()
	server := testbed.Connect(t, onMac(append([]string{"bin/ctrbox", "serve"}, flags...)...))
	t.Cleanup(server.Stop)
	return server
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644), os.Chown(path, 501, 501)); err != nil {
		t.Fatal(err)
	}
}

func TestMac(t *testing.T) {
	layOut(t)
	t.Cleanup(func() {
		// Only the images stay. This may fail, where the machine has never started.
		_ = onMac("colima", "ssh", "--", "sudo", "sh", "-c", `cd /opt/ctrbox &&
			for name in $(./ctrbox sessions | awk 'NR > 1 { print $1 }'); do ./ctrbox sessions rm "$name"; done
			rm -rf /opt/ctrbox /etc/ctrbox ~ada/ctrbox-checkout /usr/local/bin/go /usr/local/bin/make`).Run()
		_ = onMac(stage+"/machine", "stop").Run()
	})
	if !t.Run("make run", makeRun) {
		return
	}
	t.Run("the installer", installer)
	t.Run("seccomp", seccomp)
	t.Run("sessions and packages", sessions)
	t.Run("mounts", mounts)
	t.Run("ports and files", portsAndFiles)
	t.Run("containerd's restart", restart)
	t.Run("Lima", lima)
	t.Run("make test", makeTest)
}
