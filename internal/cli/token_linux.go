package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
	"ctrbox/internal/server/token"
)

// tokenCommands are the subcommands of "ctrbox token".
type tokenCommands struct {
	*app
	monitor, e2b, asJSON bool
}

func tokenCommand(a *app) *cobra.Command {
	c := &tokenCommands{app: a}
	add := &cobra.Command{Use: "add NAME", Short: "Make a token, and print it this once", Args: cobra.ExactArgs(1), RunE: c.withStore(c.add)}
	add.Flags().BoolVar(&c.monitor, "monitor", false, "make one that reads everybody's /metrics, and calls no tool")
	add.Flags().BoolVar(&c.e2b, "e2b", false, "make one that E2B's SDKs accept as their key")
	add.MarkFlagsMutuallyExclusive("monitor", "e2b")
	list := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the tokens' names", Args: cobra.NoArgs, RunE: c.withStore(c.list)}
	list.Flags().BoolVar(&c.asJSON, "json", false, "print JSON")
	command := &cobra.Command{Use: "token", Short: "Add, list and revoke the tokens for HTTP"}
	command.AddCommand(add, list, &cobra.Command{
		Use: "revoke NAME", Aliases: []string{"rm", "remove"}, Short: "Refuse a token from now on; its sessions stay until they expire",
		Args: cobra.ExactArgs(1), RunE: c.withStore(c.revoke),
	})
	return command
}

func (c *tokenCommands) withStore(do func(*cobra.Command, *token.Store, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if err := needRoot("manage tokens"); err != nil {
			return err
		}
		settings, err := c.config()
		if err != nil {
			return err
		}
		return do(command, token.NewStore(settings), args)
	}
}

func (c *tokenCommands) add(command *cobra.Command, store *token.Store, args []string) error {
	prefix := token.UsualPrefix
	if c.e2b {
		prefix = token.E2BPrefix
	}
	secret, err := store.Add(command.Context(), args[0], prefix, c.monitor)
	if err == nil {
		_, err = fmt.Fprintln(stdout, secret)
	}
	return err
}

func (*tokenCommands) revoke(command *cobra.Command, store *token.Store, args []string) error {
	return store.Revoke(command.Context(), args[0])
}

func (c *tokenCommands) list(_ *cobra.Command, store *token.Store, _ []string) error {
	tokens, err := store.List()
	if err != nil {
		return err
	}
	if c.asJSON {
		return printJSON(tokens)
	}
	return printTable("NAME\tUSE\tCREATED", tokens, func(t token.Token) string {
		use := "tools"
		if t.Monitor {
			use = "monitor"
		}
		return t.Name + "\t" + use + "\t" + api.Timestamp(t.CreatedAt)
	})
}
