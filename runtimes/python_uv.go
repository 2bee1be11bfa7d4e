package runtimes

import (
	"regexp"
	"strings"

	"ctrbox/internal/api/fault"
)

var uv = &Installer{Name: "uv", Parse: parsePythonRequirement, Script: "uv/install.sh", Project: pythonProject, aliases: []string{"pip", "pip3"}}

const (
	pythonName       = `[a-z0-9](?:[a-z0-9._-]*[a-z0-9])?`
	maxPythonSpecLen = 256
)

// The part of PEP 508 that names a package in a registry: no URL and no marker.
var (
	pythonRequirement = regexp.MustCompile(
		`^(` + pythonName + `) *(?:\[ *(` + pythonName + `(?: *, *` + pythonName + `)*) *\])? *([<>=!~].*)?$`)
	pythonClause    = regexp.MustCompile(`^ *(===|==|!=|~=|<=|>=|<|>) *v?([0-9](?:[a-z0-9.!+_-]*[a-z0-9])?(?:\.\*)?) *$`)
	pythonArchive   = regexp.MustCompile(`\.(?:whl|zip|tar|tgz|tbz|txz|gz|bz2|xz|zst|egg|txt|toml)$`)
	pythonSeparator = regexp.MustCompile(`[._-]+`)
)

func parsePythonRequirement(spec string) (Requirement, error) {
	invalid := func() (Requirement, error) {
		return Requirement{}, fault.New(fault.InvalidArgument,
			"%.80q is not a Python package; give a name with optional extras and versions, such as requests, "+
				"uvicorn[standard] or numpy>=2,<3, and no URL, path, marker or option", spec)
	}
	text := strings.ToLower(strings.TrimSpace(spec))
	if len(text) > maxPythonSpecLen || pythonArchive.MatchString(text) {
		return invalid()
	}
	match := pythonRequirement.FindStringSubmatch(text)
	if match == nil {
		return invalid()
	}
	name := pythonSeparator.ReplaceAllString(match[1], "-")
	requirement := Requirement{Name: name, Spec: name}
	if match[2] != "" {
		extras := pythonSeparator.ReplaceAllString(strings.ReplaceAll(match[2], " ", ""), "-")
		requirement.Spec += "[" + joinSortedSet(strings.Split(extras, ",")) + "]"
	}
	if match[3] == "" {
		return requirement, nil
	}
	var clauses []string
	for clause := range strings.SplitSeq(match[3], ",") {
		parts := pythonClause.FindStringSubmatch(clause)
		if parts == nil || pythonArchive.MatchString(parts[2]) {
			return invalid()
		}
		clauses = append(clauses, parts[1]+parts[2])
		requirement.Pinned = requirement.Pinned || strings.HasPrefix(parts[1], "==") && !strings.HasSuffix(parts[2], "*")
	}
	requirement.Spec += joinSortedSet(clauses)
	return requirement, nil
}

func joinSortedSet(items []string) string { return strings.Join(sortedSet(items), ",") }
