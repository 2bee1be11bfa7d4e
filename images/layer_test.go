//go:build e2e

package images

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"syscall"
	"testing"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/build/mirrors"
	"ctrbox/runtimes"
)

// listing describes every file of a tree: its kind and mode, owner, time, size, links and target.
func listing(t *testing.T, root string) map[string]string {
	t.Helper()
	files := map[string]string{}
	check(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		line := fmt.Sprintf("%v %d:%d", info.Mode(), stat.Uid, stat.Gid)
		if !info.IsDir() {
			target, _ := os.Readlink(path)
			line += fmt.Sprintf(" size %d, links %d, time %d, target %q", info.Size(), stat.Nlink, info.ModTime().UnixNano(), target)
		}
		files[strings.TrimPrefix(path, root)] = line
		return nil
	}))
	return files
}

func TestUnpackedLayersEqualTheBuiltSnapshots(t *testing.T) {
	s := sharedStore(t)
	runtime := recipe("files", `mkdir -p /t/gone /t/replaced; cd /t; touch gone/a replaced/old removed changed`, `cd /t
		rm -r gone removed replaced; mkdir replaced; touch replaced/new; chmod 600 changed
		echo x >owned; chown 1000:42 owned; ln owned hard; ln -s /nowhere soft; chown -h 7:7 soft
		touch setuid; chmod 4755 setuid; touch -d @1700000000.9 late; mkfifo pipe; touch "$(printf 'é%0150d' 0)"`)
	image, _ := ensure(t, s, runtime)
	built := listing(t, mountImage(t, s, image))
	for path, want := range map[string]string{
		"/t": "drwxr-xr-x 0:0", "/t/owned": " 1000:42 size 2, links 2", "/t/soft": " 7:7 ", "/t/setuid": "urwxr-xr-x 0:0",
		"/t/late": "time 1700000000000000000", "/t/changed": "-rw------- 0:0", "/t/replaced/new": " 0:0 ", "/usr/bin/dpkg": " 0:0 ",
	} {
		if !strings.Contains(built[path], want) {
			t.Errorf("%s is %q, want %q", path, built[path], want)
		}
	}
	for _, path := range []string{"/t/gone", "/t/removed", "/t/replaced/old", "/ctrbox", "/etc/resolv.conf", "/usr/share/man/man1/ls.1.gz"} {
		if built[path] != "" {
			t.Errorf("the image has %s", path)
		}
	}

	var archive bytes.Buffer
	check(t, s.Export(t.Context(), &archive, runtime))
	other := emptyStore(t, Options{Base: Bootstrap})
	_, err := other.Import(t.Context(), &archive)
	check(t, err)
	unpacked := listing(t, mountImage(t, other, image))
	for path, want := range built {
		if unpacked[path] != want {
			t.Errorf("%s: built %q, unpacked %q", path, want, unpacked[path])
		}
	}
	if len(unpacked) != len(built) {
		t.Errorf("%d files built, %d unpacked", len(built), len(unpacked))
	}
}

func TestHostSettingsReachStepsAndNoLayer(t *testing.T) {
	s := sharedStore(t)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("a company's own authority")})
	bundle := filepath.Join(t.TempDir(), "company.crt")
	check(t, os.WriteFile(bundle, authority, 0o600))
	t.Setenv("NODE_EXTRA_CA_CERTS", bundle)
	t.Setenv("PIP_INDEX_URL", "http://user:index-password@127.0.0.1/simple")
	t.Setenv("UV_DEFAULT_INDEX", "")
	t.Setenv("UV_INDEX_URL", "")
	certificate := strings.Split(string(authority), "\n")[1]
	image, _ := ensure(t, s, recipe("settings", fmt.Sprintf(
		`grep -q %s "$SSL_CERT_FILE"; echo "$PIP_INDEX_URL" | grep -q index-password; cksum </etc/resolv.conf >/resolver`, certificate)))

	want, err := exec.Command("sh", "-c", "cksum </etc/resolv.conf").Output()
	check(t, err)
	if got := readFile(t, mountImage(t, s, image), "resolver"); got != strings.TrimSpace(string(want)) {
		t.Errorf("the step's resolv.conf has the sum %q, the host's %q", got, want)
	}
	wantList(t, "variables", image.Env, defaultPath, "LANG=C.UTF-8")
	secrets := []string{certificate, "index-password", stateFolder, string(mirrors.Read(t.Context()).CABundle)}
	_, doc := documentOf(t, s, image)
	for _, layer := range doc.manifest.Layers {
		eachEntry(t, s, layer, func(header *tar.Header, body []byte) {
			if header.Uid > 0xffff || header.Gid > 0xffff {
				t.Errorf("%s belongs to %d:%d", header.Name, header.Uid, header.Gid)
			}
			if strings.HasPrefix(header.Name, "ctrbox") || header.Name == "etc/resolv.conf" || header.Name == "etc/hostname" {
				t.Errorf("a layer has %s", header.Name)
			}
			for i, secret := range secrets {
				if bytes.Contains(body, []byte(secret)) {
					t.Errorf("%s holds the host's setting %d", header.Name, i)
				}
			}
		})
	}
}

const stalePycScript = `
import glob, importlib.util, os, struct
caches = glob.glob("/usr/lib/python3*/**/*.pyc", recursive=True)
assert len(caches) > 100, caches
for cache in caches:
    flags, time, _ = struct.unpack("<III", open(cache, "rb").read(16)[4:])
    assert flags or time == int(os.stat(importlib.util.source_from_cache(cache)).st_mtime), cache
print("valid")
`

func TestPackagesComeWithoutTheirClients(t *testing.T) {
	s := sharedStore(t)
	runtime := &runtimes.Runtime{
		Name: "packages", Version: []string{"python3", "-Bc", stalePycScript},
		Recipe: runtimes.Recipe{Steps: []runtimes.Step{{
			Title: "Packages", Apt: []string{"python3"}, Wheel: "six==1.16.0", Npm: map[string]string{goruntime.GOARCH: "is-number@7.0.0"},
			Script: `cp /ctrbox/call/wheel/six.py /ctrbox/call/npm/index.js /opt
				echo 'late = 1' >/opt/late.py; touch -d @1700000000.9 /opt/late.py
				cd /usr/lib/python3/dist-packages; mv /opt/late.py .; python3 -m compileall -q late.py`,
		}}},
	}
	image, _ := ensure(t, s, runtime)
	if image.Version != "valid" {
		t.Errorf(".pyc files: %s", image.Version)
	}
	root := mountImage(t, s, image)
	if !strings.Contains(readFile(t, root, "opt/six.py"), "1.16.0") || !strings.Contains(readFile(t, root, "opt/index.js"), "is-number") {
		t.Error("the packages' files are wrong")
	}
	for _, pattern := range []string{
		"usr/bin/np[mx]", "usr/bin/node", "usr/lib/python3/dist-packages/pip", "var/lib/apt/lists/*Packages*", "var/cache/apt/archives/*.deb",
	} {
		found, err := filepath.Glob(filepath.Join(root, pattern))
		check(t, err)
		wantList(t, pattern, found)
	}

	runtime.Recipe.Steps = []runtimes.Step{{Npm: map[string]string{"vax": "is-number@7.0.0"}}}
	_, err := s.Ensure(t.Context(), runtime, nil)
	wantFault(t, err, fault.Unavailable, "no npm package for "+goruntime.GOARCH)
}
