package egress

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// The proxy opens no tunnel to a registry that needs a password. It ends the client's TLS itself, with a
// certificate that only its own clients trust, and repeats each request with the password added.

// registryWithLogin returns the target's registry that has credentials, or nil. Of several, it takes the one whose path fits best.
func (p *Proxy) registryWithLogin(to target, path string) *url.URL {
	var best *url.URL
	fit := func(registry *url.URL) int {
		if prefix := strings.TrimSuffix(registry.Path, "/"); strings.HasPrefix(path, prefix+"/") {
			return len(prefix)
		}
		return -1
	}
	for _, registry := range p.options.Policy.Registries {
		if at, _ := targetOf(registry); at == to && registry.User != nil && (best == nil || fit(registry) > fit(best)) {
			best = registry
		}
	}
	return best
}

// addCredentials adds a registry's credentials to GET and HEAD requests only, so that a builder cannot publish with them.
func (p *Proxy) addCredentials(request *http.Request, to target) {
	registry := p.registryWithLogin(to, request.URL.Path)
	if registry != nil && registry.Scheme == request.URL.Scheme && (request.Method == http.MethodGet || request.Method == http.MethodHead) {
		request.Header.Set("Authorization", authorization(registry.User))
	}
}

// bearer is the user name that marks a password as a token. No real user name can hold a colon.
const bearer = ":bearer"

// Token returns credentials for a registry's URL that are sent as a bearer token.
func Token(token string) *url.Userinfo { return url.UserPassword(bearer, token) }

func authorization(user *url.Userinfo) string {
	if token, _ := user.Password(); user.Username() == bearer {
		return "Bearer " + token
	}
	return basic(user)
}

// Authority returns, as PEM, the certificate that clients must trust, or nil if no registry needs one.
func (p *Proxy) Authority() []byte { return p.authority }

// makeCertificates makes one certificate for all registries that have credentials, and an authority whose key is dropped at once.
func (p *Proxy) makeCertificates() error {
	var hosts []string
	for _, registry := range p.options.Policy.Registries {
		if registry.User != nil && registry.Scheme == "https" {
			hosts = append(hosts, canonical(registry.Hostname()))
		}
	}
	if hosts == nil {
		return nil
	}
	authority, err := NewAuthority()
	if err != nil {
		return err
	}
	certificate, err := authority.certify(hosts)
	if err == nil {
		p.authority, p.registryTLS = authority.PEM(), &tls.Config{Certificates: []tls.Certificate{*certificate}}
	}
	return err
}

// serveAsRegistry serves the requests in a client's tunnel to a registry that has credentials.
func (p *Proxy) serveAsRegistry(client net.Conn, registry *url.URL) {
	if registry.Scheme == "https" {
		client = tls.Server(client, p.registryTLS)
	}
	p.serveTunnel(client, registry, p.relay)
}

// serveTunnel hands each request in a tunnel to handle, as one for the tunnel's origin, whichever host the request names.
func (p *Proxy) serveTunnel(client net.Conn, origin *url.URL, handle http.HandlerFunc) {
	only := &oneConn{conn: client, address: client.LocalAddr(), done: make(chan struct{})}
	server := p.newServer(func(w http.ResponseWriter, request *http.Request) {
		request.URL.Scheme, request.URL.Host = origin.Scheme, origin.Host
		handle(w, request)
	})
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			close(only.done)
		}
	}
	_ = server.Serve(only)
}

// oneConn is a listener that yields one connection, and ends with it.
type oneConn struct {
	conn    net.Conn
	address net.Addr
	done    chan struct{}
}

func (l *oneConn) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.address }
