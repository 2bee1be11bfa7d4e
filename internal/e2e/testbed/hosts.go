package testbed

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// WithHosts returns the argument that asks for these hosts.
func WithHosts(hosts ...string) Args { return Args{"network": hosts} }

// OfferHosts returns a configuration that lets calls ask for these hosts, which may be on loopback.
func OfferHosts(hosts ...string) string {
	return fmt.Sprintf("[network]\nhosts = [\"%s\"]\nprivate = [\"127.0.0.1\"]\n", strings.Join(hosts, `", "`))
}

// TrustMock returns the variable that makes a server's host trust a mock's certificate.
func TrustMock(t *testing.T, mock *httptest.Server) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mock.crt")
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mock.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return "SSL_CERT_FILE=" + path
}

// MockHost is a web server on loopback. It answers "hello", or redirects to the query's "to".
type MockHost struct {
	*httptest.Server
	Host     string
	Requests atomic.Int64
}

// NewMockHost starts a mock with httptest.NewServer or NewTLSServer. It is closed when the test ends.
func NewMockHost(t *testing.T, start func(http.Handler) *httptest.Server) *MockHost {
	mock := &MockHost{}
	mock.Server = start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mock.Requests.Add(1)
		switch {
		case r.URL.Query().Has("to"):
			http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
		case r.URL.Path == "/large":
			_, _ = w.Write(make([]byte, 1<<20))
		case r.URL.Path == "/repo/info/refs":
			fmt.Fprintf(w, "%040d\trefs/heads/hello\n", 1)
		case r.URL.Path == "/":
			fmt.Fprint(w, "hello")
		default:
			http.NotFound(w, r)
		}
	}))
	mock.Host = mock.Listener.Addr().String()
	t.Cleanup(mock.Close)
	return mock
}
