package cli

import (
	"context"
	"io"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
	"ctrbox/internal/server/admission"
	"ctrbox/internal/server/daemon"
	"ctrbox/internal/server/mcp"
	"ctrbox/internal/server/outbox"
	"ctrbox/internal/server/relay"
)

func (a *app) listen(ctx context.Context, addresses []string) error {
	if err := needRoot("be the daemon"); err != nil {
		return err
	}
	settings, err := a.config()
	if err != nil {
		return err
	}
	listening, err := daemon.Listen(settings, addresses)
	if err != nil {
		return err
	}
	defer listening.Close()
	service, err := a.engine(api.Server)
	if err != nil {
		return err
	}
	forTokens := outbox.ForTokens(ctx, service, settings.StateDir, settings.Server.FilesFor.Std())
	return listening.Serve(ctx, service, mcp.NewServer(forTokens, settings.Limits, a.log).HTTP(settings.Server), a.log)
}

// relayCommand is what a Mac starts in its virtual machine. With arguments, it prints the greeting and then executes that command.
func relayCommand(a *app) *cobra.Command {
	var lifetime api.Lifetime
	command := &cobra.Command{
		Use:    "relay [-- COMMAND...]",
		Hidden: true,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				return greetAndExec(args)
			}
			stdio := struct {
				io.Reader
				io.Writer
				io.Closer
			}{os.Stdin, stdout, os.Stdout}
			service, err := a.engine(lifetime)
			if err != nil {
				relay.Refuse(stdio, err)
				return nil
			}
			relay.NewServer(service, a.settings, admission.New(a.settings), a.log).Serve(command.Context(), stdio, api.Caller{Owner: api.RootOwner})
			return nil
		},
	}
	command.Flags().IntVar((*int)(&lifetime), "lifetime", int(api.OneCall), "how long the client will stay")
	return command
}

func greetAndExec(args []string) error {
	self, err := os.Executable()
	if err == nil {
		err = relay.Greet(os.Stdout)
	}
	if err != nil {
		return err
	}
	return syscall.Exec(self, append([]string{self}, args...), os.Environ())
}
