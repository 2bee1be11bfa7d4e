package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"ctrbox/internal/cli/register"
)

func registerCommand() *cobra.Command {
	var remove bool
	command := &cobra.Command{
		Use:       "register claude-code|claude-desktop",
		Short:     "Add this ctrbox to a client's MCP servers, and keep the rest of its configuration",
		Args:      cobra.ExactArgs(1),
		ValidArgs: register.Names,
		RunE: func(_ *cobra.Command, args []string) error {
			file, err := register.File(args[0])
			if err != nil {
				return err
			}
			if args[0] == "claude-desktop" {
				tell("quit Claude Desktop before this step, since it can undo it; if it is open now, quit it and repeat this")
			}
			if remove {
				return register.Unregister(file)
			}
			program, err := os.Executable()
			if err == nil {
				err = register.Register(file, program)
			}
			if err == nil {
				fmt.Fprintf(stdout, "ctrbox is registered in %s; restart the client to use it\n", file)
			}
			return err
		},
	}
	command.Flags().BoolVar(&remove, "remove", false, "take ctrbox out instead")
	return command
}
