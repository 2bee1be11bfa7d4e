package runtimes

import (
	"regexp"
	"strings"

	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"

	"ctrbox/internal/api/fault"
	"ctrbox/runtimes/internal/gowrap"
)

// goRevision is a commit, a branch or a tag.
var goRevision = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// parseGoPackage takes a module or a package inside one, perhaps with "@" and a version.
func parseGoPackage(spec string) (Requirement, error) {
	path, version, versioned := strings.Cut(strings.TrimSpace(spec), "@")
	path = strings.TrimSuffix(path, "/...")
	if gowrap.IsStandard(path) {
		return Requirement{}, fault.New(fault.InvalidArgument, "%q is in Go's standard library: import it without installing", path)
	}
	// Add a missing "v", except to six or more digits, which may be a commit's hash.
	if semver.IsValid("v"+version) && (len(version) < 6 || strings.Contains(version, ".")) {
		version = "v" + version
	}
	host, _, _ := strings.Cut(path, "/")
	validPath := len(path) <= 256 && module.CheckPath(host) == nil && module.CheckImportPath(path) == nil && !strings.Contains(path, "...")
	// To "go get", these three are actions and not versions.
	action := version == "none" || version == "upgrade" || version == "patch"
	if !validPath || action || versioned && !semver.IsValid(version) && !goRevision.MatchString(version) {
		return Requirement{}, fault.New(fault.InvalidArgument,
			"%.100q is not a Go package: give an import path and perhaps a version, such as github.com/google/uuid@v1.6.0, with no URL, file path or option",
			spec)
	}
	if !versioned || version == "latest" {
		return Requirement{Name: path, Spec: path}, nil
	}
	return Requirement{Name: path, Spec: path + "@" + version, Pinned: module.CanonicalVersion(version) == version}, nil
}
