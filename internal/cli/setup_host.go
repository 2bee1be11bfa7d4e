package cli

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
)

// onHost does the set-up on containerd's host, on Linux or in a Mac's virtual machine. A user who is not root has the daemon build the images.
func (s *setup) onHost(command *cobra.Command, images []string) error {
	switch err := needRoot("share a folder with sessions"); {
	case err == nil:
		if err := s.offerFolder(command); err != nil {
			return err
		}
	case s.share != "":
		return err
	case !s.noShare:
		tell("only root can share a folder with sessions; `sudo ctrbox setup` offers ~/ctrbox")
	}
	if _, err := s.images(command, api.ImageRequest{Action: "build", Names: images, Sink: stdout}); err != nil {
		return err
	}
	tell("ready; add it to Claude Code with `ctrbox register claude-code`")
	return nil
}

func (s *setup) offerFolder(command *cobra.Command) error {
	folder, err := s.sharedFolder(command.Context())
	if folder == "" {
		return err
	}
	file := cmp.Or(s.namedConfig(), config.DefaultFile)
	added, err := addMount(file, folder)
	if err != nil {
		return fault.New(fault.Unavailable, "cannot add the shared folder to %s (%v); add it there under [[mounts]], with path and writable = true", file, err)
	}
	if added {
		tell("sessions can now mount %s; a server that is running needs a restart to see that", folder)
	}
	return nil
}

// addMount appends to the configuration, so that its comments and order stay. A folder that is listed already is left as it is.
func addMount(file, folder string) (added bool, _ error) {
	type entry struct {
		Path     string `toml:"path"`
		Writable bool   `toml:"writable"`
	}
	var listed struct {
		Mounts []entry `toml:"mounts"`
	}
	content, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	content = bytes.TrimPrefix(content, []byte("\uFEFF"))
	if err := toml.Unmarshal(content, &listed); err != nil {
		return false, err
	}
	if slices.ContainsFunc(listed.Mounts, func(m entry) bool { return filepath.Clean(m.Path) == folder }) {
		return false, nil
	}
	listed.Mounts = []entry{{folder, true}}
	addition, err := toml.Marshal(listed)
	if len(content) > 0 {
		addition = append([]byte("\n"), addition...)
	}
	// A list that was written as mounts = [...] cannot be added to.
	if err = cmp.Or(err, toml.Unmarshal(slices.Concat(content, addition), &listed), os.MkdirAll(filepath.Dir(file), 0o755)); err != nil {
		return false, err
	}
	output, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return false, err
	}
	_, err = output.Write(addition)
	return true, errors.Join(err, output.Close())
}
