package egress

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"
)

const (
	dialTimeout = 10 * time.Second
	// headStart is how long an address is tried before the next one joins it, as in RFC 8305.
	headStart = 250 * time.Millisecond
)

// dial connects to the first of a route's checked addresses that answers. The tries overlap, so a broken IPv6 route costs only a moment.
// net.Dialer does the same, but only for a name that it resolves itself, to addresses that nobody has checked.
func (p *Proxy) dial(ctx context.Context, chosen route) (_ net.Conn, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		conn net.Conn
		err  error
	}
	ended, answered := make(chan attempt), make(chan struct{})
	defer close(answered)
	try := func(address netip.Addr) {
		conn, err := p.dialAddress(ctx, netip.AddrPortFrom(address, chosen.port).String())
		select {
		case ended <- attempt{conn, err}:
		case <-answered:
			if err == nil {
				_ = conn.Close()
			}
		}
	}
	for untried, running := alternateFamilies(chosen.addresses), 0; len(untried)+running > 0; {
		var next <-chan time.Time
		if len(untried) > 0 {
			go try(untried[0])
			untried, running, next = untried[1:], running+1, time.After(headStart)
		}
		select {
		case <-next:
		case done := <-ended:
			if running, err = running-1, done.err; err == nil {
				return done.conn, nil
			}
		}
	}
	return nil, err
}

// alternateFamilies takes IPv4 and IPv6 addresses in turns, and keeps the resolver's order within each.
func alternateFamilies(addresses []netip.Addr) (ordered []netip.Addr) {
	for rest := slices.Clone(addresses); len(rest) > 0; {
		next := max(0, slices.IndexFunc(rest, func(a netip.Addr) bool { return len(ordered) > 0 && a.Is4() != ordered[len(ordered)-1].Is4() }))
		ordered = append(ordered, rest[next])
		rest = slices.Delete(rest, next, next+1)
	}
	return ordered
}

func (p *Proxy) dialAddress(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return p.options.Dial(ctx, "tcp", address)
}
