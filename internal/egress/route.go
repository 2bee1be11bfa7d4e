package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
)

// target is where a client wants to go.
type target struct {
	host string
	port uint16
}

func (t target) String() string { return net.JoinHostPort(t.host, strconv.Itoa(int(t.port))) }

func (t target) isWeb() bool { return t.port == 80 || t.port == 443 }

// targetOf reads a URL, or the authority of a CONNECT, which has no scheme.
func targetOf(address *url.URL) (target, bool) {
	port, ok := parsePort(Port(address))
	host := canonical(address.Hostname())
	return target{host, port}, ok && host != "" && len(host) < 256 && host[0] != '*' && CheckHost(host) == nil
}

// Port returns a URL's port, or that of its scheme if that is HTTP's, or "".
func Port(address *url.URL) string {
	return cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme])
}

func parsePort(text string) (uint16, bool) {
	port, err := strconv.ParseUint(text, 10, 16)
	return uint16(port), err == nil && port != 0
}

// route says how to reach a target that the policy admits.
type route struct {
	target
	addresses []netip.Addr
	// upstream, if set, is the host's proxy, which is given the target's name.
	upstream *url.URL
}

// refusal is an error that the policy causes.
type refusal string

func (r refusal) Error() string { return string(r) }

func (p *Proxy) unlisted(to target) error {
	return refusal(fmt.Sprintf("%s is not among the hosts in %s", to, cmp.Or(p.options.Policy.HostsSetting, "the policy")))
}

func (p *Proxy) route(ctx context.Context, scheme string, to target) (route, error) {
	policy := p.options.Policy
	if !policy.AnyHost && !Covers(policy.Hosts, to.String()) && !slices.Contains(p.registries, to) {
		return route{}, p.unlisted(to)
	}
	if policy.FirstIsRegistry {
		p.firstHost.CompareAndSwap(nil, &to)
	}
	upstream, err := p.upstream(&url.URL{Scheme: scheme, Host: to.String()})
	if err != nil {
		return route{}, errors.New("the host's proxy variables hold no valid URL") // err would quote them.
	}
	found, err := p.lookUp(ctx, to.host)
	if err != nil && upstream == nil {
		return route{}, fmt.Errorf("cannot resolve %s", to.host)
	}
	// Behind a proxy, the host may be unable to resolve outside names.
	admitted := slices.DeleteFunc(slices.Clone(found), func(address netip.Addr) bool { return !p.admits(ctx, address, to) })
	// An upstream proxy picks the address itself, so there every one has to be admitted.
	if len(admitted) < len(found) && (len(admitted) == 0 || upstream != nil) {
		return route{}, refusal(fmt.Sprintf("%s has a private address, which is not in %s", to, cmp.Or(policy.PrivateSetting, "the policy")))
	}
	return route{to, admitted, upstream}, nil
}

func (p *Proxy) lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address.Unmap()}, nil
	}
	found, err := p.options.Resolve(ctx, host)
	if err == nil && len(found) == 0 {
		err = errors.New("no address")
	}
	addresses := make([]netip.Addr, len(found))
	for i, address := range found {
		addresses[i] = address.Unmap()
	}
	return addresses, err
}

func (p *Proxy) admits(ctx context.Context, address netip.Addr, to target) bool {
	if isPublic(address) || within(p.options.Policy.Private, address) {
		return true
	}
	registries := p.registries
	if first := p.firstHost.Load(); first != nil && first.isWeb() && !address.IsLinkLocalUnicast() {
		registries = append(slices.Clip(registries), *first)
	}
	return slices.Contains(registries, to) || slices.ContainsFunc(registries, func(registry target) bool {
		if registry.port != to.port && (!registry.isWeb() || !to.isWeb()) {
			return false
		}
		addresses, _ := p.lookUp(ctx, registry.host)
		return slices.Contains(addresses, address)
	})
}
