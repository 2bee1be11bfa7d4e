package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestABrokenIPv6RouteCostsOneHeadStart(t *testing.T) {
	chosen := route{target: target{port: 443}}
	for _, text := range []string{"2001:db8::1", "2001:db8::2", "2001:db8::3", "192.0.2.1", "192.0.2.2"} {
		chosen.addresses = append(chosen.addresses, netip.MustParseAddr(text))
	}
	for answering, want := range map[string]time.Duration{"192.0.2.1:443": headStart, "192.0.2.2:443": 2 * headStart, "none": 2*headStart + dialTimeout} {
		synctest.Test(t, func(t *testing.T) {
			p := &Proxy{options: Options{Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
				if address == answering {
					conn, _ := net.Pipe()
					return conn, nil
				}
				if strings.HasPrefix(address, "[") {
					<-ctx.Done()
				}
				return nil, errors.New("no answer")
			}}}
			// This is the test's own clock, which moves only while all wait.
			start := time.Now()
			conn, err := p.dial(t.Context(), chosen)
			if took := time.Since(start); took != want || (err != nil) != (answering == "none") || (conn == nil) != (err != nil) {
				t.Errorf("with %s answering: %v after %v, want %v", answering, err, took, want)
			}
		})
	}
}
