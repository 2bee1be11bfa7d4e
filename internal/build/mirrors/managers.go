package mirrors

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// python reads the indexes of uv, else those of pip.
func (h host) python() (index string, extra []string) {
	pip := readINI(filepath.Join(h.etc, "xdg/pip/pip.conf"), filepath.Join(h.etc, "pip.conf"),
		filepath.Join(h.home, ".pip/pip.conf"), h.userConfig("pip/pip.conf"), h.getenv("PIP_CONFIG_FILE"))
	var uv struct {
		URL   string   `toml:"index-url"`
		Extra []string `toml:"extra-index-url"`
		Index []struct {
			URL               string
			Default, Explicit bool
		}
	}
	readTOML(&uv, h.getenv("UV_CONFIG_FILE"), h.userConfig("uv/uv.toml"), filepath.Join(h.etc, "uv/uv.toml"))
	for _, entry := range uv.Index {
		if entry.Default {
			uv.URL = entry.URL
		} else if !entry.Explicit {
			uv.Extra = append(uv.Extra, entry.URL)
		}
	}
	index = cmp.Or(h.first("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"),
		uv.URL, pip["install.index-url"], pip["global.index-url"])
	more := cmp.Or(h.first("UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL"),
		strings.Join(uv.Extra, " "), pip["install.extra-index-url"], pip["global.extra-index-url"])
	return index, slices.Collect(strings.FieldsSeq(more))
}

func (h host) npmrc() map[string]string {
	user := cmp.Or(h.first("npm_config_userconfig", "NPM_CONFIG_USERCONFIG"), filepath.Join(h.home, ".npmrc"))
	return readINI(filepath.Join(h.etc, "npmrc"), user)
}

// npmTokens maps each "//host/path/" that has a token to it.
func (h host) npmTokens() (tokens map[string]string) {
	for key, value := range h.npmrc() {
		if place, ok := strings.CutSuffix(key, ":_authToken"); ok {
			if tokens == nil {
				tokens = map[string]string{}
			}
			tokens[strings.TrimSuffix(place, "/")+"/"] = os.Expand(value, h.getenv)
		}
	}
	return tokens
}

func (h host) npm() (registry string, scopes map[string]string) {
	config := h.npmrc()
	for key, value := range config {
		if scope, ok := strings.CutSuffix(key, ":registry"); ok && strings.HasPrefix(scope, "@") {
			if scopes == nil {
				scopes = map[string]string{}
			}
			scopes[scope] = os.Expand(value, h.getenv)
		}
	}
	return cmp.Or(h.first("npm_config_registry", "NPM_CONFIG_REGISTRY"), os.Expand(config["registry"], h.getenv)), scopes
}

func (h host) golang() (proxy, sumDB, noSumDB string) {
	file := readINI(cmp.Or(h.getenv("GOENV"), h.userConfig("go/env")))
	get := func(name string) string { return cmp.Or(h.getenv(name), file[name]) }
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
	home := cmp.Or(h.getenv("CARGO_HOME"), filepath.Join(h.home, ".cargo"))
	readTOML(&config, filepath.Join(home, "config.toml"), filepath.Join(home, "config"))
	name := "crates-io"
	for range len(config.Source) { // Bounded, as replacements may form a circle.
		name = cmp.Or(config.Source[name].ReplaceWith, name)
	}
	return cmp.Or(config.Source[name].Registry, config.Registries[name].Index)
}

// readTOML fills config from the first of the files that exists and parses.
func readTOML(config any, paths ...string) {
	for _, path := range paths {
		if text, err := os.ReadFile(path); err == nil && toml.Unmarshal(text, config) == nil {
			return
		}
	}
}

// readINI merges files of key=value lines, later ones winning. A key under a heading is
// "heading.key", and an indented line there continues the value above it.
func readINI(paths ...string) map[string]string {
	values := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			continue
		}
		var section, last string
		for raw := range strings.Lines(string(text)) {
			line := strings.TrimSpace(raw)
			key, value, assigns := strings.Cut(line, "=")
			switch {
			case line == "" || line[0] == '#' || line[0] == ';':
			case line[0] == '[':
				section, last = strings.Trim(line, "[]")+".", ""
			case section != "" && last != "" && raw[0] != line[0] && (!assigns || strings.Contains(key, "://")):
				values[last] = strings.TrimSpace(values[last] + " " + line)
			case assigns:
				last = section + strings.TrimSpace(key)
				values[last] = strings.Trim(strings.TrimSpace(value), `"'`)
			}
		}
	}
	return values
}
