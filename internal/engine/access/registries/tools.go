package registries

import (
	"cmp"
	"net"
	"regexp"
	"slices"
	"strings"

	"ctrbox/internal/build/mirrors"
	"ctrbox/internal/guest/layout"
)

// Defaults are the registries that an image's tools use where nothing names a mirror. A tool that the image lacks has none.
// Their JSON lies in a sandbox's folder.
type Defaults struct {
	Python  string `json:"python,omitempty"`
	Npm     string `json:"npm,omitempty"`
	GoProxy string `json:"goProxy,omitempty"`
	GoSumDB string `json:"goSumDB,omitempty"`
	Cargo   string `json:"cargo,omitempty"`
}

// ParseDefaults reads the output of the driver default-registries.sh.
func ParseDefaults(output string) Defaults {
	values := map[string]string{}
	for line := range strings.Lines(output) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[name] = value
	}
	return Defaults{Python: values["python"], Npm: values["npm"], GoProxy: values["goproxy"], GoSumDB: values["gosumdb"], Cargo: values["cargo"]}
}

// noGoProxy matches where a GOPROXY turns to the modules' own hosts, which a session does not reach.
var noGoProxy = regexp.MustCompile(`(^|[,|])\s*(direct|off)\s*([,|].*)?$`)

// fill gives each package manager its default where the host has no mirror for it.
func (d Defaults) fill(host mirrors.Settings) mirrors.Settings {
	host.PyPI, host.Npm, host.Cargo = cmp.Or(host.PyPI, d.Python), cmp.Or(host.Npm, d.Npm), cmp.Or(host.Cargo, d.Cargo)
	host.GoProxy = cmp.Or(noGoProxy.ReplaceAllString(cmp.Or(host.GoProxy, d.GoProxy), ""), "off")
	// A checksum database without a URL is found at its name.
	host.GoSumDB = cmp.Or(host.GoSumDB, d.GoSumDB)
	if words := strings.Fields(host.GoSumDB); len(words) == 1 && words[0] != "off" {
		name, _, _ := strings.Cut(words[0], "+")
		host.GoSumDB += " https://" + name
	}
	return host
}

// prefix is where the tools install commands and libraries that belong to no project. It lies on the session's disk.
const prefix = layout.Home + "/.local"

// Env points a session's tools at the registries and at its own disk, and undoes the settings that keep them offline in other sandboxes.
// searchPath is the sandbox's PATH.
func Env(host mirrors.Settings, defaults Defaults, searchPath string) []string {
	settings := defaults.fill(host).Anonymous()
	// The tools are given the checksum database as it was written. Go has special names for some.
	settings.GoSumDB = mirrors.Redact(cmp.Or(host.GoSumDB, defaults.GoSumDB))
	// A variable would also override a project's own choice of registry, and send its private names elsewhere.
	if host.PyPI == "" {
		settings.PyPI = ""
	}
	if host.Npm == "" {
		settings.Npm = ""
	}
	env := settings.Env(layout.Authorities)
	// pip's newer way to check a certificate crashes on a mirror that has an address for a name. The older way uses the same bundle.
	if slices.ContainsFunc(append(settings.PyPIExtra, settings.PyPI), isSecureAddress) {
		env = append(env, "PIP_USE_DEPRECATED=legacy-certs")
	}
	folders := []string{prefix + "/bin", layout.Home + "/go/bin", layout.Home + "/.cargo/bin", layout.Home + "/.bun/bin"}
	if defaults.Cargo != "" {
		// The cargo in this folder of the drivers selects the registry "host" where a layer would hide it.
		folders, env = append(folders, layout.Drivers+"/registries"), append(env, "CARGO_REGISTRIES_HOST_INDEX="+settings.Cargo)
	}
	return append(env,
		layout.RegistriesVariable+"=1", "PATH="+strings.Join(append(folders, searchPath), ":"),
		"PYTHONUSERBASE="+prefix, "npm_config_prefix="+prefix,
		// npm's audit is a POST request. pip's check for a newer pip asks for a package that the rules may refuse.
		"npm_config_audit=false", "PIP_DISABLE_PIP_VERSION_CHECK=1",
		"npm_config_fetch_retries=2", "CARGO_NET_RETRY=3",
	)
}

func isSecureAddress(index string) bool {
	at := parseIndex(index)
	return at != nil && at.Scheme == "https" && net.ParseIP(at.Hostname()) != nil
}
