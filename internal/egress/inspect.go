package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"
)

// An Inspector answers requests itself, for the hosts that the Policy does not list. So that it sees the requests inside
// a tunnel, the proxy grants the tunnel without resolving or dialling anything, and ends the client's TLS itself.
type Inspector interface {
	// Serves reports a host whose requests the Inspector must see even where the Policy lists it.
	Serves(*url.URL) bool
	// Answer replies to a request, or writes nothing and returns an error. name is the package that was asked for, if any.
	Answer(http.ResponseWriter, *http.Request) (name string, err error)
	Close()
}

// Declined is an Inspector's error for a request that is not its own. The proxy passes that on if the Policy lists the host, and else refuses it.
type Declined string

func (d Declined) Error() string { return string(d) }

// Denied is an Inspector's refusal, which holds whatever the Policy lists.
type Denied struct {
	Reason string
	// AsMissing answers 404 and leaves the refusal out of TakeFailures. It is for a client that
	// tries several names, gives up at any other status, and prints the reason if no name is found.
	AsMissing bool
}

func (d Denied) Error() string { return d.Reason }

func (p *Proxy) inspects(address *url.URL) bool {
	to, ok := targetOf(address)
	return ok && p.options.Inspector != nil && (!Covers(p.options.Policy.Hosts, to.String()) || p.options.Inspector.Serves(address))
}

func (p *Proxy) inspect(w http.ResponseWriter, request *http.Request) {
	to, _ := targetOf(request.URL)
	name, err := p.options.Inspector.Answer(w, request)
	event := Event{Host: to.host, Port: int(to.port), Package: name}
	denied, isDenied := errors.AsType[Denied](err)
	_, declined := errors.AsType[Declined](err)
	switch {
	case err == nil:
		p.options.Observe(event)
	case declined && Covers(p.options.Policy.Hosts, to.String()):
		p.relay(w, request)
	case denied.AsMissing:
		event.Refused, event.Reason = true, denied.Reason
		p.options.Observe(event)
		http.Error(w, "ctrbox: "+denied.Reason, http.StatusNotFound)
	case declined || isDenied:
		p.fail(w, to, refusal(err.Error()))
	case request.Context().Err() != nil:
		// Tools drop requests that they no longer need. That is audited, but is no failure to tell the caller of.
		event.Reason = "the client did not wait for the answer"
		p.options.Observe(event)
		w.WriteHeader(http.StatusBadGateway)
	default:
		p.fail(w, to, err)
	}
}

// tlsHandshake is the first byte that a TLS client sends.
const tlsHandshake = 0x16

// inspectTunnel serves the requests in a tunnel, which may be plain or in TLS.
func (p *Proxy) inspectTunnel(client net.Conn, address *url.URL) {
	to, _ := targetOf(address)
	reader, scheme := bufio.NewReader(client), "http"
	_ = client.SetDeadline(time.Now().Add(time.Minute))
	first, err := reader.Peek(1)
	client = readAhead{client, reader}
	if err == nil && first[0] == tlsHandshake {
		secure := tls.Server(client, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return p.options.Authority.certify([]string{to.host})
		}})
		client, scheme, err = secure, "https", secure.Handshake()
	}
	if err != nil {
		if !p.options.Inspector.Serves(address) {
			p.record(to, p.unlisted(to))
		}
		return
	}
	_ = client.SetDeadline(time.Time{})
	host := to.String()
	if Port(&url.URL{Scheme: scheme}) == address.Port() {
		host = host[:len(host)-len(":"+address.Port())]
	}
	p.serveTunnel(client, &url.URL{Scheme: scheme, Host: host}, p.inspect)
}

// RoundTrip makes a request of the server's own, under the Policy and with a registry's credentials.
func (p *Proxy) RoundTrip(request *http.Request) (*http.Response, error) {
	to, ok := targetOf(request.URL)
	if !ok {
		return nil, fmt.Errorf("%.80q is no valid host and port", request.URL.Host)
	}
	chosen, err := p.route(request.Context(), request.URL.Scheme, to)
	if err != nil {
		return nil, err
	}
	request = request.Clone(context.WithValue(request.Context(), routeKey{}, chosen))
	p.addCredentials(request, to)
	return p.transport.RoundTrip(request)
}
