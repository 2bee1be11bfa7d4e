// Package mirrors reads how the host reaches package registries (its proxy, its mirrors and its
// certificate authorities) and passes that on to the package managers in a builder container.
//
// An empty setting means the package manager's own default. URLs may hold credentials, so
// settings belong in no layer, log or reply.
package mirrors

import (
	"context"
	"os"
	"path/filepath"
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
}

// host is the place that settings are read from.
type host struct {
	getenv    func(string) string
	etc, home string
}

// Read collects the settings of this process's environment, its user and the system.
// A file that is missing or cannot be parsed sets nothing.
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
	return host{getenv: os.Getenv, etc: "/etc", home: home}
}

func (h host) read() Settings {
	s := Settings{
		HTTPProxy:  h.first("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"),
		HTTPSProxy: h.first("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
		NoProxy:    h.first("no_proxy", "NO_PROXY"),
		CABundle:   h.authorities(),
		Cargo:      h.cargo(),
	}
	s.PyPI, s.PyPIExtra = h.python()
	s.Npm, s.NpmScopes = h.npm()
	s.NpmTokens = h.npmTokens()
	s.GoProxy, s.GoSumDB, s.GoNoSumDB = h.golang()
	return s
}

// first returns the first of the variables that is set.
func (h host) first(names ...string) string {
	for _, name := range names {
		if value := h.getenv(name); value != "" {
			return value
		}
	}
	return ""
}

// userConfig is the path of a file in the user's configuration folder.
func (h host) userConfig(name string) string {
	if folder := h.getenv("XDG_CONFIG_HOME"); folder != "" {
		return filepath.Join(folder, name)
	}
	return filepath.Join(h.home, ".config", name)
}
