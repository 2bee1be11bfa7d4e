//go:build dist

package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// site is a temporary home and prefix. Its scripts have them in $HOME and $P.
type site struct {
	*testbed.Bed
	home, prefix string
}

func newSite(t *testing.T, bed *testbed.Bed) site {
	home, prefix := t.TempDir(), filepath.Join(t.TempDir(), "my prefix")
	// Go's caches are found through the real HOME.
	caches := strings.Fields(sh(t, nil, `for name in GOCACHE GOMODCACHE GOPATH GOENV; do echo $name=$(go env $name); done`))
	return site{bed.With(t, append(caches, "HOME="+home, "P="+prefix, "SUDO_USER=", "SUDO_UID=", "PREFIX=",
		"CLAUDE_CONFIG_DIR=", "XDG_CONFIG_HOME=", "MAKEFLAGS=")...), home, prefix}
}

func (s site) sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	return sh(t, s.Env, script, args...)
}

// wantWorks runs code through the installed ctrbox from another folder, with nothing of the checkout in PATH.
func (s site) wantWorks(t *testing.T) {
	t.Helper()
	program := filepath.Join(s.prefix, "bin", "ctrbox")
	command := exec.Command(program, "serve")
	command.Dir, command.Env = "/", s.With(t, "PATH=/usr/bin").Env
	server := testbed.Connect(t, command)
	if ran := server.Run("python", "6 * 7"); ran.Result != "42" {
		t.Error(ran.Text())
	}
	server.Stop()
	testbed.Contains(t, s.sh(t, `cd /; "$P/bin/ctrbox" --version; "$P/libexec/ctrbox/containerd" --version
		bash -c '. "$P/share/bash-completion/completions/ctrbox"; complete -p ctrbox'; "$P/bin/ctrbox" __complete doc`),
		"ctrbox version ", "containerd", "__start_ctrbox", "doctor")
}

func (s site) wantRemoved(t *testing.T) {
	t.Helper()
	if left := s.sh(t, `cd "$P"; find . ! -type d -o -name '*ctrbox*'`); left != "" {
		t.Errorf("these are left:\n%s", left)
	}
}

func TestDistInstallsFromTheArchiveInOneStep(t *testing.T) {
	// The test needs a private containerd, because uninstalling resets it.
	s := newSite(t, testbed.Private(t, []string{"python"}).WithConfig("security = \"standard\"\n"))
	s.sh(t, `echo '{"theme": "dark", "mcpServers": {"other": {}}}' >~/.claude.json; mkdir -p ~/.config/Claude`)
	archive := unpacked(t, "linux-"+runtime.GOARCH)
	s.sh(t, `"$1/install.sh" --prefix "$P" --no-service --images python </dev/null; test ! -e ~/ctrbox`, archive)
	for range 2 {
		testbed.Contains(t, s.sh(t, `"$1/install.sh" --prefix "$P" --no-service --images python --yes`, archive), "python: ready")
	}
	if err := os.RemoveAll(archive); err != nil {
		t.Fatal(err)
	}
	s.wantWorks(t)
	command := `"command": "` + s.prefix + `/bin/ctrbox"`
	testbed.Contains(t, s.sh(t, "cat ~/.claude.json"), `"theme": "dark"`, `"other": {}`, command)
	testbed.Contains(t, s.sh(t, "cat ~/.config/Claude/claude_desktop_config.json"), command)
	testbed.Contains(t, s.sh(t, `cat "$P/lib/systemd/system/ctrbox.service"`), "\nExecStart=\""+s.prefix+`/bin/ctrbox" serve`)
	if got := s.sh(t, `test -d ~/ctrbox; cat "$CTRBOX_CONFIG"`); got != "security = \"standard\"\n\n[[mounts]]\npath = '"+s.home+"/ctrbox'\nwritable = true\n" {
		t.Error(got)
	}

	s.sh(t, `"$P/share/ctrbox/install.sh" --uninstall --no-service --yes; test -d ~/ctrbox; test ! -e "$CTRBOX_STATE_DIR"`)
	s.wantRemoved(t)
	if got := s.sh(t, "cat ~/.claude.json ~/.config/Claude/*"); strings.Contains(got, "ctrbox") || !strings.Contains(got, `"other"`) {
		t.Error(got)
	}
}

func TestDistInstallerRefusesBadOptionsBeforeItChangesAnything(t *testing.T) {
	s := newSite(t, &testbed.Bed{Env: os.Environ()})
	for options, says := range map[string]string{
		"--prefix here": "start with /", "--prefix /a%b": "systemd unit", "--claude vim": "desktop", "--images a;b": "commas",
		"--imgaes": "no option", "--prefix": "needs a value", "--uninstall": "there is no",
	} {
		testbed.Contains(t, s.sh(t, `! hack/install.sh --prefix "$P" --files-only $1 2>&1; test ! -e "$P"`, options), says)
	}
}

// dpkg itself installs it in `make test-vm`.
func TestDistTheDebsFilesWork(t *testing.T) {
	s := newSite(t, testbed.New(t))
	s.sh(t, `dpkg -x dist/ctrbox_*_$1.deb "$HOME/root"; mv "$HOME/root/usr" "$P"`, runtime.GOARCH)
	s.wantWorks(t)
}

func TestDistInstallsFromACloneThatIsThenDeleted(t *testing.T) {
	s := newSite(t, testbed.New(t))
	s.sh(t, `git config --global safe.directory '*'; git clone --quiet "file://$PWD" "$HOME/clone"
		make -C "$HOME/clone" install PREFIX="$P"; rm -rf "$HOME/clone"`)
	s.wantWorks(t)
	s.sh(t, `make uninstall PREFIX="$P"`)
	s.wantRemoved(t)
}
