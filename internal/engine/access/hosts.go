package access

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

	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/build/mirrors"
	"ctrbox/internal/egress"
	"ctrbox/internal/egress/gateway"
	"ctrbox/internal/guest/forward"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/sandbox"
)

const (
	maxHosts = 64
	// maxLoopbackPorts bounds the threads that the agent keeps for them.
	maxLoopbackPorts = 8
)

// hostNetwork is the host's own proxy and certificate authorities, which sessions share.
var hostNetwork = sync.OnceValue(mirrors.ReadWithoutApt)

// checkHosts also takes a URL for its host.
func (o Offers) checkHosts(asked []string) ([]string, error) {
	if len(asked) > maxHosts {
		return nil, fault.New(fault.TooLarge, "network has %d hosts, and the limit is %d; name fewer, or use a wildcard", len(asked), maxHosts)
	}
	var hosts []string
	offered := o.Settings.Network.Hosts
	for _, text := range asked {
		host := strings.ToLower(strings.TrimSpace(text))
		if address, err := url.Parse(host); err == nil && address.Host != "" {
			host = address.Host
		}
		if len(offered) > 0 && (len(host) > 300 || egress.CheckHost(host) != nil) {
			return nil, fault.New(fault.InvalidArgument,
				"%.80q in network is no host name; write it like example.org, *.example.org or example.org:8443", host)
		}
		if !egress.Covers(offered, host) {
			listed := cmp.Or(strings.Join(offered, ", "), "none")
			if strings.Contains(listed, ":") {
				listed += "; name a host with its port where the offer has one"
			}
			return nil, fault.New(fault.Blocked,
				"%.80q is not among the hosts on offer (%s); the operator can list it in the setting network.hosts", host, listed)
		}
		if !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts, nil
}

// StillOffered returns those of a session's hosts that this server's settings allow.
func (o Offers) StillOffered(hosts []string) []string {
	return slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return !egress.Covers(o.Settings.Network.Hosts, host) })
}

// Connect opens a new sandbox's way to the proxy, and returns the variables that send clients there.
func (g *Granter) Connect(ctx context.Context, needs sandbox.Needs, box *sandbox.Sandbox) ([]string, error) {
	if len(needs.Hosts) == 0 {
		return nil, nil
	}
	// The session's own servers are reached directly, unless it has asked for the host's under that name.
	direct := []string{"localhost", "127.0.0.1", "::1", "0.0.0.0", layout.Hostname}
	var loopback []string
	for _, entry := range needs.Hosts {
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
	g.Claim(needs, box)
	env := append(forward.Env(port), "no_proxy="+strings.Join(direct, ","), "NO_PROXY="+strings.Join(direct, ","))
	if len(authorities) > 0 {
		env = append(env, mirrors.BundleEnv(layout.Authorities)...)
	}
	return env, nil
}

// StandBy has this server take a session's connections whenever no other server does.
// So background processes regain their hosts without waiting for a call.
func (g *Granter) StandBy(needs sandbox.Needs, box *sandbox.Sandbox) (err error) {
	if len(needs.Hosts) > 0 && len(g.Settings.Network.Hosts) > 0 {
		_, err = g.gateway(needs, box)
	}
	return err
}

func (g *Granter) gateway(needs sandbox.Needs, box *sandbox.Sandbox) (*gateway.Gateway, error) {
	return g.Gateways.StandBy(box.ProxySocket(), func() egress.Options {
		who, host := needs.Who, hostNetwork()
		who.Sandbox = box.ID
		private, _ := egress.ParsePrivate(g.Settings.Network.Private) // Load has checked them.
		return egress.Options{
			Policy: egress.Policy{
				Hosts: g.StillOffered(needs.Hosts), HostsSetting: "this session's network, which is chosen within the setting network.hosts",
				Private: private, PrivateSetting: "the setting network.private",
			},
			Upstream: egress.Upstream{HTTP: host.HTTPProxy, HTTPS: host.HTTPSProxy, NoProxy: host.NoProxy},
			Observe:  func(event egress.Event) { g.Events.Record(connectionEvent(who, event)) },
		}
	})
}

func connectionEvent(who audit.Subject, event egress.Event) audit.Event {
	details := audit.Details{"host": event.Host, "port": event.Port}
	switch {
	case event.Refused:
		return who.Failure(audit.NetworkBlocked, audit.Warn, details, event.Reason)
	case event.Reason != "":
		return who.Failure(audit.NetworkConnect, audit.Info, details, event.Reason)
	default:
		return who.Event(audit.NetworkConnect, details)
	}
}

// Claim makes a session's new connections come to this server. A failure is only logged: its cause is
// a sandbox that is gone or whose /tmp is full, and the caller needs a call to mend either.
func (g *Granter) Claim(needs sandbox.Needs, box *sandbox.Sandbox) {
	if len(needs.Hosts) == 0 {
		return
	}
	proxy, err := g.gateway(needs, box)
	if err == nil {
		err = proxy.Claim()
	}
	if err != nil {
		g.Log.Info("cannot listen for a session's connections", zap.String("session", needs.Who.Session), zap.Error(err))
	}
}

func (g *Granter) connectionNotes(needs sandbox.Needs, box *sandbox.Sandbox) (notes []string) {
	if len(needs.Hosts) == 0 {
		return nil
	}
	proxy, err := g.gateway(needs, box)
	if err != nil {
		return nil
	}
	for _, event := range proxy.TakeFailures() {
		target := net.JoinHostPort(event.Host, strconv.Itoa(event.Port))
		switch {
		case !event.Refused:
			notes = append(notes, fmt.Sprintf("The connection to %s failed: %s.", target, event.Reason))
		case egress.Covers(g.Settings.Network.Hosts, target) && !egress.Covers(needs.Hosts, target):
			notes = append(notes, "A connection was refused: "+event.Reason+". It is on offer, so create or fork a session with it in network.")
		default:
			notes = append(notes, "A connection was refused: "+event.Reason+". Only the operator can allow it.")
		}
	}
	return notes
}
