package mirrors

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// Suite is the Debian release of every recipe's image.
const Suite = "trixie"

// apt asks the host's apt for its Debian archives and its proxy. Only a Debian host has such
// archives, so CTRBOX_DEBIAN_MIRROR and CTRBOX_DEBIAN_SECURITY_MIRROR name them on others.
func (h host) apt(ctx context.Context) (archive, security, proxy string) {
	proxy = firstURL(ctx, "apt-config", "dump", "--format", "%v%n", "Acquire::http::Proxy")
	archive, security = h.env["CTRBOX_DEBIAN_MIRROR"], h.env["CTRBOX_DEBIAN_SECURITY_MIRROR"]
	if archive != "" {
		return archive, security, proxy
	}
	labelled := func(label string) string {
		return firstURL(ctx, "apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: "+label)
	}
	return labelled("Debian"), cmp.Or(security, labelled("Debian-Security")), proxy
}

// firstURL returns the first HTTP URL that a command prints, or "".
func firstURL(ctx context.Context, program string, args ...string) string {
	output, err := exec.CommandContext(ctx, program, args...).Output()
	if err != nil {
		return ""
	}
	for word := range strings.FieldsSeq(string(output)) {
		if strings.HasPrefix(word, "http://") || strings.HasPrefix(word, "https://") {
			return word
		}
	}
	return ""
}

// AptSources returns a sources.list for Suite on the host's mirror, or "" where it has none.
func (s Settings) AptSources() string {
	if s.Debian == "" {
		return ""
	}
	sources := fmt.Sprintf("deb %[1]s %[2]s main\ndeb %[1]s %[2]s-updates main\n", s.Debian, Suite)
	if s.DebianSecurity != "" {
		sources += fmt.Sprintf("deb %s %s-security main\n", s.DebianSecurity, Suite)
	}
	return sources
}

// AptConfig returns lines for the file that APT_CONFIG names. The paths are those at which the
// container sees CABundle and AptSources. It sets no proxy: apt takes that from http_proxy.
func (s Settings) AptConfig(bundlePath, sourcesPath string) string {
	var config string
	if len(s.CABundle) > 0 {
		config += fmt.Sprintf("Acquire::https::CAInfo %q;\n", bundlePath)
	}
	if s.Debian != "" {
		config += fmt.Sprintf("Dir::Etc::SourceList %q;\nDir::Etc::SourceParts \"/dev/null\";\n", sourcesPath)
	}
	return config
}
