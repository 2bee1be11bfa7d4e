package cli

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
)

func installCommand(a *app, asJSON *bool) *cobra.Command {
	var request api.InstallRequest
	command := &cobra.Command{
		Use:   "install NAME [PACKAGE...] [--project FOLDER]",
		Short: "Install packages or a project in a session",
		Example: `  ctrbox sessions install notes pandas
  ctrbox cp my-repo work: && ctrbox sessions install work --project my-repo`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			request.Session, request.Packages = args[0], args[1:]
			result, err := ask(command.Context(), a, request)
			if err != nil {
				return err
			}
			if *asJSON {
				return printJSON(result)
			}
			if result.StateLost {
				result.Notes = append(result.Notes, "The session's interpreter had to restart, so its variables are gone. Its files remain.")
			}
			printNotes(result.Notes)
			return printTable("PACKAGE\tVERSION", slices.Sorted(maps.Keys(result.Resolved)), func(name string) string { return name + "\t" + result.Resolved[name] })
		},
	}
	command.Flags().StringVar(&request.Project, "project", "", "install what the manifests and lock files in this folder of the workspace say")
	command.Flags().StringVar(&request.Manager, "manager", "", "pip, npm, go, cargo or apt, in any session (default: those of the project, or the language's own)")
	return command
}
