package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"ctrbox/images"
	"ctrbox/internal/fault"
	"ctrbox/runtimes"
)

func imagesExportCommand(with withStore) *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:       "export [NAME...] -o FILE",
		Short:     "Write images as one OCI archive; by default all that are built",
		ValidArgs: imageNames(),
		RunE: func(cmd *cobra.Command, names []string) error {
			chosen, err := findRuntimes(names)
			if err != nil {
				return err
			}
			if file == "" || file == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
				return fault.New(fault.InvalidArgument, "the archive has nowhere to go; give -o FILE, or -o - with a pipe")
			}
			return with(cmd, func(ctx context.Context, store *images.Store) error {
				if len(chosen) == 0 {
					if chosen, err = builtRuntimes(ctx, store); err != nil {
						return err
					}
				}
				if file == "-" {
					return store.Export(ctx, cmd.OutOrStdout(), chosen...)
				}
				return writeArchive(file, func(w io.Writer) error { return store.Export(ctx, w, chosen...) })
			})
		},
	}
	command.Flags().StringVarP(&file, "output", "o", "", "the archive's path, or - for standard output")
	return command
}

func builtRuntimes(ctx context.Context, store *images.Store) (built []*runtimes.Runtime, _ error) {
	ready, err := store.List(ctx)
	if err == nil && len(ready) == 0 {
		err = fault.New(fault.NotFound, "no image is built yet; run `ctrbox images build`")
	}
	for _, image := range ready {
		built = append(built, runtimes.Find(image.Name))
	}
	return built, err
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

func imagesImportCommand(with withStore) *cobra.Command {
	return &cobra.Command{
		Use:   "import FILE...",
		Short: "Read images from OCI or Docker archives; - is standard input",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, files []string) error {
			return with(cmd, func(ctx context.Context, store *images.Store) error {
				for _, file := range files {
					refs, err := importArchive(ctx, store, file)
					for _, ref := range refs {
						fmt.Fprintln(cmd.OutOrStdout(), "imported", ref)
					}
					if err != nil {
						return err
					}
				}
				return nil
			})
		},
	}
}

func importArchive(ctx context.Context, store *images.Store, path string) (_ []string, err error) {
	unreadable := func(err error) error {
		return fault.New(fault.InvalidArgument, "cannot read %s (%v); give an archive from `ctrbox images export`", path, err)
	}
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, unreadable(err)
		}
		defer file.Close()
	}
	archive, err := compression.DecompressStream(file)
	if err != nil {
		return nil, unreadable(err)
	}
	defer archive.Close()
	return store.Import(ctx, archive)
}
