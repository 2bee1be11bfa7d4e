package mirrors

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/ini.v1"
)

// indexName is the "name=" with which uv's variables may begin an index's URL.
var indexName = regexp.MustCompile(`(^|\s)[\w.-]+=`)

// python returns the default index and the extra ones. Variables win over files, and uv's settings over pip's.
func (h host) python() (index string, extra []string) {
	unnamed := func(variable string) string { return indexName.ReplaceAllString(h.env[variable], "$1") }
	uvIndex, uvExtra := h.uvFiles()
	pip := h.pipFiles()
	index = cmp.Or(unnamed("UV_DEFAULT_INDEX"), h.first("UV_INDEX_URL", "PIP_INDEX_URL"), uvIndex, pip["install.index-url"], pip["global.index-url"])
	// uv uses the extra indexes of its variables and its files together.
	extra = slices.Concat(strings.Fields(unnamed("UV_INDEX")), strings.Fields(h.first("UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL")), uvExtra)
	if len(extra) == 0 {
		extra = slices.Collect(strings.FieldsSeq(cmp.Or(pip["install.extra-index-url"], pip["global.extra-index-url"])))
	}
	return index, extra
}

func (h host) uvFiles() (index string, extra []string) {
	paths := slices.Concat([]string{h.userConfig("uv/uv.toml")}, h.systemConfigs("uv/uv.toml"), []string{filepath.Join(h.etc, "uv/uv.toml")})
	if named := h.env["UV_CONFIG_FILE"]; named != "" {
		paths = []string{named}
	} else if slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(h.env["UV_NO_CONFIG"])) {
		paths = nil
	}
	for _, path := range paths {
		var file struct {
			uvURLs
			Pip   uvURLs
			Index []struct {
				URL               string
				Default, Explicit bool
			}
		}
		h.readFile("uv", path, func(text string) error { return parseTOML(text, &file) })
		for _, entry := range file.Index {
			if entry.Default {
				index = cmp.Or(index, entry.URL)
			} else if !entry.Explicit {
				extra = append(extra, entry.URL)
			}
		}
		index, extra = cmp.Or(index, file.Pip.URL, file.URL), slices.Concat(extra, file.Pip.Extra, file.Extra)
	}
	return index, extra
}

// uvURLs are the keys that uv.toml takes both at its top and in its table "pip".
type uvURLs struct {
	URL   string   `toml:"index-url"`
	Extra []string `toml:"extra-index-url"`
}

// pipKeys maps the other spellings of pip's keys to the usual ones.
var pipKeys = strings.NewReplacer("--", "", "_", "-", "pypi-", "index-", "pypi_", "index-")

// pipFiles merges pip's files into a map from "section.key" to its value.
func (h host) pipFiles() map[string]string {
	values := map[string]string{}
	named := h.env["PIP_CONFIG_FILE"]
	if named == os.DevNull {
		return values
	}
	paths := append(h.systemConfigs("pip/pip.conf"), filepath.Join(h.etc, "pip.conf"))
	if _, err := os.Stat(named); err == nil {
		paths = append(paths, named)
	} else {
		paths = append(paths, filepath.Join(h.home, ".pip/pip.conf"), h.userConfig("pip/pip.conf"))
	}
	for _, path := range paths {
		h.readFile("uv", path, func(text string) error {
			return parseINI(joinContinuedLines(text), ini.LoadOptions{InsensitiveKeys: true}, func(section, key, value string) {
				if section == ini.DefaultSection {
					section = "global"
				}
				values[section+"."+pipKeys.Replace(key)] = value
			})
		})
	}
	return values
}

// joinContinuedLines puts each value on one line. In Python's INI files, a value goes on in the lines that are indented deeper than
// its key. Package ini's option for that takes any indented line for a continuation, and so would swallow the keys of an indented section.
func joinContinuedLines(text string) string {
	var joined strings.Builder
	inValue, keyIndent := false, 0
	for raw := range strings.Lines(text) {
		line := strings.TrimSpace(raw)
		switch indent := strings.Index(raw, line); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case inValue && indent > keyIndent:
			joined.WriteString(" " + line)
		default:
			joined.WriteString("\n" + line)
			inValue, keyIndent = line[0] != '[', indent
		}
	}
	return joined.String()
}
