package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
)

func resetCommand(a *app) *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "reset",
		Short: "Remove all that ctrbox made: sessions, images, packages, tokens and the audit log",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			opened, err := a.engine(api.OneCall)
			if err != nil {
				return err
			}
			question := fmt.Sprintf("Delete every session with its files, all images, packages and tokens, and the audit log in %s?", a.settings.StateDir)
			if !yes && !confirm(command.Context(), question) {
				return errors.New("nothing was removed; answer y, or pass --yes")
			}
			return opened.Reset(command.Context())
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return command
}
