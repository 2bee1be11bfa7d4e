package testbed

import (
	"net"
	"strings"
	"testing"
	"time"
)

// Process is the result of sandbox_process.
type Process struct {
	Output, URL string
	Running     bool
	ExitCode    int
	Notes       []string
	Processes   []struct {
		Name    string
		Running bool
	}
	Ports []struct {
		Port      int
		Listening bool
		URL       string
	}
}

// ProcessArgs returns the arguments of sandbox_process. more holds further names and values in turn.
func ProcessArgs(session, action string, more ...any) Args {
	return withPairs(Args{"session": session, "action": action}, more)
}

// Named calls sandbox_process, which must not refuse.
func (s *Server) Named(session, action string, more ...any) (result Process) {
	s.T.Helper()
	s.Do("sandbox_process", ProcessArgs(session, action, more...), &result)
	return result
}

// DialExposed connects to the URL of an exposed port. The connection is closed when the test ends.
func DialExposed(t testing.TB, url string) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(Patience))
	return conn.(*net.TCPConn)
}
