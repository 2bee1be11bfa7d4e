package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
)

func filesCommand(a *app) *cobra.Command {
	var request api.FileRequest
	var line, lines int64
	var asJSON bool
	command := &cobra.Command{Use: "files", Short: "Read lines of a session's file, edit it, or put it in the outbox"}
	command.PersistentFlags().BoolVar(&asJSON, "json", false, "print the result of sandbox_file_ops")
	add := func(use, short string, count int) *cobra.Command {
		operation := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(count), RunE: func(operation *cobra.Command, args []string) error {
			request.Operation = operation.Name()
			if request.Session, request.Path = splitSessionPath(args[0]); request.Session == "" {
				return fmt.Errorf("%q names no session; write SESSION:PATH", args[0])
			}
			switch request.Operation {
			case "edit":
				request.Old, request.New = args[1], &args[2]
			case "read":
				request.Line, request.Lines, request.Encoding = &line, &lines, "utf8"
			}
			result, err := ask(operation.Context(), a, request)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(result)
			}
			text, _ := result.Data.(string)
			fmt.Fprint(stdout, text)
			for _, file := range result.Files {
				fmt.Fprintln(stdout, printable(file.Path))
			}
			if result.NextLine > 0 && result.NextLine < line+lines {
				result.Notes = append(result.Notes, fmt.Sprintf("The page is full. Go on with --line %d.", result.NextLine))
			}
			printNotes(result.Notes)
			return nil
		}}
		command.AddCommand(operation)
		return operation
	}
	read := add("read SESSION:PATH", "Print some lines of a file", 1)
	read.Flags().Int64Var(&line, "line", 1, "the first line")
	read.Flags().Int64Var(&lines, "lines", 100, "how many lines")
	add("edit SESSION:PATH OLD NEW", "Replace a text in a file", 3).Flags().BoolVar(&request.All, "all", false, "replace every match")
	add("export SESSION:PATH", "Put a file or a folder in the outbox, and print where", 1)
	return command
}

// printable quotes a name from a sandbox if a terminal would act on it.
func printable(name string) string {
	if strings.ContainsFunc(name, func(c rune) bool { return !strconv.IsPrint(c) }) {
		return strconv.Quote(name)
	}
	return name
}

func printNotes(notes []string) {
	for _, note := range notes {
		fmt.Fprintln(stderr, "ctrbox:", note)
	}
}
