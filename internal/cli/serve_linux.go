package cli

import (
	"context"

	"ctrbox/internal/api"
	"ctrbox/internal/server/cluster"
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
	own, err := a.engine(api.Server)
	if err != nil {
		return err
	}
	if settings.Cluster.Name == "" {
		forTokens := outbox.ForTokens(ctx, own, settings.StateDir, settings.Server.FilesFor.Std())
		return listening.Serve(ctx, own, nil, mcp.NewServer(forTokens, settings.Limits, a.log).HTTP(settings.Server, nil), a.log)
	}
	replica, err := cluster.Listen(settings, a.log, own)
	if err != nil {
		return err
	}
	forTokens := outbox.ForTokens(ctx, replica, settings.StateDir, settings.Server.FilesFor.Std())
	overHTTP := mcp.NewServer(forTokens, settings.Limits, a.log).HTTP(settings.Server, replica)
	replica.Cancel, replica.ReadHanded = overHTTP.Cancel, forTokens.Read
	return listening.Serve(ctx, own, replica, overHTTP, a.log)
}
