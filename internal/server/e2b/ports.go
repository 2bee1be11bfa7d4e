package e2b

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/server/web"
)

// servePort passes a request on to a port in the sandbox, WebSockets included.
func (c *call) servePort(port int) error {
	connected, err := web.Do(c.Exchange, api.ConnectRequest{Session: c.sandbox.ID, Port: port})
	if errors.Is(err, api.ErrNotListening) {
		return statusError{http.StatusBadGateway, "the sandbox is running, but its port is not open"}
	} else if err != nil {
		return err
	}
	defer connected.Conn.Close()
	defer c.EndAtDrain()()
	if c.R.ContentLength != 0 {
		c.R.Body = io.NopCloser(c.Body())
	}
	proxy := httputil.ReverseProxy{
		Transport: &http.Transport{
			DialContext:       func(context.Context, string, string) (net.Conn, error) { return connected.Conn, nil },
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
		},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = "http", "localhost:"+strconv.Itoa(port), ""
			for _, secret := range []string{keyHeader, accessHeader, trafficHeader} {
				r.Out.Header.Del(secret)
			}
		},
		ModifyResponse: confine,
		ErrorLog:       log.New(io.Discard, "", 0),
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) {
			c.refuse(statusError{http.StatusBadGateway, "the program on that port did not answer in HTTP"})
		},
	}
	proxy.ServeHTTP(pacedResponse{c.W, c.Exchange}, c.R)
	return nil
}

// confine gives a sandbox's page an origin of its own. Its scripts then send "Origin: null", which the server refuses.
// The page also cannot set what would hold for the whole server.
func confine(response *http.Response) error {
	for name := range response.Header {
		if strings.HasPrefix(name, "Access-Control-") {
			response.Header.Del(name)
		}
	}
	for _, name := range []string{"Set-Cookie", "Service-Worker-Allowed", "Clear-Site-Data", "Strict-Transport-Security", "Alt-Svc"} {
		response.Header.Del(name)
	}
	response.Header.Add("Content-Security-Policy", "sandbox allow-scripts allow-forms")
	return nil
}

// pacedResponse gives up on a client that does not read.
type pacedResponse struct {
	http.ResponseWriter
	x *web.Exchange
}

func (w pacedResponse) Write(p []byte) (int, error) { return w.x.Write(p) }

func (w pacedResponse) Unwrap() http.ResponseWriter { return w.ResponseWriter }
