package mirrors

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

const private = "http://p.test/a%20b;c#d"

func TestEveryFormOfPipConf(t *testing.T) {
	want := Settings{PyPI: private, PyPIExtra: []string{"http://a.test", "http://b.test?x=1"}}
	const extra = "extra-index-url = http://a.test http://b.test?x=1\n"
	for _, text := range []string{
		"[global]\nindex_url = URL\nextra_index_url = http://a.test http://b.test?x=1",
		"[global]\nindex-url: URL\nextra-index-url:\n\thttp://a.test\n\thttp://b.test?x=1\n",
		"[global]\nINDEX-url=URL\n" + extra,
		"[global]\n--index-url = URL\n" + extra,
		"[global]\npypi-url = URL\n" + extra,
		"[global]\nindex-url =\n  URL\n" + extra,
		"[global] ; a note\n  timeout = 60\n  index-url = URL\n  " + extra,
		"[global]\nextra-index-url = http://a.test\n\n# a note\n  # http://old.test\n  http://b.test?x=1\nindex-url = URL\n",
		"[global]\ntrusted-host = a.test\n  index-url = http://continued.test\nindex-url = URL\n" + extra,
		"[global]\ncache-dir = C:\\pip\\\nindex-url = URL\n" + extra,
		"[DEFAULT]\nindex-url = URL\nextra-index-url = http://default.test\n[global]\n" + extra,
		"[install]\nindex-url = URL\n[global]\nindex-url = http://global.test\n" + extra + "[list]\nindex-url = http://list.test\n",
		"\uFEFF[global]\r\nindex-url = URL\r\nextra-index-url =\r\n  http://a.test\r\n  http://b.test?x=1\r\n",
		"[global]\rindex-url = URL\r" + extra,
	} {
		if got := fakeHost(t, nil, table{"etc/pip.conf": strings.ReplaceAll(text, "URL", private)}).read(); !reflect.DeepEqual(got, want) {
			t.Errorf("%q:\n got %+v", text, got)
		}
	}
}

func TestEveryFormOfAnNpmToken(t *testing.T) {
	for written, want := range (table{
		`a$b$$c$`:          `a$b$$c$`,
		`$TOKEN`:           `$TOKEN`,
		`x${TOKEN}y`:       `xs$cr#ty`,
		`${UNSET}`:         `${UNSET}`,
		`a${UNSET?}`:       `a`,
		`\${TOKEN}`:        `${TOKEN}`,
		`abc==`:            `abc==`,
		`"a;b\"=\u0041"`:   `a;b"=A`,
		`'a#b'`:            `a#b`,
		`a\#b\;c\d ; note`: `a#b;c\d`,
		`a%(b)s#note`:      `a%(b)s`,
	}) {
		text := "; a note\r\nfund\r\n  //${HOST}/:_authToken = " + written + "\r\n[section]\r\n//n.test/:_authToken=other\r\n"
		got := fakeHost(t, table{"TOKEN": "s$cr#t", "HOST": "n.test"}, table{"home/.npmrc": text}).read().NpmTokens
		if !reflect.DeepEqual(got, table{"//n.test/": want}) {
			t.Errorf("%s gives %q, want %q", written, got, want)
		}
	}
}

