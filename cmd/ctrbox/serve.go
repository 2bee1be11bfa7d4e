package main

import (
	"os"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
	"ctrbox/internal/tools"
)

func serveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Serve MCP on standard input and output",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			service, err := a.local(api.Server)
			if err != nil {
				return err
			}
			server := tools.NewServer(service, a.settings.Limits, a.log)
			return server.ServeStream(command.Context(), api.Caller{Owner: api.RootOwner}, os.Stdin, os.Stdout)
		},
	}
}
