package mirrors

import (
	"cmp"
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/ini.v1"
)

// readNpm sets npm's registry, its scopes and its tokens. npm cannot be asked for them, because it refuses to print a token.
func (h host) readNpm(s *Settings) {
	add := func(table *map[string]string, key, value string) {
		if *table == nil {
			*table = map[string]string{}
		}
		(*table)[key] = value
	}
	for key, value := range h.npmConfig() {
		if place, ok := strings.CutSuffix(key, ":_authToken"); ok {
			add(&s.NpmTokens, strings.TrimSuffix(place, "/")+"/", value)
		} else if scope, ok := strings.CutSuffix(key, ":registry"); ok && strings.HasPrefix(scope, "@") {
			add(&s.NpmScopes, scope, value)
		} else if key == "registry" {
			s.Npm = value
		}
	}
}

// npmConfig merges the global file, the user's file and the variables, of which the later win.
func (h host) npmConfig() map[string]string {
	variables := h.npmVariables()
	// npm's global file lies under the prefix that Node was installed in.
	paths := []string{filepath.Join(h.etc, "npmrc"), filepath.Join(h.etc, "../usr/etc/npmrc"), filepath.Join(h.etc, "../usr/local/etc/npmrc")}
	if named := variables["globalconfig"]; named != "" {
		paths = []string{named}
	}
	config := map[string]string{}
	options := ini.LoadOptions{KeyValueDelimiters: "=", SkipUnrecognizableLines: true, PreserveSurroundedQuote: true}
	for _, path := range append(paths, cmp.Or(variables["userconfig"], filepath.Join(h.home, ".npmrc"))) {
		h.readFile("npm", path, func(text string) error {
			return parseINI(text, options, func(section, key, value string) {
				if section == ini.DefaultSection {
					config[h.npmText(key)] = h.npmText(value)
				}
			})
		})
	}
	maps.Copy(config, variables)
	return config
}

func (h host) npmVariables() map[string]string {
	const prefix = "npm_config_"
	config := map[string]string{}
	// In this order, a variable in lower case wins over the same one in capitals.
	for _, name := range slices.Sorted(maps.Keys(h.env)) {
		if len(name) < len(prefix) || !strings.EqualFold(name[:len(prefix)], prefix) || h.env[name] == "" {
			continue
		}
		key := name[len(prefix):]
		if !strings.HasPrefix(key, "//") {
			key = strings.ToLower(strings.ReplaceAll(key, "_", "-"))
		}
		config[key] = h.env[name]
	}
	return config
}

var (
	npmBeforeComment = regexp.MustCompile(`^(\\.?|[^;#\\])*`)
	npmEscapes       = strings.NewReplacer(`\\`, `\`, `\;`, ";", `\#`, "#")
	npmVariable      = regexp.MustCompile(`(\\*)\$\{([^${}?]+)(\??)\}`)
)

// npmText reads a key or a value as npm does. It may be quoted, or end in a comment, and only "${NAME}" stands for a variable.
func (h host) npmText(text string) string {
	switch last := len(text) - 1; {
	case last > 0 && text[0] == '\'' && text[last] == '\'':
		text = text[1:last]
	case last > 0 && text[0] == '"' && text[last] == '"':
		_ = json.Unmarshal([]byte(text), &text) // npm too keeps the quotes if this is no JSON string.
	default:
		text = strings.TrimSpace(npmEscapes.Replace(npmBeforeComment.FindString(text)))
	}
	return npmVariable.ReplaceAllStringFunc(text, func(reference string) string {
		parts := npmVariable.FindStringSubmatch(reference)
		backslashes, name, optional := parts[1], parts[2], parts[3] != ""
		value, set := h.env[name]
		if len(backslashes)%2 == 1 || !set && !optional {
			value = reference[len(backslashes):]
		}
		return backslashes[:len(backslashes)/2] + value
	})
}
