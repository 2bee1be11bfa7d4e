package mirrors

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

const condaChannel = "conda-forge"

// conda returns the URL of the host's mirror of conda-forge. Variables win over files, and the user's files over the system's.
func (h host) conda() string {
	mirror := cmp.Or(h.env["CTRBOX_CONDA_MIRROR"], channelUnder(h.first("CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS")))
	for _, path := range []string{
		h.env["CONDARC"], filepath.Join(h.home, ".mambarc"), filepath.Join(h.home, ".condarc"), h.userConfig("conda/.condarc"),
		filepath.Join(h.etc, "conda/.condarc"), filepath.Join(h.etc, "conda/condarc"),
	} {
		var file struct {
			Alias    string              `yaml:"channel_alias"`
			Custom   map[string]string   `yaml:"custom_channels"`
			Mirrored map[string][]string `yaml:"mirrored_channels"`
		}
		h.readFile("conda", path, func(text string) error {
			if yaml.Unmarshal([]byte(text), &file) != nil {
				return errors.New("it is not valid YAML")
			}
			return nil
		})
		mirror = cmp.Or(mirror, cmp.Or(file.Mirrored[condaChannel]...), channelUnder(cmp.Or(file.Custom[condaChannel], file.Alias)))
	}
	return mirror
}

// channelUnder returns conda-forge's URL on a server of channels, or "" for no server.
func channelUnder(server string) string {
	if server == "" {
		return ""
	}
	return strings.TrimSuffix(server, "/") + "/" + condaChannel
}
