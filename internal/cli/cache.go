package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
	"ctrbox/internal/api/stored"
	"ctrbox/internal/config"
)

// cacheCommands are the subcommands of "ctrbox cache".
type cacheCommands struct {
	*app
	asJSON             bool
	olderThan, maxSize string
	keep               int
}

func cacheCommand(a *app) *cobra.Command {
	c := &cacheCommands{app: a}
	prune := &cobra.Command{
		Use: "prune", Short: "Evict the least recently used layers, by default down to packages.cache_size", Args: cobra.NoArgs, RunE: c.prune,
	}
	prune.Flags().StringVar(&c.olderThan, "older-than", "", `evict the layers that were not used for this long, such as "30d"`)
	prune.Flags().StringVar(&c.maxSize, "max-size", "", `evict until the layers take at most this, such as "2GiB"`)
	prune.Flags().IntVar(&c.keep, "keep", 0, "evict until at most so many layers are left")
	command := &cobra.Command{Use: "cache", Short: "List and evict package layers", Args: cobra.NoArgs, RunE: c.list}
	command.PersistentFlags().BoolVar(&c.asJSON, "json", false, "print JSON")
	command.AddCommand(
		&cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the layers, the most recently used first", Args: cobra.NoArgs, RunE: c.list},
		prune,
		&cobra.Command{
			Use: "clear", Short: "Evict every layer that no session or call holds", Args: cobra.NoArgs,
			RunE: func(command *cobra.Command, _ []string) error { return c.evict(command, stored.Keep{Nothing: true}) },
		},
	)
	return command
}

func (c *cacheCommands) list(command *cobra.Command, _ []string) error {
	result, err := ask(command.Context(), c.app, api.CacheRequest{})
	if err != nil {
		return err
	}
	if c.asJSON {
		return printJSON(result.Layers)
	}
	return printTable("LAYER\tIMAGE\tMANAGER\tSIZE\tUSES\tLAST USED\tPACKAGES", result.Layers, func(e stored.Entry) string {
		return fmt.Sprintf("%.12s\t%s\t%s\t%s\t%d\t%s\t%s",
			e.Key, e.Runtime, e.Manager, config.Size(e.Size), e.Uses, api.Timestamp(e.LastUsed), strings.Join(e.Packages, " "))
	})
}

func (c *cacheCommands) prune(command *cobra.Command, _ []string) error {
	var age config.Duration
	var size config.Size
	given := command.Flags().Changed
	if err := age.UnmarshalText([]byte(c.olderThan)); err != nil && given("older-than") {
		return fmt.Errorf("--older-than: %w", err)
	}
	if err := size.UnmarshalText([]byte(c.maxSize)); err != nil && given("max-size") {
		return fmt.Errorf("--max-size: %w", err)
	}
	if c.keep < 0 {
		return fmt.Errorf("--keep is %d; give a number of layers from 0 up", c.keep)
	}
	keep := stored.Keep{
		UsedWithin: age.Std(), Bytes: int64(size), Count: c.keep,
		Nothing: given("older-than") && age == 0 || given("max-size") && size == 0 || given("keep") && c.keep == 0,
	}
	return c.evict(command, keep)
}

func (c *cacheCommands) evict(command *cobra.Command, keep stored.Keep) error {
	result, err := ask(command.Context(), c.app, api.CacheRequest{Evict: &keep})
	if err != nil {
		return err
	}
	if c.asJSON {
		return printJSON(result.Evicted)
	}
	var freed config.Size
	for _, entry := range result.Evicted {
		freed += config.Size(entry.Size)
	}
	_, err = fmt.Fprintf(stdout, "Layers evicted: %d (%s). Layers left: %d.\n", len(result.Evicted), freed, len(result.Layers))
	return err
}
