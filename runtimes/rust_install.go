package runtimes

import (
	"regexp"
	"slices"
	"strings"

	"ctrbox/internal/api/fault"
)

const (
	crateFeature    = `[A-Za-z0-9_][A-Za-z0-9_+.-]*`
	crateSuffix     = `(?:-[0-9A-Za-z.-]+)?(?:\+[0-9A-Za-z.-]+)?`
	crateComparison = `(?:[=^~]|[<>]=?)?\d+(?:\.(?:\d+|\*)){0,2}` + crateSuffix
)

var (
	crateSpec = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9_-]{0,63})` +
		`(?:\[(` + crateFeature + `(?:,` + crateFeature + `)*)\])?` +
		`(?:@(latest|\*|` + crateComparison + `(?:,` + crateComparison + `)*))?$`)
	exactCrateVersion = regexp.MustCompile(`^=?\d+\.\d+\.\d+` + crateSuffix + `$`)
)

// parseCrate takes name[features]@requirement. A whole version means exactly that one, as it does to "cargo install".
func parseCrate(spec string) (Requirement, error) {
	var parts []string
	if len(spec) <= 1024 {
		parts = crateSpec.FindStringSubmatch(strings.ReplaceAll(strings.TrimSpace(spec), ", ", ","))
	}
	if parts == nil {
		return Requirement{}, fault.New(fault.InvalidArgument,
			"%.100q is not a crate: give a name and perhaps features and a version, such as serde[derive]@1, with no URL, path or option", spec)
	}
	name, features, version := strings.ToLower(parts[1]), parts[2], parts[3]
	requirement := Requirement{Name: strings.ReplaceAll(name, "_", "-"), Spec: name, Pinned: exactCrateVersion.MatchString(version)}
	if features != "" {
		requirement.Spec += "[" + strings.Join(slices.Compact(slices.Sorted(strings.SplitSeq(features, ","))), ",") + "]"
	}
	switch {
	case requirement.Pinned:
		requirement.Spec += "@=" + strings.TrimPrefix(version, "=")
	case version != "" && version != "latest" && version != "*":
		requirement.Spec += "@" + version
	}
	return requirement, nil
}
