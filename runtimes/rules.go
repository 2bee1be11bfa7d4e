package runtimes

import (
	"slices"
	"strings"

	"ctrbox/internal/api/fault"
)

// Rules are the operator's lists of packages' names, in which "*" stands for any text.
type Rules struct{ Allow, Deny []string }

// Check applies the rules to the name of one of an installer's packages. role says how the package came in.
func (r Rules) Check(installer *Installer, name, role string) error {
	if len(r.Allow)+len(r.Deny) == 0 {
		return nil
	}
	name = installer.normalise(name)
	matches := func(pattern string) bool { return glob(installer.normalise(pattern), name) }
	switch {
	case slices.ContainsFunc(r.Deny, matches):
		return fault.New(fault.Blocked, "%s %s is on the operator's list packages.deny; use another package", role, name)
	case len(r.Allow) > 0 && !slices.ContainsFunc(r.Allow, matches):
		return fault.New(fault.Blocked, "%s %s is not on the operator's list packages.allow; use another package, or ask the operator to add it", role, name)
	}
	return nil
}

// normalise spells a name or a pattern as its ecosystem compares names.
func (i *Installer) normalise(pattern string) string {
	const placeholder = "x0wildcard0x"
	requirement, err := i.Parse(strings.ReplaceAll(pattern, "*", placeholder))
	if err != nil {
		return pattern
	}
	return strings.ReplaceAll(requirement.Name, placeholder, "*")
}

// glob matches a name against a pattern in which "*" stands for any text, slashes included.
func glob(pattern, name string) bool {
	parts := strings.Split(pattern, "*")
	rest, ok := strings.CutPrefix(name, parts[0])
	if !ok || len(parts) == 1 {
		return ok && rest == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, rest, ok = strings.Cut(rest, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[len(parts)-1])
}
