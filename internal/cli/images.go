package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/api/stored"
	"ctrbox/runtimes"
)

func imagesCommand(a *app) *cobra.Command {
	command := &cobra.Command{Use: "images", Short: "Build, update, list, export and import the languages' images"}
	command.AddCommand(imagesBuildCommand(a), imagesUpdateCommand(a), imagesListCommand(a), imagesExportCommand(a), imagesImportCommand(a))
	return command
}

func imagesBuildCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:       "build [NAME...]",
		Short:     "Build the images that are missing; by default those of all languages",
		ValidArgs: imageNames(),
		RunE: func(cmd *cobra.Command, names []string) error {
			_, err := a.images(cmd, api.ImageRequest{Action: "build", Names: names, Sink: stdout})
			return err
		},
	}
}

func imagesUpdateCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:       "update [NAME...]",
		Short:     "Build images again with today's packages; by default all that are built",
		ValidArgs: imageNames(),
		RunE: func(cmd *cobra.Command, names []string) error {
			_, err := a.images(cmd, api.ImageRequest{Action: "update", Names: names, Sink: stdout})
			return err
		},
	}
}

// imageRow is a line of "images list". Its Image is nil while the image is missing.
type imageRow struct {
	Name  string `json:"name"`
	State string `json:"state"`
	*stored.Image
}

func imagesListCommand(a *app) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "list",
		Short: "Show each image's state, size and toolchain",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := a.images(cmd, api.ImageRequest{Action: "list"})
			if err != nil {
				return err
			}
			return printImages(result.Ready, asJSON)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func printImages(ready []stored.Image, asJSON bool) error {
	var rows []imageRow
	for _, name := range imageNames() {
		row := imageRow{Name: name, State: "missing"}
		if i := slices.IndexFunc(ready, func(image stored.Image) bool { return image.Name == name }); i >= 0 {
			row.State, row.Image = "ready", &ready[i]
		}
		rows = append(rows, row)
	}
	if asJSON {
		return json.NewEncoder(stdout).Encode(rows)
	}
	return printTable("NAME\tSTATE\tSIZE\tVERSION", rows, func(row imageRow) string {
		if row.Image == nil {
			return row.Name + "\t" + row.State + "\t-\t-"
		}
		return fmt.Sprintf("%s\t%s\t%d MiB\t%s", row.Name, row.State, row.Size>>20, row.Version)
	})
}

func imageNames() []string { return runtimes.Names(runtimes.All()) }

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
