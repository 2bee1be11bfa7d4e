package mirrors

import (
	"net/url"
	"strings"
)

// For keeps the mirrors of one package manager, named as its installer is, so that its builder can
// borrow no other's credentials. isDefault says that the manager is left to its default registry.
func (s Settings) For(manager string) (_ Settings, isDefault bool) {
	own := Settings{HTTPProxy: s.HTTPProxy, HTTPSProxy: s.HTTPSProxy, NoProxy: s.NoProxy, CABundle: s.CABundle}
	switch manager {
	case "apt":
		own.Debian, own.DebianSecurity = s.Debian, s.DebianSecurity
		if s.AptProxy != "" {
			own.HTTPProxy, own.HTTPSProxy = s.AptProxy, s.AptProxy
		}
		return own, s.Debian == ""
	case "uv":
		own.PyPI, own.PyPIExtra = s.PyPI, s.PyPIExtra
		return own, s.PyPI == ""
	case "npm", "bun":
		own.Npm, own.NpmScopes, own.NpmTokens = s.Npm, s.NpmScopes, s.NpmTokens
		return own, s.Npm == ""
	case "go":
		own.GoProxy, own.GoSumDB, own.GoNoSumDB = s.GoProxy, s.GoSumDB, s.GoNoSumDB
		return own, s.GoProxy == ""
	case "cargo":
		own.Cargo = s.Cargo
		return own, s.Cargo == ""
	}
	return own, true
}

// Anonymous returns the mirrors without credentials, and without the host's proxy.
func (s Settings) Anonymous() Settings {
	bare := Settings{
		CABundle: s.CABundle, Debian: Redact(s.Debian), DebianSecurity: Redact(s.DebianSecurity),
		PyPI: Redact(s.PyPI), PyPIExtra: strings.Fields(Redact(strings.Join(s.PyPIExtra, " "))),
		Npm: Redact(s.Npm), NpmScopes: map[string]string{},
		GoProxy: Redact(s.GoProxy), GoSumDB: Redact(s.GoSumDB), GoNoSumDB: s.GoNoSumDB, Cargo: Redact(s.Cargo),
	}
	for scope, registry := range s.NpmScopes {
		bare.NpmScopes[scope] = Redact(registry)
	}
	return bare
}

// Token returns the token of the longest place that a registry's URL lies in, or "".
func (s Settings) Token(registry *url.URL) string {
	var best string
	for place := range s.NpmTokens {
		if strings.HasPrefix("//"+registry.Host+registry.Path+"/", place) && len(place) > len(best) {
			best = place
		}
	}
	return s.NpmTokens[best]
}
