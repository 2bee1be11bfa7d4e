package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

func imagesExportCommand(a *app) *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:       "export [NAME...] -o FILE",
		Short:     "Write images as one OCI archive; by default all that are built",
		ValidArgs: imageNames(),
		RunE: func(cmd *cobra.Command, names []string) error {
			if file == "" || file == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
				return fault.New(fault.InvalidArgument, "the archive has nowhere to go; give -o FILE, or -o - with a pipe")
			}
			export := func(archive io.Writer) error {
				_, err := a.images(cmd, api.ImageRequest{Action: "export", Names: names, Sink: archive})
				return err
			}
			if file == "-" {
				return export(stdout)
			}
			return writeArchive(file, export)
		},
	}
	command.Flags().StringVarP(&file, "output", "o", "", "the archive's path, or - for standard output")
	return command
}

// writeArchive gives a file its name only when it is whole.
func writeArchive(path string, write func(io.Writer) error) error {
	refuse := func(err error) error {
		return fault.New(fault.InvalidArgument, "cannot write %s (%v); choose another path with -o", path, err)
	}
	// A rename would replace a device or a link, and not write to it.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return refuse(errors.New("it is not a regular file"))
	}
	partial, err := os.CreateTemp(filepath.Dir(path), ".ctrbox-export-*")
	if err != nil {
		return refuse(err)
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	if err := write(partial); err != nil {
		return err
	}
	if err = errors.Join(partial.Chmod(0o644), partial.Close()); err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		return refuse(err)
	}
	return nil
}

func imagesImportCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "import FILE...",
		Short: "Read images from OCI or Docker archives; - is standard input",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, files []string) error {
			for _, file := range files {
				if err := importArchive(a, cmd, file); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

func importArchive(a *app, cmd *cobra.Command, path string) (err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return fault.New(fault.InvalidArgument, "cannot read %s (%v); give an archive from `ctrbox images export`", path, err)
		}
		defer file.Close()
	}
	result, err := a.images(cmd, api.ImageRequest{Action: "import", Source: file})
	if result != nil {
		for _, ref := range result.Imported {
			fmt.Fprintln(stdout, "imported", ref)
		}
	}
	return err
}
