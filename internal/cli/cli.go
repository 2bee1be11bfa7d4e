// Package cli holds the commands of ctrbox, one to a file. They turn flags into requests, and results into text.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"ctrbox/internal/api/version"
)

const (
	// exitOwnFailure tells ctrbox's failure from the exit code of a program that it ran.
	exitOwnFailure  = 125
	exitInterrupted = 130
)

// exitCode ends the process with a code, and no message.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// Run runs the command that the process's arguments name, and returns its exit code.
func Run() int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	defer context.AfterFunc(ctx, func() { close(signalled) })()
	// A closed output must fail the write, and not kill the process before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	a := &app{}
	defer a.close()
	command, err := rootCommand(a).ExecuteContextC(ctx)
	var code exitCode
	switch {
	case err == nil:
		return 0
	case errors.As(err, &code):
		return int(code)
	case ctx.Err() != nil:
		return exitInterrupted
	case errors.Is(err, syscall.EPIPE):
		return 128 + int(syscall.SIGPIPE)
	}
	fmt.Fprintln(stderr, "ctrbox:", err)
	if command.Name() == "run" {
		return exitOwnFailure
	}
	return 1
}

func rootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:           "ctrbox",
		Short:         "Run code in hardened containerd sandboxes, over MCP or from the command line",
		Version:       version.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
	})
	a.addFlags(root.PersistentFlags())
	root.AddCommand(
		serveCommand(a),
		runCommand(a),
		imagesCommand(a),
		sessionsCommand(a),
		cacheCommand(a),
		cpCommand(a),
		filesCommand(a),
		processCommand(a),
		shellCommand(a),
		auditCommand(a),
		drainCommand(a),
		setupCommand(a),
		registerCommand(),
		enterCommand(a),
	)
	for _, command := range hostCommands(a) {
		if !command.Hidden {
			a.inMachine(command)
		}
		root.AddCommand(command)
	}
	return root
}
