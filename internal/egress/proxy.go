// Package egress is the HTTP proxy that is a sandbox's only way out.
//
// A sandbox has no network but loopback. It reaches the proxy through a unix socket, by way of
// package forward. The proxy checks each destination's name, resolves it, checks the addresses,
// and dials one of those that it checked. Redirects are the client's to follow, so each is checked too.
package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/netutil"

	"ctrbox/internal/guest/forward"
)

const (
	// maxConnections bounds the descriptors that one sandbox can take from the server.
	maxConnections = 256
	maxFailures    = 3
)

// Options configures a Proxy.
type Options struct {
	Policy   Policy
	Upstream Upstream
	// Roots are the authorities for the TLS that the proxy speaks itself. Nil means the system's.
	Roots *x509.CertPool
	// Resolve and Dial default to the host's.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	// Observe, if set, is called for each tunnel and each plain request, from many goroutines.
	Observe func(Event)
	// Inspector, if set, needs an Authority that the clients trust. The proxy closes it.
	Inspector Inspector
	Authority Authority
}

// Event is one attempt to connect.
type Event struct {
	Host string
	Port int
	// Refused says that the policy forbade it.
	Refused bool
	// Reason says why it was refused or failed, and is empty if it succeeded.
	Reason string
	// Package is the one that an Inspector was asked for.
	Package string
}

// Proxy serves one policy.
type Proxy struct {
	options     Options
	registries  []target
	firstHost   atomic.Pointer[target]
	upstream    func(*url.URL) (*url.URL, error)
	transport   *http.Transport
	authority   []byte
	registryTLS *tls.Config
	server      *http.Server

	// Close cancels life, which ends every connection.
	life    context.Context
	end     context.CancelFunc
	serving sync.WaitGroup

	mu       sync.Mutex
	failures []Event
}

type routeKey struct{}

// New returns a proxy that listens nowhere yet. The caller must Close it.
func New(options Options) (*Proxy, error) {
	if options.Resolve == nil {
		options.Resolve = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	if options.Observe == nil {
		options.Observe = func(Event) {}
	}
	variables := httpproxy.Config{HTTPProxy: options.Upstream.HTTP, HTTPSProxy: options.Upstream.HTTPS, NoProxy: options.Upstream.NoProxy}
	p := &Proxy{options: options, upstream: variables.ProxyFunc()}
	for _, registry := range options.Policy.Registries {
		if at, ok := targetOf(registry); ok {
			p.registries = append(p.registries, at)
		}
	}
	if err := p.makeCertificates(); err != nil {
		return nil, err
	}
	p.transport = &http.Transport{
		Proxy: func(request *http.Request) (*url.URL, error) {
			return request.Context().Value(routeKey{}).(route).upstream, nil
		},
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			if chosen := ctx.Value(routeKey{}).(route); chosen.upstream == nil {
				return p.dial(ctx, chosen)
			}
			return p.dialAddress(ctx, address)
		},
		TLSClientConfig:     &tls.Config{RootCAs: options.Roots},
		TLSHandshakeTimeout: dialTimeout,
		DisableCompression:  true,
		MaxIdleConns:        32,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     30 * time.Second,
	}
	p.life, p.end = context.WithCancel(context.Background())
	p.server = p.newServer(p.serve)
	return p, nil
}

// Start serves a listener in the background, until it or the proxy is closed.
func (p *Proxy) Start(listener net.Listener) {
	p.serving.Go(func() { _ = p.server.Serve(netutil.LimitListener(listener, maxConnections)) })
}

func (p *Proxy) serve(w http.ResponseWriter, request *http.Request) {
	isWeb := request.URL.Scheme == "http" || request.URL.Scheme == "https"
	switch inspected := p.inspects(request.URL); {
	case request.Method == http.MethodConnect && inspected:
		p.grantTunnel(w, func(client net.Conn) { p.inspectTunnel(client, request.URL) })
	case request.Method == http.MethodConnect:
		p.tunnel(w, request)
	case isWeb && inspected:
		p.inspect(w, request)
	case isWeb:
		p.relay(w, request)
	default:
		http.Error(w, "ctrbox: this is a proxy; ask it for a whole http URL, or CONNECT", http.StatusBadRequest)
	}
}

