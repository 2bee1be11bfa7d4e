package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	socks "golang.org/x/net/proxy"
)

// Upstream is the host's own proxy, as its variables give it.
type Upstream struct{ HTTP, HTTPS, NoProxy string }

// dialer adapts a function to the SOCKS client.
type dialer func(address string) (net.Conn, error)

func (d dialer) Dial(_, address string) (net.Conn, error) { return d(address) }

// dialUpstream opens a tunnel to the route's target through the host's proxy.
func (p *Proxy) dialUpstream(ctx context.Context, chosen route) (net.Conn, error) {
	via := chosen.upstream
	port := cmp.Or(Port(via), "1080")
	conn, err := p.dialAddress(ctx, net.JoinHostPort(via.Hostname(), port))
	if err != nil {
		return nil, fmt.Errorf("reach the host's proxy: %w", err)
	}
	_ = conn.SetDeadline(time.Now().Add(3 * dialTimeout))
	tunnel, err := p.askUpstream(conn, chosen)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	_ = conn.SetDeadline(time.Time{})
	return tunnel, nil
}

func (p *Proxy) askUpstream(conn net.Conn, chosen route) (net.Conn, error) {
	via := chosen.upstream
	if strings.HasPrefix(via.Scheme, "socks5") {
		client, err := socks.FromURL(via, dialer(func(string) (net.Conn, error) { return conn, nil }))
		if err != nil {
			return nil, err
		}
		return client.Dial("tcp", chosen.String())
	}
	if via.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: via.Hostname(), RootCAs: p.options.Roots})
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: chosen.String()}, Host: chosen.String(), Header: http.Header{}}
	if via.User != nil {
		request.Header.Set("Proxy-Authorization", basic(via.User))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(conn)
	answer, err := http.ReadResponse(reader, request) //nolint:bodyclose // The body is the tunnel.
	if err != nil {
		return nil, err
	}
	if answer.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the host's proxy answered with status %d", answer.StatusCode)
	}
	return readAhead{conn, reader}, nil
}

func basic(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}

// readAhead is a connection whose first bytes may lie in a buffer.
type readAhead struct {
	net.Conn
	reader io.Reader
}

func (c readAhead) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c readAhead) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}
