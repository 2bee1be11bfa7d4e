package snapshots

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"testing"

	"ctrbox/internal/egress"
)

// Every name resolves to a public address here, and nothing is dialled.
func TestAProjectsBuilderReachesOnlyRegistriesAndListedHosts(t *testing.T) {
	var locating builderProxy
	locating.observe(egress.Event{Host: "index.test", Port: 80})
	locating.observe(egress.Event{Host: "refused.test", Port: 80, Reason: "refused"})
	options := egress.Options{
		Policy: egress.Policy{AnyHost: true, FirstIsRegistry: true, Hosts: []string{"listed.test"}},
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("93.184.216.34")}, nil
		},
		Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("not dialled") },
	}
	locating.reachedOnly(&options.Policy)
	proxy, err := egress.New(options)
	if err != nil {
		t.Fatal(err)
	}
	defer proxy.Close()
	listener := httptest.NewUnstartedServer(nil).Listener
	proxy.Start(listener)
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: listener.Addr().String()})}}
	for _, host := range []string{"other.test", "refused.test", "index.test:8080", "index.test", "listed.test"} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+host, nil)
		response, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if admitted := response.StatusCode != http.StatusForbidden; admitted != slices.Contains([]string{"index.test", "listed.test"}, host) {
			t.Errorf("%s gave %s", host, response.Status)
		}
	}
}
