// Package forward runs inside a sandbox, and relays loopback ports to the unix socket of the
// server's proxy. Only the proxy decides which connections are allowed.
package forward

import (
	"errors"
	"io"
	"net"
	"time"
)

// Granted is the proxy's whole answer to a CONNECT that it admits.
const Granted = "HTTP/1.1 200 OK\r\n\r\n"

// Serve relays each connection to the socket until the listener closes. It dials anew for each
// one, so the socket may come later, or be replaced by another server's.
func Serve(listener net.Listener, socketPath string) error {
	return tunnel(listener, socketPath, "")
}

// tunnel is Serve for clients that know of no proxy: it first asks the proxy to connect to target, unless that is empty.
func tunnel(listener net.Listener, socketPath, target string) error {
	return accept(listener, func(client net.Conn) {
		proxy, err := net.Dial("unix", socketPath)
		if err != nil {
			return
		}
		defer proxy.Close()
		if target == "" || connect(proxy, target) {
			Join(client, proxy)
		}
	})
}

// connect asks for a tunnel, and reads no further than the answer.
func connect(proxy net.Conn, target string) bool {
	if _, err := io.WriteString(proxy, "CONNECT "+target+" HTTP/1.1\r\nHost: "+target+"\r\n\r\n"); err != nil {
		return false
	}
	answer := make([]byte, len(Granted))
	_, err := io.ReadFull(proxy, answer)
	return err == nil && string(answer) == Granted
}

func accept(listener net.Listener, handle func(net.Conn)) error {
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil {
			time.Sleep(50 * time.Millisecond) // Out of descriptors, until a connection ends.
			continue
		}
		go func() {
			defer client.Close()
			handle(client)
		}()
	}
}

// Join copies both ways, passes on the end of either side's output, and closes both when both have ended.
func Join(a, b net.Conn) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		copyOneWay(a, b)
	}()
	copyOneWay(b, a)
	<-done
	_, _ = a.Close(), b.Close()
}

func copyOneWay(to, from net.Conn) {
	_, err := io.Copy(to, from)
	if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil {
		_ = half.CloseWrite()
		return
	}
	_, _ = to.Close(), from.Close()
}

// Env returns the variables that send HTTP clients to a proxy at address.
func Env(address string) []string {
	var env []string
	for _, name := range []string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"} {
		env = append(env, name+"=http://"+address)
	}
	return env
}
