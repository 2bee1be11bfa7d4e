package snapshots

import (
	"slices"
	"strings"

	"ctrbox/internal/api/fault"
	"ctrbox/runtimes"
)

// checkName applies the operator's lists to a normalised name. role says how the package came in.
func (s *Store) checkName(installer *runtimes.Installer, name, role string) error {
	matches := func(pattern string) bool { return glob(normalise(installer, pattern), name) }
	switch {
	case slices.ContainsFunc(s.options.Deny, matches):
		return fault.New(fault.Blocked, "%s %s is on the operator's list packages.deny; use another package", role, name)
	case len(s.options.Allow) > 0 && !slices.ContainsFunc(s.options.Allow, matches):
		return fault.New(fault.Blocked, "%s %s is not on the operator's list packages.allow; use another package, or ask the operator to add it", role, name)
	}
	return nil
}

func (s *Store) checkResolved(installer *runtimes.Installer, resolved []Package) error {
	if len(s.options.Allow)+len(s.options.Deny) == 0 {
		return nil
	}
	for _, member := range resolved {
		if err := s.checkName(installer, normalise(installer, member.Name), "the dependency"); err != nil {
			return err
		}
	}
	return nil
}

// normalise spells a name or a pattern as its ecosystem compares names.
func normalise(installer *runtimes.Installer, pattern string) string {
	const placeholder = "x0wildcard0x"
	requirement, err := installer.Parse(strings.ReplaceAll(pattern, "*", placeholder))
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
