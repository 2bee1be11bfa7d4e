package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"ctrbox/internal/guest/forward"
)

// world is a made-up network: whatever address is dialled, one server on loopback answers.
type world struct {
	server *httptest.Server

	mu      sync.Mutex
	dialled []string
	events  []Event
}

var names = map[string][]string{
	"public.test": {"11.0.0.1"}, "a.public.test": {"11.0.0.2"}, "notpublic.test": {"11.0.0.3"}, "example.com": {"11.0.0.4"},
	"mirror.test": {"10.0.0.1"}, "files.test": {"10.0.0.1"}, "intranet.test": {"10.0.0.2"},
	"mixed.test": {"10.0.0.2", "11.0.0.1"}, "mapped.test": {"::ffff:10.0.0.2"},
}

func echo(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "%s auth=%s proxy=%s", r.Host, r.Header.Get("Authorization"), r.Header.Get("Proxy-Authorization"))
}

// start returns a client that reaches the proxy as a sandbox does, through forward.
func (w *world) start(t *testing.T, options Options) *http.Client {
	t.Helper()
	t.Cleanup(w.server.Close)
	options.Resolve = func(_ context.Context, host string) (addresses []netip.Addr, _ error) {
		for _, text := range names[host] {
			addresses = append(addresses, netip.MustParseAddr(text))
		}
		return addresses, nil
	}
	options.Dial = func(_ context.Context, _, address string) (net.Conn, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.dialled = append(w.dialled, address)
		return net.Dial("tcp", w.server.Listener.Addr().String())
	}
	options.Observe = func(event Event) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.events = append(w.events, event)
	}
	options.Roots = x509.NewCertPool()
	if certificate := w.server.Certificate(); certificate != nil {
		options.Roots.AddCert(certificate)
	}
	proxy, err := New(options)
	socket := filepath.Join(t.TempDir(), "p")
	outer, outerErr := net.Listen("unix", socket)
	port, innerErr := forward.NewRelay(socket).Listen(nil)
	if err := errors.Join(err, outerErr, innerErr); err != nil {
		t.Fatal(err)
	}
	proxy.Start(outer)
	t.Cleanup(func() { _ = proxy.Close() })
	trusted := options.Roots.Clone()
	trusted.AppendCertsFromPEM(proxy.Authority())
	return &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", port)}), TLSClientConfig: &tls.Config{RootCAs: trusted},
	}}
}

func ask(client *http.Client, method, address string) string {
	request, _ := http.NewRequest(method, address, nil)
	answer, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer answer.Body.Close()
	body, _ := io.ReadAll(answer.Body)
	return fmt.Sprint(answer.StatusCode, " ", string(body))
}

func urls(addresses ...string) (parsed []*url.URL) {
	for _, address := range addresses {
		one, _ := url.Parse(address)
		parsed = append(parsed, one)
	}
	return parsed
}

func TestPolicies(t *testing.T) {
	builder := Policy{AnyHost: true, Registries: urls("https://mirror.test/simple")}
	learning := Policy{AnyHost: true, FirstIsRegistry: true}
	session := Policy{
		Hosts:   []string{"*.public.test", "intranet.test", "Example.com:8080", "files.test"},
		Private: []netip.Prefix{netip.MustParsePrefix("10.0.0.1/32")},
	}
	for _, test := range []struct {
		name   string
		policy Policy
		// Each step is a host, and the address that is dialled for it, or nothing for a refusal.
		steps [][2]string
	}{
		{"nothing by default", Policy{}, [][2]string{{"public.test"}}},
		{"builder", builder, [][2]string{
			{"public.test", "11.0.0.1:80"}, {"files.test", "10.0.0.1:80"}, {"mixed.test", "11.0.0.1:80"},
			{"mirror.test:22"}, {"intranet.test"}, {"mapped.test"}, {"10.0.0.2"}, {"[fd00::1]"},
		}},
		{"default registry", learning, [][2]string{{"mirror.test", "10.0.0.1:80"}, {"files.test", "10.0.0.1:80"}, {"intranet.test"}}},
		{"default registry on an odd port", learning, [][2]string{{"intranet.test:22"}}},
		{"narrowed builder", Policy{Hosts: []string{"example.com"}, Registries: urls("http://mirror.test")}, [][2]string{
			{"mirror.test", "10.0.0.1:80"}, {"example.com", "11.0.0.4:80"}, {"public.test"},
		}},
		{"session", session, [][2]string{
			{"A.public.test.", "11.0.0.2:80"}, {"example.com:8080", "11.0.0.4:8080"}, {"files.test:81", "10.0.0.1:81"},
			{"public.test"}, {"notpublic.test"}, {"example.com"}, {"intranet.test"}, {"11.0.0.2"},
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := &world{server: httptest.NewServer(http.HandlerFunc(echo))}
			client := w.start(t, Options{Policy: test.policy})
			for _, step := range test.steps {
				w.dialled, w.events = nil, nil
				got, refused := ask(client, http.MethodGet, "http://"+step[0]+"/"), step[1] == ""
				if strings.HasPrefix(got, "403") != refused || strings.Join(w.dialled, " ") != step[1] {
					t.Errorf("%s: got %q after dialling %v, want %q dialled", step[0], got, w.dialled, step[1])
				}
				if len(w.events) != 1 || w.events[0].Refused != refused {
					t.Errorf("%s: events %+v", step[0], w.events)
				}
			}
		})
	}
}

