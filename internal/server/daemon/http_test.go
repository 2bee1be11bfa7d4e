package daemon

import (
	"strings"
	"testing"

	"ctrbox/internal/config"
	"ctrbox/internal/server/token"
)

func TestAnAddressDefaultsToLoopback(t *testing.T) {
	for address, want := range map[string]string{
		"9000":                        " 127.0.0.1 9000",
		":9000":                       " 127.0.0.1 9000",
		"localhost":                   " localhost 8765",
		"http":                        "http 127.0.0.1 8765",
		"HTTP://:9000/mcp":            "http 127.0.0.1 9000",
		"https://[::1]:9000/":         "https ::1 9000",
		"":                            "  ",
		"tcp://localhost:9000":        "  ",
		"http://localhost:9000/other": "  ",
		"http://localhost:port":       "  ",
	} {
		scheme, host, port, err := parseHTTPAddress(address)
		if got := scheme + " " + host + " " + port; got != want || (err != nil) != (want == "  ") {
			t.Errorf("%q: got %q, %v", address, got, err)
		}
	}
}

func TestPlainHTTPStaysOnLoopback(t *testing.T) {
	settings := config.Default()
	settings.StateDir = t.TempDir()
	if _, err := token.NewStore(settings).Add(t.Context(), "ci", token.UsualPrefix, false); err != nil {
		t.Fatal(err)
	}
	// An address for documentation, which no host has.
	if _, err := Listen(settings, []string{"http://192.0.2.1:0"}); err == nil || !strings.Contains(err.Error(), "server.plain_http") {
		t.Errorf("got %v", err)
	}
}
