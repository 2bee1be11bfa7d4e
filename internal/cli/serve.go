package cli

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/config"
	"ctrbox/internal/server/admission"
	"ctrbox/internal/server/mcp"
	"ctrbox/internal/server/relay"
)

// startTimeout keeps a virtual machine that hangs from using up the 30 s that clients allow for a start.
const startTimeout = 10 * time.Second

func serveCommand(a *app) *cobra.Command {
	var addresses []string
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve MCP on standard input and output, or many clients with --listen",
		Long: `Serve MCP on standard input and output. For a user who is not root, the daemon does the work
(CTRBOX_SOCKET; default ` + relay.DefaultSocket + `), and on a Mac the virtual machine.`,
		Example: "  ctrbox serve\n  sudo ctrbox serve --listen unix://" + relay.DefaultSocket + " --listen http://127.0.0.1:8765",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("listen") {
				return a.listen(command.Context(), addresses)
			}
			return a.serveStdio(command.Context())
		},
	}
	flags := command.Flags()
	flags.StringArrayVar(&addresses, "listen", nil, "be the daemon at unix:///PATH, http://HOST:PORT or https://HOST:PORT; can be repeated")
	a.flags["server.group"] = flags.String("group", "", `the group that may use the unix socket (default "ctrbox")`)
	a.flags["server.tls_cert"] = flags.String("tls-cert", "", "the certificate chain for https, as PEM")
	a.flags["server.tls_key"] = flags.String("tls-key", "", "its key, as PEM")
	return command
}

func (a *app) serveStdio(ctx context.Context) error {
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	unreached, err := a.open(starting, api.Server)
	if err != nil {
		return err
	}
	// Clients hide why a server has exited, but show a tool's error. So the server starts anyway, and each call tries to connect again.
	if unreached != nil {
		a.log.Warn("no code can run yet", zap.Error(unreached))
	}
	// Of a daemon's or a virtual machine's settings, only the limits are known here.
	settings := *cmp.Or(a.settings, config.Default())
	settings.Limits = a.limits
	return mcp.NewServer(a.opened, a.limits, a.log).ServeStream(ctx, api.Caller{Owner: api.RootOwner}, admission.New(&settings), os.Stdin, os.Stdout)
}