// Close ends every listener and connection. It can be repeated.
func (p *Proxy) Close() error {
	p.end()
	_ = p.server.Close()
	p.serving.Wait()
	p.transport.CloseIdleConnections()
	if p.options.Inspector != nil {
		p.options.Inspector.Close()
	}
	return nil
}

var silent = log.New(io.Discard, "", 0)

func (p *Proxy) newServer(handler http.HandlerFunc) *http.Server {
	return &http.Server{
		Handler: handler, ErrorLog: silent, MaxHeaderBytes: 64 << 10, ReadHeaderTimeout: time.Minute, IdleTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return p.life },
	}
}

// admit returns the route for a request. If there is none, it sends the client the error.
func (p *Proxy) admit(w http.ResponseWriter, request *http.Request, scheme string) (route, bool) {
	to, ok := targetOf(request.URL)
	if !ok {
		http.Error(w, "ctrbox: the request names no valid host and port", http.StatusBadRequest)
		return route{}, false
	}
	chosen, err := p.route(p.life, scheme, to)
	if err != nil {
		p.fail(w, to, err)
	}
	return chosen, err == nil
}

// record reports a refusal or a failed connection, and says which of the two it was.
func (p *Proxy) record(to target, err error) (refused bool) {
	_, refused = errors.AsType[refusal](err)
	event := Event{Host: to.host, Port: int(to.port), Refused: refused, Reason: err.Error()}
	p.mu.Lock()
	if len(p.failures) < maxFailures && !slices.Contains(p.failures, event) {
		p.failures = append(p.failures, event)
	}
	p.mu.Unlock()
	p.options.Observe(event)
	return refused
}

func (p *Proxy) fail(w http.ResponseWriter, to target, err error) {
	status := http.StatusBadGateway
	if p.record(to, err) {
		status = http.StatusForbidden
	}
	http.Error(w, "ctrbox: "+err.Error(), status)
}

// TakeFailures returns the first few refusals and failed connections since its last call.
// Replies show them, because most clients of a proxy print only a status code.
func (p *Proxy) TakeFailures() (failures []Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	failures, p.failures = p.failures, nil
	return failures
}

func (p *Proxy) succeed(to target) { p.options.Observe(Event{Host: to.host, Port: int(to.port)}) }

// relay forwards one HTTP request, as opposed to a tunnel.
func (p *Proxy) relay(w http.ResponseWriter, request *http.Request) {
	chosen, ok := p.admit(w, request, request.URL.Scheme)
	if !ok {
		return
	}
	relay := httputil.ReverseProxy{
		Transport: p.transport, ErrorLog: silent, FlushInterval: -1,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.Host, r.Out.URL.RawQuery = r.In.URL.Host, r.In.URL.RawQuery
			p.addCredentials(r.Out, chosen.target)
		},
		ModifyResponse: func(*http.Response) error {
			p.succeed(chosen.target)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { p.fail(w, chosen.target, err) },
	}
	// Such a request would have an upstream proxy, or the server, echo the credentials that were added.
	if request.Method == http.MethodTrace {
		p.fail(w, chosen.target, refusal("TRACE requests are not passed on"))
		return
	}
	relay.ServeHTTP(w, request.WithContext(context.WithValue(request.Context(), routeKey{}, chosen)))
}

func (p *Proxy) tunnel(w http.ResponseWriter, request *http.Request) {
	chosen, ok := p.admit(w, request, "https")
	if !ok {
		return
	}
	if registry := p.registryWithLogin(chosen.target, ""); registry != nil {
		p.grantTunnel(w, func(client net.Conn) { p.serveAsRegistry(client, registry) })
		return
	}
	dial := p.dial
	if chosen.upstream != nil {
		dial = p.dialUpstream
	}
	server, err := dial(p.life, chosen)
	if err != nil {
		p.fail(w, chosen.target, err)
		return
	}
	defer server.Close()
	defer context.AfterFunc(p.life, func() { _ = server.Close() })()
	p.succeed(chosen.target)
	p.grantTunnel(w, func(client net.Conn) { forward.Join(client, server) })
}

// grantTunnel accepts a CONNECT, and hands its connection to use.
func (p *Proxy) grantTunnel(w http.ResponseWriter, use func(client net.Conn)) {
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	defer context.AfterFunc(p.life, func() { _ = client.Close() })()
	if _, err := io.WriteString(client, forward.Granted); err == nil {
		use(readAhead{client, io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), client)})
	}
}
