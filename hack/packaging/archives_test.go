//go:build dist

// Package packaging holds the tests of `make test-dist`, which check what `make dist` has made.
package packaging

import (
	"debug/elf"
	"debug/macho"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/api/version"
	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// sh runs a script in the checkout, with arguments from $1 on, and returns its standard output.
func sh(t *testing.T, env []string, script string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.Command("sh", append([]string{"-euc", script, "sh"}, args...)...)
	command.Dir, command.Env, command.Stderr = testbed.Checkout(), env, &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", script, args, err, output, &stderr)
	}
	return string(output)
}

// unpacked returns a folder with the contents of a platform's archive.
func unpacked(t *testing.T, platform string) string {
	t.Helper()
	folder := t.TempDir()
	sh(t, nil, `tar -xzf dist/ctrbox-*-$1.tar.gz --strip-components=1 -C "$2"`, platform, folder)
	return folder
}

func TestDistChecksumsCoverEveryFile(t *testing.T) {
	if checked := sh(t, nil, "cd dist; sha256sum --check SHA256SUMS"); strings.Count(checked, ": OK\n") != 7 {
		t.Error(checked)
	}
}

var helpers = []string{"ctrbox-agent", "containerd", "containerd-shim-runc-v2"}

// wantELF checks a program's processor, and which libraries it may load.
func wantELF(t *testing.T, path string, machine elf.Machine, allowed ...string) {
	t.Helper()
	program, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	libraries, _ := program.ImportedLibraries()
	if program.Machine != machine || slices.ContainsFunc(libraries, func(name string) bool { return !slices.Contains(allowed, name) }) {
		t.Errorf("%s is for %v, and loads %q", path, program.Machine, libraries)
	}
}

func wantLinuxPrograms(t *testing.T, ctrbox, helperFolder string, machine elf.Machine) {
	t.Helper()
	wantELF(t, ctrbox, machine, "libc.so.6", "libseccomp.so.2", "libresolv.so.2", "ld-linux-aarch64.so.1")
	for _, name := range helpers {
		wantELF(t, filepath.Join(helperFolder, name), machine)
	}
}

func TestDistEachReleaseHoldsProgramsForItsPlatform(t *testing.T) {
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		deb := t.TempDir()
		if got := sh(t, nil, `dpkg -x dist/ctrbox_*_$1.deb "$2"; dpkg-deb --field dist/ctrbox_*_$1.deb Architecture`, arch, deb); got != arch+"\n" {
			t.Error(got)
		}
		for _, tree := range []string{unpacked(t, "linux-"+arch), deb + "/usr"} {
			wantLinuxPrograms(t, tree+"/bin/ctrbox", tree+"/libexec/ctrbox", machine)
		}
	}
	mac := unpacked(t, "darwin-arm64")
	wantLinuxPrograms(t, mac+"/libexec/ctrbox/linux-arm64/ctrbox", mac+"/libexec/ctrbox/linux-arm64", elf.EM_AARCH64)
	program, err := macho.Open(mac + "/bin/ctrbox")
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	if program.Cpu != macho.CpuArm64 {
		t.Error(program.Cpu)
	}
}

// The image is privileged, so only `make test-kubernetes` runs it.
func TestDistImageHasBothArchitectures(t *testing.T) {
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		folder := t.TempDir()
		sh(t, nil, `skopeo --override-arch $1 copy --quiet oci-archive:$(echo dist/*.oci.tar) "dir:$2"; cd "$2"; tar -xzf "$(ls -S | head -n 1)"`, arch, folder)
		wantELF(t, filepath.Join(folder, "usr/libexec/ctrbox/ctrbox-agent"), machine)
		wantELF(t, filepath.Join(folder, "usr/bin/tini"), machine, "libc.so.6", "ld-linux-aarch64.so.1")
	}
	testbed.Contains(t, sh(t, nil, "tar -xOzf dist/*.chart.tgz ctrbox/Chart.yaml"), "appVersion: "+version.Version)
}
