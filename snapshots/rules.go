package snapshots

import "ctrbox/runtimes"

// checkName applies the operator's lists to a name. role says how the package came in.
func (s *Store) checkName(installer *runtimes.Installer, name, role string) error {
	return runtimes.Rules{Allow: s.options.Allow, Deny: s.options.Deny}.Check(installer, name, role)
}

func (s *Store) checkResolved(installer *runtimes.Installer, resolved []Package) error {
	for _, member := range resolved {
		if err := s.checkName(installer, member.Name, "the dependency"); err != nil {
			return err
		}
	}
	return nil
}
