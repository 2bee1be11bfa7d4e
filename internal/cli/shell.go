package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"ctrbox/internal/api"
)

func shellCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "shell SESSION [COMMAND]",
		Short: "Open a terminal in a session",
		Long:  "Open a terminal in a session, with Bash or with one command for Bash. Its exit code is passed on.",
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			keyboard := int(os.Stdin.Fd())
			if !term.IsTerminal(keyboard) {
				return errors.New("the input is no terminal; for a script, use `ctrbox run -s SESSION -l bash`")
			}
			service, err := a.service(command.Context(), api.OneCall)
			if err != nil {
				return err
			}
			request := api.ProcessRequest{
				Session: args[0], Action: "start", Name: "shell-" + strings.ToLower(rand.Text()[:6]), Command: append(args, "exec bash")[1],
				Env: map[string]string{"TERM": terminalKind()}, Streams: &api.Streams{Stdin: os.Stdin, Stdout: stdout},
			}
			request.Columns, request.Rows, _ = term.GetSize(keyboard)
			ctx, stop := context.WithCancel(command.Context())
			defer stop()
			resized := make(chan os.Signal, 1)
			signal.Notify(resized, syscall.SIGWINCH)
			go passResizes(ctx, service, request, resized)
			modes, err := term.MakeRaw(keyboard)
			if err != nil {
				return err
			}
			result, err := api.Do(ctx, service, terminalUser, request)
			if err = errors.Join(err, term.Restore(keyboard, modes)); err != nil {
				return err
			}
			return exitCode(*cmp.Or(result.ExitCode, new(exitOwnFailure)))
		},
	}
}

// terminalKind is the user's own, if the images have its description.
func terminalKind() string {
	switch kind := os.Getenv("TERM"); kind {
	case "dumb", "linux", "screen", "screen-256color", "tmux", "tmux-256color", "vt100", "xterm":
		return kind
	}
	return "xterm-256color"
}

func passResizes(ctx context.Context, service api.Service, shell api.ProcessRequest, resized <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-resized:
		}
		request := api.ProcessRequest{Session: shell.Session, Action: "write", Name: shell.Name}
		if request.Columns, request.Rows, _ = term.GetSize(int(os.Stdin.Fd())); request.Rows > 0 {
			_, _ = api.Do(ctx, service, terminalUser, request) // The shell may just have ended.
		}
	}
}