func TestIsPublic(t *testing.T) {
	for address, want := range map[string]bool{
		"11.0.0.1": true, "2600::1": true, "64:ff9b::b00:1": true,
		"127.0.0.2": false, "0.0.0.0": false, "169.254.0.1": false, "172.16.0.1": false, "100.64.0.1": false, "224.0.0.1": false,
		"255.255.255.255": false, "::1": false, "::": false, "fe80::1": false, "fec0::1": false,
		"64:ff9b::a00:1": false, "2002:a00:1::": false, "::a00:1": false,
	} {
		if got := isPublic(netip.MustParseAddr(address)); got != want {
			t.Errorf("isPublic(%s) = %v", address, got)
		}
	}
}

func TestCheckHost(t *testing.T) {
	for entry, valid := range map[string]bool{
		"example.org": true, "*.example.org": true, "example.org:8443": true, "10.0.0.1": true, "::1": true, "[::1]:80": true,
		"": false, "*": false, "a.*.org": false, "https://example.org": false, "example.org/x": false, "example.org:0": false, "a b": false,
	} {
		if err := CheckHost(entry); (err == nil) != valid {
			t.Errorf("CheckHost(%q) = %v", entry, err)
		}
	}
}

func TestTunnel(t *testing.T) {
	w := &world{server: httptest.NewTLSServer(http.HandlerFunc(echo))}
	client := w.start(t, Options{Policy: Policy{Hosts: []string{"example.com"}}})
	if got := ask(client, http.MethodGet, "https://example.com/"); got != "200 example.com auth= proxy=" {
		t.Errorf("an admitted host gave %q", got)
	}
	if got := ask(client, http.MethodGet, "https://public.test/"); !strings.Contains(got, "Forbidden") {
		t.Errorf("another host gave %q", got)
	}
	if !slices.Equal(w.dialled, []string{"11.0.0.4:443"}) {
		t.Errorf("dialled %v", w.dialled)
	}
}

func TestCredentialsAreAddedForReadingOnly(t *testing.T) {
	for scheme, serve := range map[string]func(http.Handler) *httptest.Server{"http": httptest.NewServer, "https": httptest.NewTLSServer} {
		w := &world{server: serve(http.HandlerFunc(echo))}
		registries := urls(scheme+"://a:b@example.com/one", scheme+"://example.com/two/")
		registries[1].User = Token("t")
		client := w.start(t, Options{Policy: Policy{AnyHost: true, Registries: registries}})
		for _, test := range [][3]string{
			{http.MethodGet, "example.com/one/x", "Basic YTpi"}, {http.MethodGet, "example.com/two/x", "Bearer t"},
			{http.MethodPut, "example.com/one/x", ""}, {http.MethodGet, "example.com:81/one/x", ""},
		} {
			if got := ask(client, test[0], scheme+"://"+test[1]); !strings.HasSuffix(got, " auth="+test[2]+" proxy=") {
				t.Errorf("%s %s://%s gave %q", test[0], scheme, test[1], got)
			}
		}
	}
}

func TestUpstream(t *testing.T) {
	asked := make(chan string, 1)
	w := &world{server: httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			asked <- r.Host + " " + r.Header.Get("Proxy-Authorization")
			w.WriteHeader(http.StatusTeapot)
		}
		echo(w, r)
	}))}
	const upstream = "http://a:b@upstream.test:3128"
	client := w.start(t, Options{Policy: Policy{AnyHost: true}, Upstream: Upstream{upstream, upstream, "public.test"}})
	for address, want := range map[string]string{
		"http://unresolved.test/": "200 unresolved.test auth= proxy=Basic YTpi",
		"http://public.test/":     "200 public.test auth= proxy=",
		"http://mixed.test/":      "403 ",
		"https://example.com/":    `Get "https://example.com/": Bad Gateway`,
	} {
		if got := ask(client, http.MethodGet, address); !strings.HasPrefix(got, want) {
			t.Errorf("%s gave %q, want %q", address, got, want)
		}
	}
	if got := <-asked; got != "example.com:443 Basic YTpi" {
		t.Errorf("the upstream proxy was asked %q", got)
	}
}
