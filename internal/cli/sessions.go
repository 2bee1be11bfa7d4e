package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
)

func sessionsCommand(a *app) *cobra.Command {
	var asJSON, expired bool
	list := func(command *cobra.Command, _ []string) error {
		result, err := ask(command.Context(), a, api.SessionRequest{Action: "list", Expired: expired})
		if err != nil {
			return err
		}
		for _, note := range result.Notes {
			tell("%s", note)
		}
		if asJSON {
			return printJSON(result.Data)
		}
		return printSessions(result.Data.([]api.Session))
	}
	command := &cobra.Command{Use: "sessions", Short: "List, create, resize, recover and remove sessions, and install in them", Args: cobra.NoArgs, RunE: list}
	command.PersistentFlags().BoolVar(&asJSON, "json", false, "print JSON")
	listCommand := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List sessions", Args: cobra.NoArgs, RunE: list}
	for _, lister := range []*cobra.Command{command, listCommand} {
		lister.Flags().BoolVar(&expired, "expired", false, "list the expired sessions that can be recovered")
	}
	command.AddCommand(
		listCommand,
		createSessionCommand(a, &asJSON),
		resizeSessionCommand(a, &asJSON),
		recoverSessionCommand(a, &asJSON),
		installCommand(a, &asJSON),
		removeSessionsCommand(a, &asJSON),
	)
	return command
}

func printSessions(sessions []api.Session) error {
	return printTable("NAME\tLANGUAGE\tSTATE\tLAST USED\tEXPIRES\tOWNER\tID", sessions, func(s api.Session) string {
		if s.ML {
			s.Language += " (ml)"
		}
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s\t%s", s.Name, s.Language, s.State, s.LastUsedAt, s.ExpiresAt, s.Owner, s.ID)
	})
}

func createSessionCommand(a *app, asJSON *bool) *cobra.Command {
	request := api.SessionRequest{Action: "create"}
	var ttl int64
	var mounts []string
	command := &cobra.Command{
		Use:   "create NAME -l LANG",
		Short: "Create a session",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if request.Name = args[0]; command.Flags().Changed("ttl") {
				request.TTL = &ttl
			}
			if request.Mounts, err = parseMounts(mounts); err != nil {
				return err
			}
			result, err := ask(command.Context(), a, request)
			if err != nil {
				return err
			}
			return printSessionResult(result, *asJSON)
		},
	}
	command.Flags().StringVarP(&request.Language, "language", "l", "", "the session's language")
	command.Flags().BoolVar(&request.ML, "ml", false, "use the Python ML image")
	command.Flags().StringArrayVar(&request.Packages, "with", nil, "install this package; can be repeated")
	command.Flags().StringArrayVar(&mounts, "mount", nil, mountUsage)
	command.Flags().StringSliceVar(&request.Network, "network", nil, `let it reach this host, or "registries"; the settings must offer it; can be repeated`)
	command.Flags().Int64Var(&ttl, "ttl", 3600, "seconds that the session lives unused")
	addResourceFlags(command, &request.Resources, true)
	return command
}

func resizeSessionCommand(a *app, asJSON *bool) *cobra.Command {
	request := api.SessionRequest{Action: "resize"}
	command := namedSessionCommand(a, asJSON, &request, "Change a session's limits while it runs")
	addResourceFlags(command, &request.Resources, true)
	return command
}

func recoverSessionCommand(a *app, asJSON *bool) *cobra.Command {
	request := api.SessionRequest{Action: "recover"}
	command := namedSessionCommand(a, asJSON, &request, "Bring back an expired session's files and packages")
	ttl := command.Flags().Int64("ttl", 0, "seconds that the session lives unused, in place of its own")
	command.PreRun = func(command *cobra.Command, _ []string) {
		if command.Flags().Changed("ttl") {
			request.TTL = ttl
		}
	}
	return command
}

// namedSessionCommand sends a request about the session that its one argument names.
func namedSessionCommand(a *app, asJSON *bool, request *api.SessionRequest, short string) *cobra.Command {
	return &cobra.Command{
		Use: request.Action + " NAME", Short: short, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			request.Name = args[0]
			result, err := ask(command.Context(), a, *request)
			if err != nil {
				return err
			}
			return printSessionResult(result, *asJSON)
		},
	}
}

func removeSessionsCommand(a *app, asJSON *bool) *cobra.Command {
	return &cobra.Command{
		Use:     "remove NAME...",
		Aliases: []string{"rm", "destroy"},
		Short:   "Destroy sessions, by name or id, with their files",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			service, err := a.service(command.Context(), api.OneCall)
			if err != nil {
				return err
			}
			var errs []error
			for _, name := range names {
				result, err := api.Do(command.Context(), service, terminalUser, api.SessionRequest{Action: "destroy", Name: name})
				if err == nil {
					err = printSessionResult(result, *asJSON)
				}
				errs = append(errs, err)
			}
			return errors.Join(errs...)
		},
	}
}

func printSessionResult(result *api.SessionResult, asJSON bool) error {
	if asJSON {
		return printJSON(result)
	}
	_, err := fmt.Fprintln(stdout, result.Message)
	return err
}
