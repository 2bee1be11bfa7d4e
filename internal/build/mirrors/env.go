package mirrors

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// variables is a list of NAME=value pairs.
type variables []string

// set gives each name the value, unless that is empty.
func (v *variables) set(value string, names ...string) {
	if value == "" {
		return
	}
	for _, name := range names {
		*v = append(*v, name+"="+value)
	}
}

// Env points pip, uv, npm, Bun, Go and the conda client at the host's mirrors, and every client at CABundle,
// which the container sees at bundlePath. Apt and Cargo read their mirrors from files.
func (s Settings) Env(bundlePath string) []string {
	var env variables
	if len(s.CABundle) > 0 {
		env.set(bundlePath, bundleVariables...)
	}
	env.set(s.PyPI, "PIP_INDEX_URL", "UV_DEFAULT_INDEX")
	env.set(strings.Join(s.PyPIExtra, " "), "PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL")
	env.set(s.Npm, "npm_config_registry", "BUN_CONFIG_REGISTRY")
	env.set(s.GoProxy, "GOPROXY")
	env.set(s.GoSumDB, "GOSUMDB")
	env.set(s.GoNoSumDB, "GONOSUMDB")
	env.set(s.Conda, "CTRBOX_CONDA_MIRROR")
	return env
}

// ProxyEnv is the host's proxy, for a container on the host's network.
func (s Settings) ProxyEnv() []string {
	var env variables
	env.set(s.HTTPProxy, "http_proxy", "HTTP_PROXY")
	env.set(s.HTTPSProxy, "https_proxy", "HTTPS_PROXY")
	env.set(s.NoProxy, "no_proxy", "NO_PROXY")
	return env
}

// npmComments escapes what would begin a comment in an .npmrc.
var npmComments = strings.NewReplacer(";", `\;`, "#", `\#`)

// Npmrc returns an .npmrc with the scopes' registries, which cannot be variables: shells drop names that hold "@".
func (s Settings) Npmrc() string {
	var text strings.Builder
	for _, scope := range slices.Sorted(maps.Keys(s.NpmScopes)) {
		fmt.Fprintf(&text, "%s:registry=%s\n", scope, npmComments.Replace(s.NpmScopes[scope]))
	}
	return text.String()
}

// CargoConfig returns a config.toml that selects the host's mirror, or "" where it has none.
func (s Settings) CargoConfig() string {
	if s.Cargo == "" {
		return ""
	}
	return fmt.Sprintf("[source.crates-io]\nreplace-with = \"mirror\"\n[source.mirror]\nregistry = %q\n", s.Cargo)
}

// Registries returns the URL of every mirror that is set.
func (s Settings) Registries() []*url.URL {
	addresses := slices.Concat(
		[]string{s.Debian, s.DebianSecurity, s.PyPI, s.Npm, s.Conda, strings.TrimPrefix(s.Cargo, "sparse+")},
		s.PyPIExtra, slices.Sorted(maps.Values(s.NpmScopes)), strings.Fields(s.GoSumDB),
		strings.FieldsFunc(s.GoProxy, func(r rune) bool { return r == ',' || r == '|' }))
	var registries []*url.URL
	for _, address := range addresses {
		if parsed, err := url.Parse(address); err == nil && parsed.Host != "" {
			registries = append(registries, parsed)
		}
	}
	return registries
}

var userInfo = regexp.MustCompile(`://[^/\s]+@`)

// Redact takes the user name and password out of every URL in a package manager's output.
func Redact(text string) string {
	return userInfo.ReplaceAllString(text, "://")
}
