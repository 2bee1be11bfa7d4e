// Package daemon serves many owners from one engine: the host's users on a unix socket, and the holders of tokens over HTTP.
//
// It says who a caller is, and the engine keeps each owner to what is theirs.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/config"
	"ctrbox/internal/server/admission"
	"ctrbox/internal/server/relay"
)

// lastWords is how long the calls that outlast the drain get to say so.
const lastWords = 3 * time.Second

// MCP answers one authenticated HTTP request. When ctx ends, its call is detached.
type MCP interface {
	ServeHTTP(ctx context.Context, w http.ResponseWriter, r *http.Request, caller api.Caller, admission *admission.Gate)
}

// Daemon is a set of listeners.
type Daemon struct {
	settings *config.Config
	sockets  []*socket
	sites    []*site
	// systemd is where to report to, if that started this process.
	systemd string
}

// Listen opens each address: unix://PATH or a path, or http://HOST:PORT, https://HOST:PORT or HOST:PORT.
// It comes before the engine, so that a daemon that cannot start has made nothing.
func Listen(settings *config.Config, addresses []string) (*Daemon, error) {
	d := &Daemon{settings: settings, systemd: os.Getenv("NOTIFY_SOCKET")}
	// Or a private containerd would report in our name, and runc would mount that socket into sandboxes.
	_ = os.Unsetenv("NOTIFY_SOCKET")
	for _, address := range addresses {
		if err := d.listen(strings.TrimSpace(address)); err != nil {
			d.Close()
			return nil, err
		}
	}
	return d, nil
}

func (d *Daemon) listen(address string) error {
	path, named := strings.CutPrefix(address, "unix:")
	if named || !strings.Contains(address, "://") && (strings.Contains(address, "/") || strings.HasSuffix(address, ".sock")) {
		opened, err := listenSocket(cmp.Or(strings.TrimPrefix(path, "//"), relay.DefaultSocket), d.settings.Server.Group)
		if err == nil {
			d.sockets = append(d.sockets, opened)
		}
		return err
	}
	opened, err := listenSite(address, d.settings)
	if err == nil {
		d.sites = append(d.sites, opened)
	}
	return err
}

// Close stops listening. It can be repeated.
func (d *Daemon) Close() {
	for _, s := range d.sockets {
		s.close()
	}
	for _, s := range d.sites {
		_ = s.listener.Close()
	}
}

// Serve serves until ctx ends, and then drains. What still runs after that is stopped, except in sessions.
func (d *Daemon) Serve(ctx context.Context, service api.Service, mcp MCP, log *zap.Logger) error {
	admission := admission.New(d.settings)
	calls, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	var serving sync.WaitGroup
	relayed := relay.NewServer(service, d.settings, admission, log)
	for _, s := range d.sockets {
		log.Info("listening", zap.String("address", "unix://"+s.path))
		serving.Go(func() { s.serve(calls, relayed, log) })
	}
	var servers []*http.Server
	failures := make([]error, len(d.sites))
	for i, s := range d.sites {
		log.Info("listening", zap.String("address", s.url()))
		server := s.server(&handler{site: s, calls: calls, service: service, mcp: mcp, gate: admission, log: log})
		servers = append(servers, server)
		serving.Go(func() {
			if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
				failures[i] = err
				fail(err)
			}
		})
	}
	d.notifySystemd("READY=1")
	<-ctx.Done()

	log.Info("draining")
	d.notifySystemd("STOPPING=1")
	// HTTP goes on listening, since a cancellation comes on a connection of its own.
	for _, s := range d.sockets {
		s.close()
	}
	if !admission.Drain(d.settings.Server.Drain.Std()) {
		log.Warn("calls outlasted the drain", zap.Int("calls", admission.Usage("").Running))
	}
	cutOff()
	admission.Drain(lastWords)
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for _, server := range servers {
		if server.Shutdown(closing) != nil {
			_ = server.Close()
		}
	}
	serving.Wait()
	return errors.Join(failures...)
}

// notifySystemd lets `systemctl start` return only once the socket is there.
func (d *Daemon) notifySystemd(state string) {
	if d.systemd == "" {
		return
	}
	if conn, err := net.Dial("unixgram", d.systemd); err == nil {
		_, _ = conn.Write([]byte(state))
		_ = conn.Close()
	}
}
