package cli

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/oci"
)

const registriesQuestion = "Let sessions that ask for it run pip, npm, go and cargo against this computer's package registries? " +
	"Their code could then send data out in a request's path, and read any package that your registry logins can."

// wantsRegistries asks, unless the flag has answered. --yes does not agree to it, so that a script that sets up each new release opens no way out unseen.
func (s *setup) wantsRegistries(command *cobra.Command) bool {
	if command.Flags().Changed("registries") {
		return s.registries
	}
	if s.yes {
		tell("--yes leaves the offer of package registries to sessions as it is; pass --registries to make it")
		return false
	}
	return confirm(command.Context(), registriesQuestion)
}

// registriesSetting is the part of the configuration file that decides on the offer.
type registriesSetting struct {
	Security string `toml:"security"`
	Network  struct {
		Registries *bool `toml:"registries"`
	} `toml:"network"`
}

var networkTable = regexp.MustCompile(`(?m)^[ \t]*\[[ \t]*network[ \t]*\].*$`)

// offerRegistries adds one line to the configuration, so that its comments and order stay. It asks nothing where the file has decided already.
func (s *setup) offerRegistries(command *cobra.Command) error {
	file := cmp.Or(s.namedConfig(), config.DefaultFile)
	var before, after registriesSetting
	content, err := os.ReadFile(file)
	content = bytes.TrimPrefix(content, []byte("\uFEFF"))
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = toml.Unmarshal(content, &before)
	}
	level, _ := oci.ParseLevel(before.Security)
	switch set := before.Network.Registries; {
	case level == oci.Strict && s.registries:
		return fault.New(fault.InvalidArgument, "the level strict never offers the registries; change security in %s, or leave out --registries", file)
	case set != nil && !*set && s.registries:
		return fault.New(fault.InvalidArgument, "%s sets network.registries to false; change it there, or leave out --registries", file)
	case level == oci.Strict || set != nil || !s.wantsRegistries(command):
		return nil
	}
	const line = "\nregistries = true"
	if heading := networkTable.FindIndex(content); heading != nil {
		content = slices.Insert(content, heading[1], []byte(line)...)
	} else {
		content = append(content, "\n[network]"+line+"\n"...)
	}
	// A table that was written in another way cannot be added to.
	if err = cmp.Or(err, toml.Unmarshal(content, &after), os.MkdirAll(filepath.Dir(file), 0o755)); err == nil {
		err = os.WriteFile(file, content, 0o644)
	}
	if err != nil {
		return fault.New(fault.Unavailable, "cannot offer the registries in %s (%v); add registries = true there, under [network]", file, err)
	}
	tell("sessions can now ask for the registries; a server that is running needs a restart to see that")
	return nil
}
