// Package mirrors reads how the host reaches package registries (its proxy, its mirrors and its
// certificate authorities) and passes that on to the package managers in a builder container.
//
// An empty setting means the package manager's own default. URLs may hold credentials, so
// settings belong in no layer, log or reply.
package mirrors

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
)

// Settings is what the host has configured.
type Settings struct {
	HTTPProxy, HTTPSProxy, NoProxy string
	// CABundle holds the authorities that the host trusts, as PEM.
	CABundle []byte

	// Debian and DebianSecurity are archives' URLs. AptProxy is a proxy for apt alone.
	Debian, DebianSecurity, AptProxy string

	PyPI      string
	PyPIExtra []string

	Npm string
	// NpmScopes maps a scope, with its "@", to its registry.
	NpmScopes map[string]string
	// NpmTokens maps a registry's "//host/path/" to its bearer token.
	NpmTokens map[string]string

	// GoProxy, GoSumDB and GoNoSumDB are spelt as the go command's variables are.
	GoProxy, GoSumDB, GoNoSumDB string

	// Cargo is the index that replaces Cargo's default one, with any "sparse+" prefix.
	Cargo string

	// Conda is the URL of a mirror of conda-forge. Only image builds use it.
	Conda string

	unreadable map[string]error
}

// Check fails if one of a package manager's files could not be read. Going on without the file could send private names to a public registry.
func (s Settings) Check(manager string) error {
	if manager == "bun" {
		manager = "npm"
	}
	return s.unreadable[manager]
}

// host is the place that settings are read from.
type host struct {
	env       map[string]string
	etc, home string
	// unreadable collects the errors of files, by package manager.
	unreadable map[string]error
}

// Read collects the settings of this process's environment, its user and the system.
// A file that is missing sets nothing. Check reports one that cannot be read.
func Read(ctx context.Context) Settings {
	h := thisHost()
	s := h.read()
	s.Debian, s.DebianSecurity, s.AptProxy = h.apt(ctx)
	return s
}

// ReadWithoutApt is Read, less the settings for which a program has to run.
func ReadWithoutApt() Settings { return thisHost().read() }

func thisHost() host {
	home, err := os.UserHomeDir()
	if err != nil {
		home = "/root"
	}
	env := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return host{env: env, etc: "/etc", home: home}
}

func (h host) read() Settings {
	h.unreadable = map[string]error{}
	s := Settings{
		HTTPProxy:  h.first("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"),
		HTTPSProxy: h.first("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
		NoProxy:    h.first("no_proxy", "NO_PROXY"),
		CABundle:   h.authorities(),
		Cargo:      h.cargo(),
		Conda:      h.conda(),
	}
	s.PyPI, s.PyPIExtra = h.python()
	h.readNpm(&s)
	s.GoProxy, s.GoSumDB, s.GoNoSumDB = h.golang()
	if len(h.unreadable) > 0 {
		s.unreadable = h.unreadable
	}
	return s
}

// first returns the first of the variables that is set.
func (h host) first(names ...string) string {
	for _, name := range names {
		if value := h.env[name]; value != "" {
			return value
		}
	}
	return ""
}

// userConfig is the path of a file in the user's configuration folder.
func (h host) userConfig(name string) string {
	if folder := h.env["XDG_CONFIG_HOME"]; folder != "" {
		return filepath.Join(folder, name)
	}
	return filepath.Join(h.home, ".config", name)
}

// systemConfigs are the paths of a file in the system's configuration folders.
func (h host) systemConfigs(name string) (paths []string) {
	for _, folder := range filepath.SplitList(cmp.Or(h.env["XDG_CONFIG_DIRS"], filepath.Join(h.etc, "xdg"))) {
		paths = append(paths, filepath.Join(folder, name))
	}
	return paths
}
