package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
)

func drainCommand(a *app) *cobra.Command {
	var request api.DrainRequest
	command := &cobra.Command{
		Use:     "drain",
		Short:   "Hand this replica's sessions to the others, before a cluster is scaled down",
		Example: "  kubectl exec ctrbox-2 -- ctrbox drain",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			result, err := ask(command.Context(), a, request)
			switch {
			case err != nil:
			case request.Cancel:
				_, err = fmt.Fprintf(stdout, "%s takes sessions again.\n", result.Replica)
			default:
				_, err = fmt.Fprintf(stdout, "%s is drained, and takes no session until it restarts. Sessions moved: %d.\n", result.Replica, result.Moved)
			}
			return err
		},
	}
	command.Flags().BoolVar(&request.Cancel, "cancel", false, "have the replica take sessions again")
	return command
}
