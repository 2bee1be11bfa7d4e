package mirrors

import (
	"encoding/pem"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

type table = map[string]string

// fakeHost has the given files, under etc/ and home/. "TOP" in a variable is the folder of both.
func fakeHost(t *testing.T, env, files table) host {
	t.Helper()
	top := t.TempDir()
	for name, text := range files {
		path := filepath.Join(top, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	variables := table{}
	for name, value := range env {
		variables[name] = strings.ReplaceAll(value, "TOP", top)
	}
	return host{env: variables, etc: filepath.Join(top, "etc"), home: filepath.Join(top, "home")}
}

func block(kind, content string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(content)}))
}

func TestRead(t *testing.T) {
	for name, c := range map[string]struct {
		env, files table
		want       Settings
	}{
		"nothing set": {},
		"damaged files": {files: table{
			"home/.cargo/config.toml": "[[", "etc/uv/uv.toml": "=", "etc/pip.conf": "[\n \n\x00", "etc/ssl/certs/ca-certificates.crt": "x",
		}},
		"proxy": {
			env:  table{"HTTPS_PROXY": "http://s.test", "ALL_PROXY": "http://a.test", "no_proxy": "n.test"},
			want: Settings{HTTPProxy: "http://a.test", HTTPSProxy: "http://s.test", NoProxy: "n.test"},
		},
		"authorities, each once and no key": {
			env: table{"PIP_CERT": "TOP/own.pem"},
			files: table{
				"etc/ssl/certs/ca-certificates.crt": block("CERTIFICATE", "a"),
				"own.pem":                           block("CERTIFICATE", "a") + block("PRIVATE KEY", "k") + block("CERTIFICATE", "b"),
			},
			want: Settings{CABundle: []byte(block("CERTIFICATE", "a") + block("CERTIFICATE", "b"))},
		},
		"pip, the user before the system": {
			files: table{
				"etc/pip.conf":              "[global]\nindex-url = http://system.test\nextra-index-url =\n  http://a.test\n  http://b.test?x=1\n",
				"home/.config/pip/pip.conf": "# note\n[global]\nindex-url = http://user.test\n",
			},
			want: Settings{PyPI: "http://user.test", PyPIExtra: []string{"http://a.test", "http://b.test?x=1"}},
		},
		"uv before pip": {
			files: table{
				"etc/pip.conf":   "[global]\nindex-url = http://pip.test\n",
				"etc/uv/uv.toml": "[[index]]\nurl = 'http://uv.test'\ndefault = true\n[[index]]\nurl = 'http://x.test'\nexplicit = true\n",
			},
			want: Settings{PyPI: "http://uv.test"},
		},
		"variables before files": {
			env: table{"PIP_INDEX_URL": "http://p.test", "NPM_CONFIG_REGISTRY": "http://n.test", "GOPROXY": "http://g.test"},
			files: table{
				"etc/pip.conf": "[global]\nindex-url = x", "home/.npmrc": "registry=x", "home/.config/go/env": "GOPROXY=x\nGOPRIVATE=corp.test\n",
			},
			want: Settings{PyPI: "http://p.test", Npm: "http://n.test", GoProxy: "http://g.test", GoNoSumDB: "corp.test"},
		},
		"npm": {
			env:   table{"WHERE": "n.test"},
			files: table{"home/.npmrc": "registry=\"http://${WHERE}/\"\n@corp:registry=http://c.test\n//c.test/:_authToken=t\n"},
			want:  Settings{Npm: "http://n.test/", NpmScopes: table{"@corp": "http://c.test"}, NpmTokens: table{"//c.test/": "t"}},
		},
		"cargo": {
			files: table{"home/.cargo/config.toml": "[source.crates-io]\nreplace-with = 'm'\n[registries.m]\nindex = 'sparse+http://c.test/'\n"},
			want:  Settings{Cargo: "sparse+http://c.test/"},
		},
		"cargo in a circle": {
			files: table{"home/.cargo/config.toml": "[source.crates-io]\nreplace-with = 'm'\n[source.m]\nreplace-with = 'crates-io'\n"},
		},
	} {
		got := fakeHost(t, c.env, c.files).read()
		if damaged := got.Check("uv") != nil && got.Check("cargo") != nil; damaged != (name == "damaged files") {
			t.Errorf("%s: the unreadable files are %v", name, got.unreadable)
		}
		if got.unreadable = nil; !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, c.want)
		}
	}
}

func TestDefaultsAreLeftToThePackageManagers(t *testing.T) {
	var s Settings
	if text := s.AptSources() + s.AptConfig("a", "b") + s.Npmrc() + s.CargoConfig(); text != "" {
		t.Errorf("files: %q", text)
	}
	if env := append(s.Env("a"), s.ProxyEnv()...); len(env)+len(s.Registries()) > 0 {
		t.Errorf("variables %q, registries %v", env, s.Registries())
	}
}

func TestRegistries(t *testing.T) {
	s := Settings{
		Debian: "http://d.test/debian", Cargo: "sparse+https://c.test/", NpmScopes: table{"@a": "http://u:p@n.test:81"},
		GoProxy: "https://g.test,https://h.test|direct", GoSumDB: "off",
	}
	var got []string
	for _, registry := range s.Registries() {
		got = append(got, registry.Host)
	}
	if want := []string{"d.test", "c.test", "n.test:81", "g.test", "h.test"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRedact(t *testing.T) {
	got := Redact("GET https://me:p@ss@a.test/@scope/x failed; see http://b.test/y@1")
	if want := "GET https://a.test/@scope/x failed; see http://b.test/y@1"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
