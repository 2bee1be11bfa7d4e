// Package forward runs inside a sandbox, and relays loopback ports to the unix socket of the
// server's proxy. Only the proxy decides which connections are allowed.
package forward

import (
	"io"
	"strconv"
	"sync"
)

// Granted is the proxy's whole answer to a CONNECT that it admits.
const Granted = "HTTP/1.1 200 OK\r\n\r\n"

// connect asks for a tunnel, and reads no further than the answer.
func connect(proxy io.ReadWriter, target string) bool {
	if _, err := io.WriteString(proxy, "CONNECT "+target+" HTTP/1.1\r\nHost: "+target+"\r\n\r\n"); err != nil {
		return false
	}
	answer := make([]byte, len(Granted))
	_, err := io.ReadFull(proxy, answer)
	return err == nil && string(answer) == Granted
}

// Join copies both ways, passes on the end of either side's output, and closes both when both have ended.
func Join(a, b io.ReadWriteCloser) {
	var back sync.WaitGroup
	back.Go(func() { copyOneWay(a, b) })
	copyOneWay(b, a)
	back.Wait()
	_, _ = a.Close(), b.Close()
}

func copyOneWay(to, from io.ReadWriteCloser) {
	_, err := io.Copy(to, from)
	if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil {
		_ = half.CloseWrite()
		return
	}
	_, _ = to.Close(), from.Close()
}

// Env returns the variables that send HTTP clients to a proxy at a loopback port.
func Env(port int) []string {
	var env []string
	for _, name := range []string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"} {
		env = append(env, name+"=http://127.0.0.1:"+strconv.Itoa(port))
	}
	return env
}
