package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
	"ctrbox/internal/server/admission"
	"ctrbox/internal/server/daemon"
	"ctrbox/internal/server/relay"
	"ctrbox/internal/state"
)

// relayCommand is what a Mac starts in its virtual machine. With arguments, it prints the greeting and then executes that command.
func relayCommand(a *app) *cobra.Command {
	var lifetime api.Lifetime
	var shared bool
	command := &cobra.Command{
		Use:    "relay [-- COMMAND...]",
		Hidden: true,
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			stdio := struct {
				io.Reader
				io.Writer
				io.Closer
			}{os.Stdin, stdout, os.Stdout}
			switch {
			case len(args) > 0:
				return greetAndExec(args)
			case shared:
				return daemon.ServeShared(ctx, a.relayTo(ctx, api.Server), a.close)
			case lifetime != api.Server:
				a.relayTo(ctx, lifetime)(stdio)
				return nil
			}
			joined, err := a.joinShared(ctx)
			if err != nil {
				relay.Refuse(stdio, err)
				return nil
			}
			return joined.Carry(ctx, stdio, stdio)
		},
	}
	command.Flags().IntVar((*int)(&lifetime), "lifetime", int(api.OneCall), "how long the client will stay")
	command.Flags().BoolVar(&shared, "shared", false, "be the server of all clients that stay")
	return command
}

// relayTo creates an engine, and returns what serves it to one client, as root.
func (a *app) relayTo(ctx context.Context, lifetime api.Lifetime) func(io.ReadWriteCloser) {
	service, err := a.engine(lifetime)
	if err != nil {
		return func(client io.ReadWriteCloser) { relay.Refuse(client, err) }
	}
	server := relay.NewServer(service, a.settings, admission.New(a.settings), a.log)
	return func(client io.ReadWriteCloser) { server.Serve(ctx, client, api.Caller{Owner: api.RootOwner}) }
}

// joinShared connects to the server that has this very program, these settings and this user behind sudo. Any other gets one of its own.
func (a *app) joinShared(ctx context.Context) (*daemon.Joined, error) {
	settings, err := a.config()
	if err != nil {
		return nil, err
	}
	_, run, err := state.Folders(settings.StateDir)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	program, err := os.Stat(self)
	if err != nil {
		return nil, err
	}
	written, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	name := state.Digest(6, self, fmt.Sprint(program.ModTime()), string(written), os.Getenv("SUDO_UID"))
	return daemon.Join(ctx, run, name, []string{self, "relay", "--shared"})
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
