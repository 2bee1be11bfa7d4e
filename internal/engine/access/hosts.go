package engine

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/build/mirrors"
	"ctrbox/internal/egress"
	"ctrbox/internal/egress/gateway"
	"ctrbox/internal/guest/forward"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
)

const (
	maxHosts = 64
	// maxLoopbackPorts bounds the threads that the agent keeps for them.
	maxLoopbackPorts = 8
)

// hostNetwork is the host's own proxy and certificate authorities, which sessions share.
var hostNetwork = sync.OnceValue(mirrors.ReadWithoutApt)

// checkHosts also takes a URL for its host.
func (e *Engine) checkHosts(asked []string) ([]string, error) {
	if len(asked) > maxHosts {
		return nil, fault.New(fault.TooLarge, "network has %d hosts, and the limit is %d; name fewer, or use a wildcard", len(asked), maxHosts)
	}
	var hosts []string
	offered := e.config.Network.Hosts
	for _, text := range asked {
		host := strings.ToLower(strings.TrimSpace(text))
		if address, err := url.Parse(host); err == nil && address.Host != "" {
			host = address.Host
		}
		if len(offered) > 0 && (len(host) > 300 || egress.CheckHost(host) != nil) {
			return nil, fault.New(fault.InvalidArgument, "%.80q in network is no host name; write it like example.org, *.example.org or example.org:8443", host)
		}
		if !egress.Covers(offered, host) {
			listed := cmp.Or(strings.Join(offered, ", "), "none")
			if strings.Contains(listed, ":") {
				listed += "; name a host with its port where the offer has one"
			}
			return nil, fault.New(fault.Blocked, "%.80q is not among the hosts on offer (%s); the operator can list it in the setting network.hosts", host, listed)
		}
		if !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts, nil
}

// stillOffered returns those of a session's hosts that this server's settings allow.
func (e *Engine) stillOffered(hosts []string) []string {
	return slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return !egress.Covers(e.config.Network.Hosts, host) })
}

// connectHosts opens a new sandbox's way to the proxy, and returns the variables that send clients there.
func (b *backend) connectHosts(ctx context.Context, record *session.Record, box *sandbox.Sandbox) ([]string, error) {
	if len(record.Hosts) == 0 {
		return nil, nil
	}
	// The session's own servers are reached directly, unless it has asked for the host's under that name.
	direct := []string{"localhost", "127.0.0.1", "::1", "0.0.0.0", layout.Hostname}
	var loopback []string
	for _, entry := range record.Hosts {
		host, _, err := net.SplitHostPort(entry)
		if err != nil {
			host = entry
		} else if (host == "localhost" || net.ParseIP(host).IsLoopback()) && len(loopback) < maxLoopbackPorts {
			loopback = append(loopback, entry)
		}
		direct = slices.DeleteFunc(direct, func(name string) bool { return name == host })
	}
	authorities := hostNetwork().CABundle
	port, err := box.Forward(ctx, loopback, authorities)
	if err != nil {
		return nil, err
	}
	b.claimGateway(record, box)
	env := append(forward.Env("127.0.0.1:"+strconv.Itoa(port)), "no_proxy="+strings.Join(direct, ","), "NO_PROXY="+strings.Join(direct, ","))
	if len(authorities) > 0 {
		env = append(env, mirrors.BundleEnv(layout.Authorities)...)
	}
	return env, nil
}

func (b *backend) gateway(record *session.Record, box *sandbox.Sandbox) (*gateway.Gateway, error) {
	return b.gateways.StandBy(box.ProxySocket(), func() egress.Options {
		who, host := subjectOf(record), hostNetwork()
		who.sandbox = box.ID
		private, _ := egress.ParsePrivate(b.config.Network.Private) // Load has checked them.
		return egress.Options{
			Policy: egress.Policy{
				Hosts: b.stillOffered(record.Hosts), HostsSetting: "this session's network, which is chosen within the setting network.hosts",
				Private: private, PrivateSetting: "the setting network.private",
			},
			Upstream: egress.Upstream{HTTP: host.HTTPProxy, HTTPS: host.HTTPSProxy, NoProxy: host.NoProxy},
			Observe:  func(event egress.Event) { b.recordConnection(who, event) },
		}
	})
}

func (e *Engine) recordConnection(who subject, event egress.Event) {
	about := details{"host": event.Host, "port": event.Port}
	switch {
	case event.Refused:
		e.record(who.failure(audit.NetworkBlocked, audit.Warn, about, event.Reason))
	case event.Reason != "":
		e.record(who.failure(audit.NetworkConnect, audit.Info, about, event.Reason))
	default:
		e.record(who.event(audit.NetworkConnect, about))
	}
}

// claimGateway fails no call: the cause is a sandbox that is gone or whose /tmp is full, and a call is what mends those.
func (b *backend) claimGateway(record *session.Record, box *sandbox.Sandbox) {
	if len(record.Hosts) == 0 {
		return
	}
	g, err := b.gateway(record, box)
	if err == nil {
		err = g.Claim()
	}
	if err != nil {
		b.log.Info("cannot listen for a session's connections", zap.String("session", record.ID), zap.Error(err))
	}
}

// standByForSessions lets background processes regain their hosts without waiting for a call.
func (b *backend) standByForSessions(ctx context.Context) error {
	if b.lifetime != api.Server || len(b.config.Network.Hosts) == 0 {
		return nil
	}
	sessions, err := b.sessions.List(ctx, "")
	for _, s := range sessions {
		if len(s.Hosts) > 0 && err == nil {
			_, err = b.gateway(&s.Record, s.Box)
		}
	}
	return err
}

func (b *backend) gatewayNotes(s *session.Session) []string {
	if len(s.Hosts) == 0 {
		return nil
	}
	g, err := b.gateway(&s.Record, s.Box)
	if err != nil {
		return nil
	}
	var notes []string
	for _, event := range g.TakeFailures() {
		target := net.JoinHostPort(event.Host, strconv.Itoa(event.Port))
		switch {
		case !event.Refused:
			notes = append(notes, fmt.Sprintf("The connection to %s failed: %s.", target, event.Reason))
		case egress.Covers(b.config.Network.Hosts, target) && !egress.Covers(s.Hosts, target):
			notes = append(notes, "A connection was refused: "+event.Reason+". It is on offer, so create or fork a session with it in network.")
		default:
			notes = append(notes, "A connection was refused: "+event.Reason+". Only the operator can allow it.")
		}
	}
	return notes
}
