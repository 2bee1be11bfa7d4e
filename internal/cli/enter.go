package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

// enterCommand lets the Makefile run the tests in whichever virtual machine ctrbox uses.
func enterCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    "enter -- COMMAND...",
		Hidden: true,
		Args:   cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			switch m, err := a.machine(); {
			case err != nil:
				return err
			case m == nil:
				return errors.New("no virtual machine is in use; name one with --vm")
			default:
				return passExitCode(m.Enter(command.Context(), args...))
			}
		},
	}
}
