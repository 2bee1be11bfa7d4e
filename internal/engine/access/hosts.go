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

	"ctrbox/internal/api"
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

// checkHosts also takes a URL for its host. "registries" is a host too, where the operator has listed one of that name.
func (o Offers) checkHosts(asked []string) (hosts []string, registries bool, _ error) {
	if len(asked) > maxHosts {
		return nil, false, fault.New(fault.TooLarge, "network has %d hosts, and the limit is %d; name fewer, or use a wildcard", len(asked), maxHosts)
	}
	offered := o.Settings.Network.Hosts
	for _, text := range asked {
		host := strings.ToLower(strings.TrimSpace(text))
		if host == api.Registries {
			if registries = o.Settings.OffersRegistries(); !egress.Covers(offered, host) {
				if !registries {
					return nil, false, o.refuseRegistries()
				}
				continue
			}
		}
		if address, err := url.Parse(host); err == nil && address.Host != "" {
			host = address.Host
		}
		if len(offered) > 0 && (len(host) > 300 || egress.CheckHost(host) != nil) {
			return nil, false, fault.New(fault.InvalidArgument,
				"%.80q in network is no host name; write it like example.org, *.example.org or example.org:8443", host)
		}
		if !egress.Covers(offered, host) {
			listed := cmp.Or(strings.Join(offered, ", "), "none")
			if strings.Contains(listed, ":") {
				listed += "; name a host with its port where the offer has one"
			}
			if o.Settings.OffersRegistries() {
				listed += `; for package managers, ask for "registries"`
			}
			return nil, false, fault.New(fault.Blocked,
				"%.80q is not among the hosts on offer (%s); the operator can list it in the setting network.hosts", host, listed)
		}
		if !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts, registries, nil
}

// StillOffered returns a session's access with only the hosts and registries that this server's settings allow.
func (o Offers) StillOffered(access sandbox.Access) sandbox.Access {
	access.Hosts = slices.DeleteFunc(slices.Clone(access.Hosts), func(host string) bool { return !egress.Covers(o.Settings.Network.Hosts, host) })
	access.Registries = access.Registries && o.Settings.OffersRegistries()
	return access
}

// Connect opens a new sandbox's way to the proxy, and returns the variables that send clients there.
func (g *Granter) Connect(ctx context.Context, caller api.Caller, needs sandbox.Needs, box *sandbox.Sandbox) (env []string, err error) {
	if !needs.HasNetwork() {
		return nil, nil
	}
	var loopback []string
	var authority []byte
	// This does not depend on the offer, which the proxy applies: the next server may make it again.
	if needs.Registries {
		if env, loopback, authority, err = g.prepareRegistries(ctx, caller, needs, box); err != nil {
			return nil, err
		}
	}
	// The session's own servers are reached directly, unless it has asked for the host's under that name.
	direct := []string{"localhost", "127.0.0.1", "::1", "0.0.0.0", layout.Hostname}
	for _, entry := range needs.Hosts {
		host, _, err := net.SplitHostPort(entry)
		if err != nil {
			host = entry
		} else if host == "localhost" || net.ParseIP(host).IsLoopback() {
			loopback = append(loopback, entry)
		}
		direct = slices.DeleteFunc(direct, func(name string) bool { return name == host })
	}
	loopback = slices.Compact(loopback)
	authorities := slices.Concat(hostNetwork().CABundle, authority)
	port, err := box.Forward(ctx, loopback[:min(len(loopback), maxLoopbackPorts)], authorities)
	if err != nil {
		return nil, err
	}
	g.Claim(needs, box)
	env = slices.Concat(env, forward.Env(port), []string{"no_proxy=" + strings.Join(direct, ","), "NO_PROXY=" + strings.Join(direct, ",")})
	if len(authorities) > 0 {
		env = append(env, mirrors.BundleEnv(layout.Authorities)...)
	}
	return env, nil
}

// StandBy has this server take a session's connections whenever no other server does.
// So background processes regain their hosts without waiting for a call.
func (g *Granter) StandBy(needs sandbox.Needs, box *sandbox.Sandbox) (err error) {
	if len(needs.Hosts) > 0 && len(g.Settings.Network.Hosts) > 0 || needs.Registries && g.Settings.OffersRegistries() {
		_, err = g.gateway(needs, box)
	}
	return err
}

func (g *Granter) gateway(needs sandbox.Needs, box *sandbox.Sandbox) (*gateway.Gateway, error) {
	return g.Gateways.StandBy(box.ProxySocket(), func() (options egress.Options, err error) {
		who, host := needs.Who, hostNetwork()
		who.Sandbox = box.ID
		private, _ := egress.ParsePrivate(g.Settings.Network.Private) // Load has checked them.
		options = egress.Options{
			Policy: egress.Policy{
				Hosts: g.StillOffered(needs.Access).Hosts, HostsSetting: "this session's network, which is chosen within the setting network.hosts",
				Private: private, PrivateSetting: "the setting network.private",
			},
			Upstream: egress.Upstream{HTTP: host.HTTPProxy, HTTPS: host.HTTPSProxy, NoProxy: host.NoProxy},
			Observe:  func(event egress.Event) { g.Events.Record(connectionEvent(who, event)) },
		}
		if needs.Registries {
			err = g.addRegistries(&options, box)
		}
		return options, err
	})
}

func connectionEvent(who audit.Subject, event egress.Event) audit.Event {
	details := audit.Details{"host": event.Host, "port": event.Port}
	if event.Package != "" {
		details["package"] = event.Package
	}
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
	if !needs.HasNetwork() {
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
	if !needs.HasNetwork() {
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
