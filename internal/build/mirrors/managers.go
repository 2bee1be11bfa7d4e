package mirrors

import (
	"cmp"
	"path/filepath"
	"strings"

	"gopkg.in/ini.v1"
)

func (h host) golang() (proxy, sumDB, noSumDB string) {
	file := map[string]string{}
	h.readFile("go", cmp.Or(h.env["GOENV"], h.userConfig("go/env")), func(text string) error {
		return parseINI(text, ini.LoadOptions{KeyValueDelimiters: "=", SkipUnrecognizableLines: true}, func(_, key, value string) { file[key] = value })
	})
	get := func(name string) string { return cmp.Or(h.env[name], file[name]) }
	return get("GOPROXY"), get("GOSUMDB"), cmp.Or(get("GONOSUMDB"), get("GOPRIVATE"))
}

// cargo follows the replacements of Cargo's default source to an index.
func (h host) cargo() string {
	var config struct {
		Source map[string]struct {
			ReplaceWith string `toml:"replace-with"`
			Registry    string
		}
		Registries map[string]struct{ Index string }
	}
	home := cmp.Or(h.env["CARGO_HOME"], filepath.Join(h.home, ".cargo"))
	parse := func(text string) error { return parseTOML(text, &config) }
	if !h.readFile("cargo", filepath.Join(home, "config"), parse) {
		h.readFile("cargo", filepath.Join(home, "config.toml"), parse)
	}
	name := "crates-io"
	for range len(config.Source) { // Bounded, as replacements may form a circle.
		name = cmp.Or(config.Source[name].ReplaceWith, name)
	}
	variable := "CARGO_REGISTRIES_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")) + "_INDEX"
	return cmp.Or(config.Source[name].Registry, h.env[variable], config.Registries[name].Index)
}
