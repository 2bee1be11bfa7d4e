package runtimes

import (
	"regexp"
	"strings"

	"ctrbox/internal/api/fault"
)

var apt = &Installer{Name: "apt", Parse: parseDebianPackage, Script: "apt-install.sh", System: true, aliases: []string{"apt-get"}}

// SystemInstaller returns the installer of system packages, which works on every runtime's image.
func SystemInstaller() *Installer { return apt }

// A name or version that ends in "-" would ask apt to remove the package.
var debianPackage = regexp.MustCompile(`^([a-z0-9][a-z0-9+.-]{0,126}[a-z0-9+])(=[0-9](?:[A-Za-z0-9.+~:-]{0,126}[A-Za-z0-9])?)?$`)

func parseDebianPackage(spec string) (Requirement, error) {
	text := strings.TrimSpace(spec)
	name, _, _ := strings.Cut(text, "=")
	parts := debianPackage.FindStringSubmatch(strings.ToLower(name) + text[len(name):])
	if parts == nil || strings.HasSuffix(parts[1], ".deb") {
		return Requirement{}, fault.New(fault.InvalidArgument,
			"%.100q is not a Debian package: give a name and perhaps a version, such as jq or jq=1.7.1-6, with no URL, path or option", spec)
	}
	return Requirement{Name: parts[1], Spec: parts[0], Pinned: parts[2] != ""}, nil
}
