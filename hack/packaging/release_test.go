//go:build dist

package packaging

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// startRegistry runs Debian's build of the reference registry on loopback, and returns its address.
func startRegistry(t *testing.T) string {
	t.Helper()
	folder := t.TempDir()
	sh(t, nil, `hack/debian.sh unpack bookworm "$1" "$2/package" docker-registry`, runtime.GOARCH, folder)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := free.Addr().String()
	settings := writeFile(t, fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}", folder, address))
	registry := exec.CommandContext(t.Context(), folder+"/package/usr/bin/docker-registry", "serve", settings)
	if free.Close(); registry.Start() != nil {
		t.Fatal("the registry does not start")
	}
	t.Cleanup(func() { _ = registry.Wait() })
	testbed.Eventually(t, "the registry listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

// These are the release workflow's steps, in a second clone, on a host whose apt knows no Debian archive.
func TestDistAReleaseFromAnotherCloneBringsItsImages(t *testing.T) {
	registry, s := startRegistry(t), newSite(t, testbed.New(t))
	images, likeUbuntu := registry+"/team/ctrbox", writeFile(t, `Dir::Etc::SourceList "/dev/null"; Dir::Etc::SourceParts "/dev/null";`)
	insecure := writeFile(t, fmt.Sprintf("[[registry]]\nlocation = %q\ninsecure = true", registry))
	s.sh(t, `install -D "$1" ~/.config/containers/registries.conf; hack/packaging/publish-images.sh "$2" bash`, insecure, images)

	// Go's cache has what the first clone linked against, and that is gone.
	s.sh(t, `git config --global safe.directory '*'; git clone --quiet "file://$PWD" "$HOME/clone"
		unshare --mount sh -euc 'mount -t tmpfs gone .tools/build; cd "$HOME/clone"; make dist "$@"' sh \
			APT_CONFIG="$1" CTRBOX_DEBIAN_MIRROR="${CTRBOX_DEBIAN_MIRROR-}" VERSION=9.8.7 REPOSITORY=https://example.org/team/ctrbox IMAGES="$2"`, likeUbuntu, images)
	checksum := strings.Fields(s.sh(t, `cd ~/clone/dist; sha256sum --check --quiet SHA256SUMS; grep darwin SHA256SUMS`))[0]
	testbed.Contains(t, s.sh(t, `cd ~/clone/dist; ruby -c ctrbox.rb; cat ctrbox.rb`), "Syntax OK", `sha256 "`+checksum,
		"https://example.org/team/ctrbox/releases/download/v9.8.7/ctrbox-9.8.7-darwin-arm64.tar.gz")

	// With this proxy nothing but the registry on loopback can be reached, so no build could succeed.
	user := testbed.Private(t, nil, "CTRBOX_IMAGES_BASE=", "https_proxy=http://127.0.0.1:1", "http_proxy=http://127.0.0.1:1", "no_proxy=", "NO_PROXY=")
	ran := sh(t, user.Env, `cd "$1"; tar -xzf clone/dist/ctrbox-*-linux-$2.tar.gz; ctrbox-9.8.7-*/bin/ctrbox run -l bash -c 'echo $((6 * 7))' 2>&1`,
		s.home, runtime.GOARCH)
	testbed.Contains(t, ran, "Getting "+images+"/bash:", "\n42\n")
	// Python's recipe has the same steps, and finds them in the pulled image.
	testbed.Contains(t, user.Must("images", "build", "python"), "python: ready")
}

func TestDistTheDebKeepsDockerInstalled(t *testing.T) {
	installed := func(name, version, more string) string {
		return fmt.Sprintf("Package: %s\nStatus: install ok installed\nArchitecture: %s\nVersion: %s\n%s\n", name, runtime.GOARCH, version, more)
	}
	status := installed("containerd.io", "2.1.5-1", "Provides: containerd, runc\nConflicts: containerd, runc\nReplaces: containerd, runc\n") +
		installed("docker-ce", "5:29.0.0-1", "Depends: containerd.io\n")
	for _, name := range []string{"libc6", "libseccomp2", "e2fsprogs", "ca-certificates", "passwd"} {
		status += installed(name, "99", "")
	}
	plan := sh(t, nil, `apt-get install --simulate --no-install-recommends -o Dir::State::status="$1" -o Dir::Cache::pkgcache= ./dist/ctrbox_*_$2.deb`,
		writeFile(t, status), runtime.GOARCH)
	if !strings.Contains(plan, "\nInst ctrbox ") || strings.Contains(plan, "\nRemv ") || strings.Contains(plan, "\nInst runc") {
		t.Error(plan)
	}
}

func TestDistClaudeCodeConnects(t *testing.T) {
	s := newSite(t, testbed.New(t))
	tools := t.TempDir()
	sh(t, nil, `npm install --prefix "$1" --no-audit --no-fund --loglevel=error @anthropic-ai/claude-code`, tools)
	s.sh(t, `"$1/install.sh" --prefix "$P" --no-service --no-share --images bash --claude code`, unpacked(t, "linux-"+runtime.GOARCH))
	// The client's environment is empty, so the entry names the test's own state folder and containerd.
	listed := s.sh(t, `claude() { unshare --net env -i HOME="$HOME" PATH="$(dirname "$(command -v node)"):/usr/bin" "$tools/node_modules/.bin/claude" "$@"; }
		tools=$1; cd ~
		claude mcp remove --scope user ctrbox
		claude mcp add --scope user ctrbox $(env | grep '^CTRBOX_\|^CONTAINERD_' | sed 's/^/--env=/') -- ctrbox serve
		"$P/bin/ctrbox" register claude-code
		claude mcp list`, tools)
	testbed.Contains(t, listed, s.prefix+"/bin/ctrbox serve", "Connected")
}
