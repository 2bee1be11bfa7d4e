package daemon

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/internal/server/e2b"
	"ctrbox/internal/server/token"
)

const (
	defaultPort = "8765"
	mcpPath     = "/mcp"
)

// httpListener is one address on which the daemon serves HTTP.
type httpListener struct {
	settings config.Server
	listener net.Listener
	tokens   *token.Store
	// name is the host that the operator gave. certificate is nil without TLS.
	name        string
	certificate *certificate
}

// parseHTTPAddress fills in what an address leaves out. The host's default is loopback, and never every interface.
func parseHTTPAddress(address string) (scheme, host, port string, _ error) {
	full := address
	if _, err := strconv.ParseUint(address, 10, 16); err == nil {
		full = ":" + address
	} else if address == "http" || address == "https" {
		full += "://"
	}
	if !strings.Contains(full, "://") {
		full = "//" + full
	}
	parsed, err := url.Parse(full)
	if err != nil || address == "" || parsed.User != nil ||
		!slices.Contains([]string{"", "http", "https"}, parsed.Scheme) || !slices.Contains([]string{"", "/", mcpPath}, parsed.Path) {
		return "", "", "", fault.New(fault.InvalidArgument, "cannot listen at %q; write unix:///PATH, http://HOST:PORT or https://HOST:PORT", address)
	}
	return parsed.Scheme, cmp.Or(parsed.Hostname(), "127.0.0.1"), cmp.Or(parsed.Port(), defaultPort), nil
}

func listenHTTP(address string, settings *config.Config) (*httpListener, error) {
	scheme, host, port, err := parseHTTPAddress(address)
	if err != nil {
		return nil, err
	}
	s := &httpListener{settings: settings.Server, tokens: token.NewStore(settings), name: host}
	if tokens, err := s.tokens.List(); len(tokens) == 0 {
		return nil, cmp.Or(err, fault.New(fault.InvalidArgument,
			"HTTP is served only to the holders of tokens, and there is none; make one with `ctrbox token add NAME`, or put one in server.tokens"))
	}
	unusable := func(err error) error {
		return fault.New(fault.Unavailable, "cannot listen at %s (%v); choose another address or port", address, err)
	}
	at, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, unusable(err)
	}
	var secured *tls.Config
	if scheme == "https" || scheme == "" && s.settings.TLSCert != "" {
		s.certificate = &certificate{certFile: s.settings.TLSCert, keyFile: s.settings.TLSKey}
		if _, err := s.certificate.current(); err != nil {
			return nil, fault.New(fault.InvalidArgument, "https needs a certificate and its key as PEM files (%v); give --tls-cert and --tls-key", err)
		}
		secured = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.current() }}
	} else if !at.IP.IsLoopback() && !s.settings.PlainHTTP {
		return nil, fault.New(fault.InvalidArgument, "%s is not loopback, so tokens would cross the network in the clear; "+
			"use https:// with --tls-cert and --tls-key, or behind a proxy that adds TLS, set server.plain_http", host)
	}
	if s.listener, err = net.ListenTCP("tcp", at); err != nil {
		return nil, unusable(err)
	}
	if secured != nil {
		s.listener = tls.NewListener(s.listener, secured)
	}
	return s, nil
}

func (s *httpListener) url() string {
	if s.certificate != nil {
		return "https://" + s.listener.Addr().String() + mcpPath
	}
	return "http://" + s.listener.Addr().String() + mcpPath
}

func (s *httpListener) server(h *handler) *http.Server {
	// Anybody can make a handshake fail, so the log shows that only at the debug level.
	quiet, _ := zap.NewStdLogAt(h.log, zap.DebugLevel)
	server := boundedServer(h, s.settings.ReadTimeout.Std())
	server.ErrorLog = quiet
	return server
}

// boundedServer has the limits that every client of HTTP gets, on a port or on the socket.
func boundedServer(h http.Handler, timeout time.Duration) *http.Server {
	return &http.Server{Handler: h, ReadHeaderTimeout: timeout, ReadTimeout: timeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10}
}

// knowsHost checks the Host header. This stops DNS rebinding, by which a web page could reach a server on loopback.
func (s *httpListener) knowsHost(r *http.Request) bool {
	whole := r.Host
	if slices.Contains(s.settings.APIs, config.E2B) {
		whole = e2b.ServerHost(whole)
	}
	host := (&url.URL{Host: whole}).Hostname()
	if literal, err := netip.ParseAddr(host); err == nil {
		local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if literal.IsLoopback() || ok && local.AddrPort().Addr().Unmap() == literal {
			return true
		}
	}
	is := func(name string) bool { return strings.EqualFold(name, host) || strings.EqualFold(name, whole) }
	return is("localhost") || is(s.name) || slices.ContainsFunc(s.settings.Hosts, is) || s.certificate != nil && s.certificate.covers(host)
}

// allowsOrigin admits the pages that the operator lists, and the server's own origin, which some clients send.
func (s *httpListener) allowsOrigin(origin string, r *http.Request) bool {
	own := "http://" + r.Host
	if r.TLS != nil {
		own = "https://" + r.Host
	}
	is := func(allowed string) bool { return strings.EqualFold(strings.TrimSuffix(allowed, "/"), origin) }
	return is(own) || slices.ContainsFunc(s.settings.Origins, is)
}
