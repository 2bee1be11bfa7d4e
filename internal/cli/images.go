package cli

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
	"ctrbox/internal/api/stored"
	"ctrbox/runtimes"
)

func imagesCommand(a *app) *cobra.Command {
	command := &cobra.Command{Use: "images", Short: "Build, list, export and import the languages' images"}
	command.AddCommand(imagesBuildCommand(a), imagesListCommand(a), imagesExportCommand(a), imagesImportCommand(a))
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
