//go:build e2e

package cluster

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/e2e/testbed/kubebed"
	"ctrbox/internal/server/relay"
)

func TestAForwardedCallKeepsItsOwner(t *testing.T) {
	c := newCluster(t)
	token := c.AddToken("second")
	c.Add(testbed.New(t), testbed.New(t))
	home, other := c.Replicas[0], c.Replicas[1]
	id := home.Create("s", "bash").ID
	testbed.WriteText(other.Server, "s", "mine", "first's")
	if event := testbed.LatestEvent(home.Bed, "FILE_WRITE"); event.Owner != "token:first" {
		t.Errorf("got %+v", event)
	}
	for _, through := range c.Replicas {
		stranger := through.As(token)
		for _, name := range []string{"s", id} {
			for _, action := range []string{"get", "recover", "destroy"} {
				stranger.Refused("sandbox_session", named(action, name), "not_found")
			}
		}
		stranger.Refused("sandbox_session", named("create", id), "invalid_argument")
		if places, _ := kubebed.List(stranger); len(places) != 0 || len(testbed.AskEvents(stranger, testbed.Args{"action": "events"})) != 0 {
			t.Errorf("another owner sees %v, or events", places)
		}
	}
	other.As(token).Create("s", "bash")
	wantText(t, other.Server, "s", "mine", "first's")
	if refused := other.Daemon.User(64101).Run(nil, "drain"); !strings.Contains(refused.Stderr, "only root") {
		t.Errorf("a user's drain: %+v", refused)
	}
}

// dialer is a relay's route to a replica's port.
type dialer func() (net.Conn, error)

func (d dialer) Dial(context.Context) (io.ReadWriteCloser, error) { return d() }
func (dialer) Explain(err error) error                            { return err }

func TestAForgedForwardIsRefused(t *testing.T) {
	c := newCluster(t)
	home := c.Add(testbed.New(t))[0]
	home.Create("s", "bash")
	address := c.Kubectl("get", "replica", home.Name, "--output", "jsonpath={.spec.address}")
	own, err := tls.LoadX509KeyPair(c.Plane.File("tls.crt"), c.Plane.File("tls.key"))
	if err != nil {
		t.Fatal(err)
	}
	secured := func(certificates ...tls.Certificate) dialer {
		return func() (net.Conn, error) {
			return tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
				return &append(certificates, tls.Certificate{})[0], nil
			}})
		}
	}
	forged, write := relay.Hello{Admin: true, Forwarded: &relay.Forwarded{To: home.Name, Owner: "token:first"}},
		api.FileRequest{Session: "s", Operation: "write", Path: "forged", Content: new("")}
	for how, route := range map[string]relay.Route{
		"with no TLS":         dialer(func() (net.Conn, error) { return net.Dial("tcp", address) }),
		"with no certificate": secured(), "with another certificate": secured(own), "on the users' socket": relay.Socket(home.Daemon.Socket),
	} {
		client := relay.NewClient(route, forged)
		if _, err := api.Do(t.Context(), client, api.Caller{}, write); err == nil {
			t.Errorf("a forward %s was served", how)
		}
		client.Close()
	}
	home.Refused("sandbox_file_ops", testbed.FileOp("s", "read", "forged"), "not_found")

	t.Run("the socket takes nothing that is for replicas", func(t *testing.T) {
		client := relay.NewClient(relay.Socket(home.Daemon.Socket), relay.Hello{})
		defer client.Close()
		if _, err := api.Do(t.Context(), client, api.Caller{}, api.ExecuteRequest{Language: "bash", Code: "true", Tested: ":"}); !fault.Is(err, fault.Blocked) {
			t.Errorf("a hidden field: %v", err)
		}
		if _, err := api.Do(t.Context(), client, api.Caller{}, api.HoldsRequest{}); err == nil || !strings.Contains(err.Error(), "no method") {
			t.Errorf("a replica's request: %v", err)
		}
	})
	t.Run("a daemon with another secret", func(t *testing.T) {
		secret := testbed.WriteHostFile(t, filepath.Join(t.TempDir(), "secret"), strings.Repeat("x", 32))
		outsider := c.Start("outsider", testbed.New(t), "CTRBOX_CLUSTER_SECRET="+secret)
		testbed.Eventually(t, "it knows the replica", func() bool { _, notes := kubebed.List(outsider.Server); return strings.Contains(notes, home.Name) })
		outsider.Refused("sandbox_execute", testbed.Args{"session": "s", "code": "true"}, "unavailable", "another secret")
	})
}

func TestTokensComeFromAFolder(t *testing.T) {
	c := newCluster(t)
	replica := c.Add(testbed.New(t))[0]
	monitor := c.AddToken("prometheus.monitor")
	testbed.WriteHostFile(t, filepath.Join(c.Folder, "tokens/weak"), "hunter2")
	testbed.Eventually(t, "the new token counts", func() bool { return accepts(t, replica, monitor) })
	testbed.Contains(t, send(t, "GET "+base(replica)+"/metrics", "", "Authorization", "Bearer "+monitor), "\nctrbox_memory_share ")
	testbed.Eventually(t, "the weak one is named", func() bool {
		return !accepts(t, replica, "hunter2") && strings.Contains(replica.Daemon.Log(), "weak is no token")
	})
	testbed.Contains(t, replica.Bed.Run(nil, "token", "add", "more").Stderr, "server.tokens")
	if err := os.Remove(filepath.Join(c.Folder, "tokens/first")); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, "the removed token is refused", func() bool { return !accepts(t, replica, c.Token) })
}

func TestTheChartGrantsLittleAndKeepsWhatMatters(t *testing.T) {
	options := []string{"--set", "autoscaling.enabled=true,apis={e2b},networkPolicy.egress[0].ports[0].port=443", "--set-string", "config=# \"a\": {b}"}
	c := plane(t).NewCluster(t, options...)
	for _, request := range []string{"get secrets", "list pods", "update statefulsets", "create leases", "get sessions.ctrbox.internal --namespace default"} {
		asked := c.Plane.Command("kubectl", append([]string{"--namespace", c.Namespace, "auth", "can-i", "--as", "system:serviceaccount:" + c.Namespace + ":ctrbox"},
			strings.Fields(request)...)...)
		if answer := testbed.RunCommand(t, asked, nil).Stdout; answer != "no\n" {
			t.Errorf("%s: %s", request, answer)
		}
	}
	testbed.Contains(t, c.Kubectl("get", "statefulset,hpa,pdb,networkpolicy", "--output", "yaml"),
		"whenScaled: Retain", "selectPolicy: Disabled", "maxUnavailable: 1", "- Egress")
	secret := c.Kubectl("get", "secret", "ctrbox", "--output", "jsonpath={.data.secret}")
	c.Kubectl("scale", "statefulset", "ctrbox", "--replicas", "5")
	c.Plane.Must(t, "helm", "upgrade", "ctrbox", kubebed.Chart(), "--namespace", c.Namespace, "--reuse-values", "--set", "drainSeconds=5")
	after := c.Kubectl("get", "secret/ctrbox", "statefulset/ctrbox", "--output", "jsonpath={.items[0].data.secret} {.items[1].spec.replicas}")
	if after != secret+" 5" {
		t.Errorf("an upgrade has changed the secret or the number of replicas: %s", after)
	}
	unsafe := testbed.RunCommand(t, c.Plane.Command("helm", "template", kubebed.Chart(), "--set", "image.repository=a,tokensSecret=b"), nil)
	testbed.Contains(t, unsafe.Stderr, "set tlsSecret")
}
