//go:build e2e

package cluster

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/e2e/testbed/kubebed"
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
		return send(t, "POST "+balancer.URL+path, body, "Authorization", "Bearer "+c.Token)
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

// send returns the answer's status and body. headers are names and values in turn.
func send(t *testing.T, route, body string, headers ...string) string {
	method, address, _ := strings.Cut(route, " ")
	request, _ := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.Status + "\n" + string(text)
}

func base(replica *kubebed.Replica) string { return strings.TrimSuffix(replica.Daemon.URL, "/mcp") }

func TestContextsMadeThroughTwoReplicasAreAllKept(t *testing.T) {
	c := newCluster(t)
	for range 2 {
		c.Add(testbed.New(t, "CTRBOX_SERVER_APIS=e2b").WithConfig("[templates.base]\nimage = \"python\"\n"))
	}
	var made struct{ SandboxID, EnvdAccessToken string }
	_, created, _ := strings.Cut(send(t, "POST "+base(c.Replicas[0])+"/sandboxes", `{"timeout": 600}`, "X-API-Key", c.Token), "\n")
	_ = json.Unmarshal([]byte(created), &made)
	headers := []string{"E2b-Sandbox-Id", made.SandboxID, "E2b-Sandbox-Port", "49999", "X-Access-Token", made.EnvdAccessToken}
	var making sync.WaitGroup
	for i := range 8 {
		making.Go(func() { send(t, "POST "+base(c.Replicas[i%2])+"/contexts", `{"language": "bash"}`, headers...) })
	}
	making.Wait()
	if listed := send(t, "GET "+base(c.Replicas[1])+"/contexts", "", headers...); strings.Count(listed, `"bash"`) != 8 {
		t.Error(listed)
	}
}
