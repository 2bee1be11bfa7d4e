package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func loadAccess(t *testing.T, toml string) (*Config, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(file, []byte(toml), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(file, nil)
}

func TestMountsAndHostsAreRead(t *testing.T) {
	c, err := loadAccess(t, `
[[mounts]]
path = "/srv/data/"
[[mounts]]
path = "/srv/out"
writable = true
owners = ["ada"]
[network]
hosts = ["*.example.org"]
private = ["10.1.0.0/16"]`)
	if err != nil {
		t.Fatal(err)
	}
	data, out := Mount{Path: "/srv/data"}, Mount{Path: "/srv/out", Writable: true, Owners: []string{"ada"}}
	if !reflect.DeepEqual(c.MountsFor("ada"), []Mount{data, out}) || !reflect.DeepEqual(c.MountsFor("bob"), []Mount{data}) {
		t.Errorf("mounts: %+v", c.Mounts)
	}
	if want := (Network{Hosts: []string{"*.example.org"}, Private: []string{"10.1.0.0/16"}}); !reflect.DeepEqual(c.Network, want) {
		t.Errorf("network: %+v", c.Network)
	}

	t.Setenv("CTRBOX_MOUNTS", "/a:rw, /b:ro,/c")
	if c, err = loadAccess(t, ""); err != nil || !reflect.DeepEqual(c.Mounts, []Mount{{Path: "/a", Writable: true}, {Path: "/b"}, {Path: "/c"}}) {
		t.Errorf("from the variable: %+v, %v", c, err)
	}
}

func TestBadMountsAndHostsAreRefused(t *testing.T) {
	for toml, want := range map[string]string{
		"[[mounts]]\npath = '~/ctrbox'":              "write each in full",
		"[[mounts]]\nwritable = true":                "write each in full",
		"[[mounts]]\npath = '/a'\nwriteable = true":  "writeable",
		"[network]\nhosts = ['https://example.org']": "network.hosts",
		"[network]\nprivate = ['intranet']":          "network.private",
	} {
		if _, err := loadAccess(t, toml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: want %q, got %v", toml, want, err)
		}
	}
}
