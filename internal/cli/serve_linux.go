package cli

import (
	"context"

	"ctrbox/internal/api"
	"ctrbox/internal/server/daemon"
	"ctrbox/internal/server/mcp"
	"ctrbox/internal/server/outbox"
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
