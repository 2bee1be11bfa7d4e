package config

import (
	"path"
	"slices"
	"strings"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/egress"
	"ctrbox/oci"
)

// Mount offers a host folder, and every folder below it, to sessions.
type Mount struct {
	Path     string `toml:"path"`
	Writable bool   `toml:"writable"`
	// Owners, if set, lists the only callers who may mount it.
	Owners []string `toml:"owners"`
}

// UnmarshalText parses a variable's form of a mount: "PATH", "PATH:ro" or "PATH:rw".
func (m *Mount) UnmarshalText(text []byte) error {
	m.Path, m.Writable = strings.CutSuffix(strings.TrimSuffix(string(text), ":ro"), ":rw")
	return nil
}

// MountsFor returns the folders that are on offer to an owner.
func (c *Config) MountsFor(owner string) []Mount {
	return slices.DeleteFunc(slices.Clone(c.Mounts), func(m Mount) bool { return len(m.Owners) > 0 && !slices.Contains(m.Owners, owner) })
}

// Network lists what sessions may ask to reach.
type Network struct {
	Hosts []string `toml:"hosts"`
	// Private holds the addresses and ranges that a host may have although they are not public.
	Private []string `toml:"private"`
	// Registries lets sessions read the host's package registries. Ask Config.OffersRegistries, which knows the level too.
	Registries bool `toml:"registries"`
}

// OffersRegistries reports whether sessions may ask for the host's package registries.
func (c *Config) OffersRegistries() bool { return c.Network.Registries && c.Security != oci.Strict }

// validateAccess does not check that the folders exist. One that is missing now, such as a removable disk, must not stop the server.
func (c *Config) validateAccess() error {
	for i, mount := range c.Mounts {
		if !path.IsAbs(mount.Path) || strings.ContainsRune(mount.Path, 0) {
			return fault.New(fault.InvalidArgument, `the setting mounts has the path %q; write each in full, like "/home/ada/ctrbox"`, mount.Path)
		}
		c.Mounts[i].Path = path.Clean(mount.Path)
	}
	for _, host := range c.Network.Hosts {
		if err := egress.CheckHost(host); err != nil {
			return fault.New(fault.InvalidArgument, "the setting network.hosts: %v", err)
		}
	}
	if _, err := egress.ParsePrivate(c.Network.Private); err != nil {
		return fault.New(fault.InvalidArgument, "the setting network.private: %v", err)
	}
	return nil
}
