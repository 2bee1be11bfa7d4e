package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"ctrbox/internal/engine/provision"
	"ctrbox/runtimes"
)

func specCommand(a *app) *cobra.Command {
	names := runtimes.Names(runtimes.All())
	return &cobra.Command{
		Use:       "spec LANG",
		Short:     "Print the OCI spec, with its seccomp profile, that a language's sandboxes get",
		Args:      cobra.ExactArgs(1),
		ValidArgs: names,
		RunE: func(_ *cobra.Command, args []string) error {
			r := runtimes.Find(args[0])
			if r == nil {
				return fmt.Errorf("the language %q is unknown; use one of %s", args[0], strings.Join(names, ", "))
			}
			settings, err := a.config()
			if err != nil {
				return err
			}
			spec, err := provision.Spec(settings, r)
			if err != nil {
				return err
			}
			return printJSON(spec)
		},
	}
}
