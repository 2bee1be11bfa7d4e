//go:build !linux

package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
)

var errNeedsLinux = errors.New("sandboxes need Linux; run `ctrbox setup` to use a virtual machine")

// hostCommands stand for those of app_linux.go, which run in the virtual machine.
func hostCommands(*app) (commands []*cobra.Command) {
	for name, short := range map[string]string{
		"token":  "Add, list and revoke the tokens for HTTP",
		"spec":   "Print the OCI spec, with its seccomp profile, that a language's sandboxes get",
		"reset":  "Remove all that ctrbox made: sessions, images, packages, tokens and the audit log",
		"doctor": "Check this host, ending in a real run, and give a remedy for each fault",
	} {
		commands = append(commands, &cobra.Command{
			Use: name, Short: short, FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
			RunE: func(*cobra.Command, []string) error { return errNeedsLinux },
		})
	}
	return commands
}

func (*app) local(api.Lifetime) (api.Service, error) { return nil, errNeedsLinux }

func (*app) listen(context.Context, []string) error {
	return errors.New("--listen is for Linux servers; on a Mac, let each client start `ctrbox serve`")
}
