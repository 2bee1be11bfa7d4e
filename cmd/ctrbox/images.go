package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"ctrbox/images"
	"ctrbox/internal/fault"
	"ctrbox/runtimes"
)

// parallelBuilds lets one image download while another compiles.
const parallelBuilds = 2

// storeAction is the work of a subcommand of "images".
type storeAction func(ctx context.Context, store *images.Store) error

// withStore connects to containerd for the length of an action.
type withStore func(*cobra.Command, storeAction) error

func imagesCommand(with withStore) *cobra.Command {
	command := &cobra.Command{Use: "images", Short: "Build, list, export and import the languages' images"}
	command.AddCommand(imagesBuildCommand(with), imagesListCommand(with), imagesExportCommand(with), imagesImportCommand(with))
	return command
}

func imagesBuildCommand(with withStore) *cobra.Command {
	return &cobra.Command{
		Use:       "build [NAME...]",
		Short:     "Build the images that are missing; by default those of the six languages",
		ValidArgs: imageNames(),
		RunE: func(cmd *cobra.Command, names []string) error {
			chosen, err := findRuntimes(names)
			if err != nil {
				return err
			}
			if len(chosen) == 0 {
				chosen = runtimes.Languages()
			}
			return with(cmd, func(ctx context.Context, store *images.Store) error {
				return buildImages(ctx, store, chosen, cmd.OutOrStdout())
			})
		},
	}
}

func buildImages(ctx context.Context, store *images.Store, chosen []*runtimes.Runtime, out io.Writer) error {
	var printing sync.Mutex
	builds, building := errgroup.WithContext(ctx)
	builds.SetLimit(parallelBuilds)
	for _, runtime := range chosen {
		say := func(text string) {
			printing.Lock()
			defer printing.Unlock()
			fmt.Fprintf(out, "%s: %s\n", runtime.Name, text)
		}
		builds.Go(func() error {
			image, err := store.Ensure(building, runtime, say)
			if err == nil {
				say("ready, " + image.Version)
			}
			return err
		})
	}
	if err := builds.Wait(); err != nil {
		return err
	}
	return store.Prune(ctx)
}

// imageRow is a line of "images list". Its Image is nil while the image is missing.
type imageRow struct {
	Name  string `json:"name"`
	State string `json:"state"`
	*images.Image
}

func imagesListCommand(with withStore) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "list",
		Short: "Show each image's state, size and toolchain",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return with(cmd, func(ctx context.Context, store *images.Store) error {
				ready, err := store.List(ctx)
				if err != nil {
					return err
				}
				return printImages(cmd.OutOrStdout(), ready, asJSON)
			})
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func printImages(out io.Writer, ready []images.Image, asJSON bool) error {
	var rows []imageRow
	for _, name := range imageNames() {
		row := imageRow{Name: name, State: "missing"}
		if i := slices.IndexFunc(ready, func(image images.Image) bool { return image.Name == name }); i >= 0 {
			row.State, row.Image = "ready", &ready[i]
		}
		rows = append(rows, row)
	}
	if asJSON {
		return json.NewEncoder(out).Encode(rows)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tSTATE\tSIZE\tVERSION")
	for _, row := range rows {
		if row.Image == nil {
			fmt.Fprintf(table, "%s\t%s\t-\t-\n", row.Name, row.State)
		} else {
			fmt.Fprintf(table, "%s\t%s\t%d MiB\t%s\n", row.Name, row.State, row.Size>>20, row.Version)
		}
	}
	return table.Flush()
}

func imageNames() (names []string) {
	for _, runtime := range runtimes.All() {
		names = append(names, runtime.Name)
	}
	return names
}

// findRuntimes looks up images by name, each once.
func findRuntimes(names []string) (found []*runtimes.Runtime, _ error) {
	for _, name := range names {
		runtime := runtimes.Find(name)
		if runtime == nil {
			return nil, fault.New(fault.InvalidArgument, "there is no image %q; choose from %s", name, strings.Join(imageNames(), ", "))
		}
		if !slices.Contains(found, runtime) {
			found = append(found, runtime)
		}
	}
	return found, nil
}
