package cli

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
)

func processCommand(a *app) *cobra.Command {
	var request api.ProcessRequest
	var asJSON bool
	var wait int64
	var env []string
	command := &cobra.Command{
		Use:   "process",
		Short: "Run named processes in a session, and expose their ports",
		Example: `  ctrbox process start site web 'python3 -m http.server 8000' --until Serving
  ctrbox process expose site 8000`,
	}
	command.PersistentFlags().BoolVar(&asJSON, "json", false, "print the result of sandbox_process")
	add := func(use, short string, count int, last *string) *cobra.Command {
		action := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(count), RunE: func(action *cobra.Command, args []string) (err error) {
			request.Action, request.Session = action.Name(), args[0]
			if last != nil {
				*last = args[count-1]
			}
			if action.Flags().Changed("wait") {
				request.Wait = &wait
			}
			if request.Action == "expose" || request.Action == "unexpose" {
				if request.Port, err = strconv.ParseInt(args[1], 10, 64); err != nil {
					return fmt.Errorf("%q is no port; give its number", args[1])
				}
			} else if count > 1 {
				request.Name = args[1]
			}
			request.Env, err = parseEnv(env)
			if err = cmp.Or(err, checkUTF8(request.Env)); err != nil {
				return err
			}
			return a.actOnProcess(action, request, asJSON)
		}}
		command.AddCommand(action)
		return action
	}
	start := add("start SESSION NAME COMMAND", "Start a Bash command under a name", 3, &request.Command)
	start.Flags().StringVar(&request.Cwd, "cwd", "", "its folder")
	start.Flags().StringArrayVarP(&env, "env", "e", nil, envUsage)
	start.Flags().BoolVarP(&request.Terminal, "terminal", "t", false, "give it a terminal")
	write := add("write SESSION NAME INPUT", "Send input, with no line break added, and print what follows", 3, &request.Input)
	write.Flags().BoolVar(&request.Close, "close", false, "then end the input")
	signal := add("signal SESSION NAME", "Send a signal to a process and all that it started", 2, nil)
	signal.Flags().StringVarP(&request.Signal, "signal", "s", "", "the signal (default TERM)")
	for _, reading := range []*cobra.Command{start, write, signal, add("read SESSION NAME", "Print the output since the last read", 2, nil)} {
		reading.Flags().StringVar(&request.Until, "until", "", "return once this text appears")
		reading.Flags().Int64Var(&wait, "wait", 0, "milliseconds to wait at most (default 1000, or 30000 with --until)")
		reading.Flags().BoolVar(&request.Screen, "screen", false, "print the terminal's screen")
	}
	add("list SESSION", "List the processes and the ports", 1, nil)
	add("expose SESSION PORT", "Publish a port on this computer's loopback", 2, nil)
	add("unexpose SESSION PORT", "Stop publishing a port", 2, nil)
	return command
}

func (a *app) actOnProcess(command *cobra.Command, request api.ProcessRequest, asJSON bool) error {
	result, err := ask(command.Context(), a, request)
	switch {
	case err != nil:
	case asJSON:
		err = printJSON(result)
	case request.Action == "list":
		err = printProcesses(result)
	case result.URL != "":
		fmt.Fprintln(stdout, result.URL)
	case result.Output != nil:
		fmt.Fprint(stdout, *result.Output)
	}
	if err != nil {
		return err
	}
	if !asJSON {
		if result.ExitCode != nil {
			result.Notes = append(result.Notes, fmt.Sprintf("The process has ended, with exit code %d.", *result.ExitCode))
		}
		printNotes(result.Notes)
	}
	if result.Fleeting {
		printNotes([]string{"No daemon runs, so this command serves the address until you press Ctrl-C."})
		<-command.Context().Done()
	}
	return nil
}

func printProcesses(result *api.ProcessResult) error {
	err := printTable("NAME\tSTATE\tCOMMAND", result.Processes, func(p api.Process) string {
		state := "running"
		if p.ExitCode != nil {
			state = fmt.Sprint("exited ", *p.ExitCode)
		}
		return fmt.Sprintf("%s\t%s\t%q", printable(p.Name), state, p.Command)
	})
	if err != nil || len(result.Ports) == 0 {
		return err
	}
	fmt.Fprintln(stdout)
	return printTable("PORT\tLISTENING\tURL", result.Ports, func(p api.Port) string { return fmt.Sprintf("%d\t%t\t%s", p.Port, *p.Listening, cmp.Or(p.URL, "-")) })
}
