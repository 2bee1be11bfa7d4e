package runtimes

import (
	"regexp"
	"strings"

	"ctrbox/internal/api/fault"
)

const maxNpmSpecBytes = 300

const (
	npmWord    = `[A-Za-z0-9][A-Za-z0-9._-]*`
	npmSuffix  = `(?:-[0-9A-Za-z.-]+)?(?:\+[0-9A-Za-z.-]+)?`
	npmPartial = `v?(?:\d+|[xX*])(?:\.(?:\d+|[xX*])){0,2}` + npmSuffix
	npmBound   = `(?:(?:[<>]=?|[=^]|~>?) ?)?` + npmPartial
)

var (
	npmName  = regexp.MustCompile(`^(?:@` + npmWord + `/_?)?` + npmWord + `$`)
	npmExact = regexp.MustCompile(`^=?v?(\d+\.\d+\.\d+` + npmSuffix + `)$`)
	npmRange = regexp.MustCompile(`^` + npmBound + `(?:(?: | - | ?\|\| ?)` + npmBound + `)*$`)
	npmTag   = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]*$`)
	// npmArchive is what npm takes for a file, wherever it stands.
	npmArchive = regexp.MustCompile(`(?i)\.(?:tgz|tar|tar\.gz)$`)
)

// parseNpmSpec takes a name with an optional version, range or tag. Names keep their case, as the registry does.
func parseNpmSpec(spec string) (Requirement, error) {
	if len(spec) > maxNpmSpecBytes {
		return Requirement{}, fault.New(fault.InvalidArgument,
			"a package is longer than %d bytes; give a name and a version, such as lodash@4", maxNpmSpecBytes)
	}
	name, wanted := strings.Join(strings.Fields(spec), " "), "*"
	if at := strings.LastIndexByte(name, '@'); at > 0 {
		name, wanted = name[:at], name[at+1:]
	}
	isVersion := npmRange.MatchString(wanted) || npmTag.MatchString(wanted)
	if !npmName.MatchString(name) || !isVersion || npmArchive.MatchString(name) || npmArchive.MatchString(wanted) {
		return Requirement{}, fault.New(fault.InvalidArgument,
			"%q is not an npm package; write a name with an optional version, range or tag, such as lodash, zod@^3.22 or @types/node@20. "+
				"URLs, paths, aliases, git repositories and options are not accepted", spec)
	}
	if exact := npmExact.FindStringSubmatch(wanted); exact != nil {
		return Requirement{Name: name, Spec: name + "@" + exact[1], Pinned: true}, nil
	}
	// With no version, npm takes the newest that suits the image's Node.js.
	if wanted == "*" {
		return Requirement{Name: name, Spec: name}, nil
	}
	return Requirement{Name: name, Spec: name + "@" + wanted}, nil
}
