// Package daemon serves many owners from one engine: the host's users on a unix socket, and the holders of tokens over HTTP.
//
// The daemon finds out who a caller is. The engine then limits each owner to their own sessions and events.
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
	"ctrbox/internal/server/e2b"
	"ctrbox/internal/server/relay"
)

// finalReplyTimeout is how long the calls that the end of a drain cuts off get to send their error.
const finalReplyTimeout = 3 * time.Second

// MCP answers one authenticated HTTP request. When ctx ends, its call is detached.
type MCP interface {
	ServeHTTP(ctx context.Context, w http.ResponseWriter, r *http.Request, caller api.Caller, gate *admission.Gate)
}

// Replica is the service of a daemon in a cluster. It serves the other replicas until the gate closes, and ctx ends their last calls.
type Replica interface {
	api.Service
	Serve(ctx context.Context, gate *admission.Gate)
}

// Daemon is a set of listeners.
type Daemon struct {
	settings      *config.Config
	sockets       []*socket
	httpListeners []*httpListener
	// systemd is the socket for readiness messages. It is empty unless systemd started this process.
	systemd string
}

// Listen opens each address: unix://PATH or a path, or http://HOST:PORT, https://HOST:PORT or HOST:PORT.
// Call it before creating the engine, so that a daemon that cannot listen leaves nothing behind.
func Listen(settings *config.Config, addresses []string) (*Daemon, error) {
	d := &Daemon{settings: settings, systemd: os.Getenv("NOTIFY_SOCKET")}
	// If children inherited it, a private containerd would report in our name, and runc would mount the socket into sandboxes.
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
	opened, err := listenHTTP(address, d.settings)
	if err == nil {
		d.httpListeners = append(d.httpListeners, opened)
	}
	return err
}

// Close stops listening. It is safe to call more than once.
func (d *Daemon) Close() {
	for _, s := range d.sockets {
		s.close()
	}
	for _, s := range d.httpListeners {
		_ = s.listener.Close()
	}
}

// Serve serves until ctx ends, and then drains. What still runs after that is stopped, except in sessions.
// replica is nil on a single machine. Otherwise it answers the callers, and own only the probes and the metrics.
func (d *Daemon) Serve(ctx context.Context, own api.Service, replica Replica, mcp MCP, log *zap.Logger) error {
	gate := admission.New(d.settings)
	calls, endCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer endCalls()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	var serving sync.WaitGroup
	service := own
	if replica != nil {
		service = replica
		serving.Go(func() { replica.Serve(calls, gate) })
	}
	relayed := relay.NewServer(service, d.settings, gate, log)
	overSocket := newSocketHTTP(calls, mcp, gate, d.settings.Server.ReadTimeout.Std())
	serving.Go(func() { _ = overSocket.server.Serve(overSocket) })
	for _, s := range d.sockets {
		log.Info("listening", zap.String("address", "unix://"+s.path))
		serving.Go(func() { s.serve(calls, relayed, overSocket, log) })
	}
	servers := []*http.Server{overSocket.server}
	failures := make([]error, len(d.httpListeners))
	for i, s := range d.httpListeners {
		log.Info("listening", zap.String("address", s.url()))
		server := s.server(&handler{
			httpListener: s, calls: calls, service: service, own: own, settings: d.settings, e2b: e2b.New(s.tokens), mcp: mcp, gate: gate, log: log,
		})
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
	if !gate.Drain(d.settings.Server.Drain.Std()) {
		log.Warn("calls outlasted the drain", zap.Int("calls", gate.Usage("").Running))
	}
	endCalls()
	gate.Drain(finalReplyTimeout)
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
