//go:build e2e

// Package programs tests the APIs beside MCP, and the languages that an operator adds.
package programs

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// site is a daemon that serves both APIs, with one token.
type site struct {
	*testbed.Daemon
	t         *testing.T
	bed       *testbed.Bed
	base, key string
}

func listen(t *testing.T, bed *testbed.Bed) site {
	t.Helper()
	key := testbed.AddToken(bed, "program", "--e2b")
	daemon := bed.With(t, "CTRBOX_SERVER_APIS=e2b,run_code").Listen("--listen", "127.0.0.1:0")
	return site{daemon, t, bed, strings.TrimSuffix(daemon.URL, "/mcp"), key}
}

type answer struct {
	status int
	header http.Header
	body   string
}

// send makes one request. route is a method and a path, and headers are names and values in turn.
func (s site) send(route, body string, headers ...string) answer {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.base+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(text)}
}

func (a answer) want(t *testing.T, status int, phrases ...string) answer {
	t.Helper()
	if a.status != status {
		t.Fatalf("want the status %d, got %d: %.500s", status, a.status, a.body)
	}
	testbed.Contains(t, a.body, phrases...)
	return a
}
