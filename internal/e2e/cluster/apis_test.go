//go:build e2e

package cluster

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestE2BsSDKsAndRunCodeWorkThroughAnotherReplica(t *testing.T) {
	clients := testbed.SDKClients(t, "e2b_client")
	if err := testbed.BuildImages("multi"); err != nil {
		t.Fatal(err)
	}
	c, home, other := pair(t, "CTRBOX_SERVER_APIS=e2b,run_code")
	// Sandboxes are made on one replica, and all else goes to the other.
	balancer := httptest.NewServer(&httputil.ReverseProxy{FlushInterval: -1, ErrorLog: quiet, Rewrite: func(r *httputil.ProxyRequest) {
		to := other
		if r.In.Method == http.MethodPost && strings.HasSuffix(r.In.URL.Path, "/sandboxes") {
			to = home
		}
		address, _ := url.Parse(to.Daemon.URL)
		r.Out.URL.Scheme, r.Out.URL.Host = address.Scheme, address.Host
	}})
	defer balancer.Close()
	post := func(path, body string) string {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, balancer.URL+path, strings.NewReader(body))
		request.Header.Set("Authorization", "Bearer "+c.Token)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return string(text)
	}
	testbed.Contains(t, post("/run_code", `{"language": "python", "code": "print(6 * 7)"}`), `"stdout":"42\n"`)
	// The first one waits for the template's packages.
	for strings.Contains(post("/sandboxes", `{"templateID": "code-interpreter-v1", "timeout": 1}`), "still ") {
	}
	for language, command := range clients {
		client := exec.CommandContext(t.Context(), command[0], command[1:]...)
		client.Env = []string{
			"PATH=" + os.Getenv("PATH"), "E2B_API_KEY=" + c.Token, "E2B_API_URL=" + balancer.URL, "E2B_SANDBOX_URL=" + balancer.URL, "E2B_DOMAIN=localhost",
		}
		if output := testbed.RunCommand(t, client, nil); output.Stdout != "ok\n" {
			t.Errorf("%s: %s\n%s", language, output.Stdout, output.Stderr)
		}
	}
	if strings.Contains(testbed.AuditText(other.Bed), "SESSION_CREATE") {
		t.Error("a sandbox was made on the other replica, so its calls were not forwarded")
	}
}