func TestSettingsAreFoundWhereEachToolLooks(t *testing.T) {
	pip := func(url string) string { return "[global]\nindex-url = " + url }
	for name, c := range map[string]struct {
		env, files table
		want       Settings
	}{
		"pip, XDG_CONFIG_DIRS": {table{"XDG_CONFIG_DIRS": "TOP/a:TOP/b"}, table{"b/pip/pip.conf": pip("b")}, Settings{PyPI: "b"}},
		"pip, a named file in place of the user's": {
			table{"PIP_CONFIG_FILE": "TOP/own"}, table{"own": "", "home/.pip/pip.conf": pip("user"), "etc/pip.conf": pip("system")}, Settings{PyPI: "system"},
		},
		"pip, no files":    {table{"PIP_CONFIG_FILE": "/dev/null"}, table{"etc/pip.conf": pip("system")}, Settings{}},
		"uv, no files":     {table{"UV_NO_CONFIG": "1"}, table{"etc/uv/uv.toml": "index-url = 'system'"}, Settings{}},
		"uv, a named file": {table{"UV_CONFIG_FILE": "TOP/own"}, table{"own": "", "etc/uv/uv.toml": "index-url = 'system'"}, Settings{}},
		"uv, its table for pip": {
			nil, table{"etc/uv/uv.toml": "\uFEFFindex-url = 'top'\n[pip]\nindex-url = 'p'\nextra-index-url = ['e']"},
			Settings{PyPI: "p", PyPIExtra: []string{"e"}},
		},
		"uv, variables and both files together": {
			table{"UV_INDEX": "corp=http://v.test/?a=b http://w.test/?a=b"},
			table{
				"home/.config/uv/uv.toml": "[[index]]\nurl = 'user'",
				"etc/uv/uv.toml":          "index = [{url = 'first', default = true}, {url = 'second', default = true}, {url = 'system'}]",
			},
			Settings{PyPI: "first", PyPIExtra: []string{"http://v.test/?a=b", "http://w.test/?a=b", "user", "system"}},
		},
		"uv, a named default": {table{"UV_DEFAULT_INDEX": "corp=http://v.test"}, nil, Settings{PyPI: "http://v.test"}},
		"npm, variables in any case": {
			table{"Npm_Config_Registry": "r", "npm_config_@corp:registry": "c", "npm_config_//c.test/A/:_authToken": "t"}, table{"home/.npmrc": "registry=x"},
			Settings{Npm: "r", NpmScopes: table{"@corp": "c"}, NpmTokens: table{"//c.test/A/": "t"}},
		},
		"npm, under its prefix":    {nil, table{"usr/local/etc/npmrc": "registry=r"}, Settings{Npm: "r"}},
		"npm, a named global file": {table{"NPM_CONFIG_GLOBALCONFIG": "TOP/own"}, table{"own": "registry=r", "etc/npmrc": "registry=x"}, Settings{Npm: "r"}},
		"go": {
			nil, table{"home/.config/go/env": "\uFEFFGOPROXY=http://u:a#;$b@g.test,off\r\nnonsense\n"}, Settings{GoProxy: "http://u:a#;$b@g.test,off"},
		},
		"cargo, an index in a variable": {
			table{"CARGO_REGISTRIES_MY_CORP_INDEX": "v"}, table{"home/.cargo/config.toml": "\uFEFFsource.crates-io.replace-with = 'my-corp'"},
			Settings{Cargo: "v"},
		},
		"cargo, the older name first": {
			nil, table{"home/.cargo/config": "source.crates-io.replace-with = 'm'\nsource.m.registry = 'old'", "home/.cargo/config.toml": ""},
			Settings{Cargo: "old"},
		},
	} {
		if got := fakeHost(t, c.env, c.files).read(); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, c.want)
		}
	}
}

func TestAnUnreadableFileStopsOnlyItsOwnManagers(t *testing.T) {
	for file, c := range map[string]struct{ text, stopped string }{
		"etc/pip.conf":            {"[global]\nsecret\n", "uv"},
		"etc/uv/uv.toml":          {"index-url = http://u:secret@p.test", "uv"},
		"home/.npmrc":             {"[secret\n", "npm bun"},
		"home/.cargo/config.toml": {"[[secret", "cargo"},
	} {
		settings := fakeHost(t, nil, table{file: c.text}).read()
		var stopped []string
		for _, manager := range []string{"apt", "uv", "npm", "bun", "go", "cargo"} {
			if err := settings.Check(manager); err != nil {
				stopped = append(stopped, manager)
				if text := fmt.Sprint(err); !strings.Contains(text, file) || strings.Contains(text, "secret") {
					t.Errorf("the error must name the file, and quote none of it: %v", err)
				}
			}
		}
		if strings.Join(stopped, " ") != c.stopped {
			t.Errorf("a damaged %s stops %q, want %s", file, stopped, c.stopped)
		}
	}
}

func TestTheBuildersNpmrcReadsBack(t *testing.T) {
	want := Settings{NpmScopes: table{"@corp": private}}
	if got := fakeHost(t, nil, table{"home/.npmrc": want.Npmrc()}).read(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}
