package kubebed

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/state"
)

// Cluster is the chart in a namespace of its own, whose replicas are daemons on loopback. They have only the rights of the chart's service account.
type Cluster struct {
	T         testing.TB
	Plane     *Plane
	Namespace string
	// API is the URL that new replicas use. Folder holds their account, secret and tokens.
	API, Folder string
	// Token is that of the owner "token:first".
	Token    string
	Replicas []*Replica
}

// Replica is one daemon, with a client that has the cluster's Token.
type Replica struct {
	*testbed.Server
	Name   string
	Bed    *testbed.Bed
	Daemon *testbed.Daemon

	cluster *Cluster
}

// Chart is the folder of the Helm chart.
func Chart() string { return filepath.Join(testbed.Checkout(), "hack/kubernetes/chart") }

// NewCluster installs the chart, with any further arguments for Helm. It has no replica yet.
func (p *Plane) NewCluster(t testing.TB, helm ...string) *Cluster {
	t.Helper()
	c := &Cluster{T: t, Plane: p, Namespace: "test-" + state.RandomID(4), API: p.URL(), Folder: t.TempDir()}
	p.Must(t, "helm", append([]string{
		"install", "ctrbox", Chart(), "--namespace", c.Namespace, "--create-namespace", "--set", "image.repository=unused,tokensSecret=unused,plainHTTP=true",
	}, helm...)...)
	authority, _ := os.ReadFile(p.File("tls.crt"))
	for name, content := range map[string]string{
		"ca.crt": string(authority), "namespace": c.Namespace, "token": c.Kubectl("create", "token", "ctrbox"), "secret": state.RandomID(32) + "\n",
	} {
		testbed.WriteHostFile(t, filepath.Join(c.Folder, name), content)
	}
	c.Token = c.AddToken("first")
	return c
}

// Kubectl runs as an administrator, in the cluster's namespace.
func (c *Cluster) Kubectl(args ...string) string {
	c.T.Helper()
	return c.Plane.Must(c.T, "kubectl", append([]string{"--namespace", c.Namespace}, args...)...)
}

// AddToken writes a token's file, as a Secret's new key would. E2B's SDKs accept the token.
func (c *Cluster) AddToken(name string) string {
	token := "e2b_" + state.RandomID(32)
	testbed.WriteHostFile(c.T, filepath.Join(c.Folder, "tokens", name), token+"\n")
	return token
}

// Add starts a replica on each bed, and waits until they all know each other.
func (c *Cluster) Add(beds ...*testbed.Bed) []*Replica {
	c.T.Helper()
	for _, bed := range beds {
		c.Replicas = append(c.Replicas, c.Start("ctrbox-"+strconv.Itoa(len(c.Replicas)), bed))
	}
	c.AwaitAll()
	return c.Replicas
}

// Start starts a daemon as the named replica. Settings win over the cluster's.
func (c *Cluster) Start(name string, bed *testbed.Bed, settings ...string) *Replica {
	c.T.Helper()
	bed = bed.With(c.T, "CTRBOX_CLUSTER_NAME=ctrbox", "CTRBOX_CLUSTER_REPLICA="+name, "CTRBOX_CLUSTER_HOST=127.0.0.1", "CTRBOX_CLUSTER_PORT=0",
		"CTRBOX_CLUSTER_API="+c.API, "CTRBOX_CLUSTER_ACCOUNT="+c.Folder, "CTRBOX_CLUSTER_SECRET="+filepath.Join(c.Folder, "secret"),
		"CTRBOX_SERVER_TOKENS="+filepath.Join(c.Folder, "tokens")).With(c.T, settings...)
	r := &Replica{Name: name, Bed: bed, Daemon: bed.Listen("--listen", "127.0.0.1:0"), cluster: c}
	r.Server = r.As(c.Token)
	return r
}

// AwaitAll waits until every replica reaches every other.
func (c *Cluster) AwaitAll() {
	c.T.Helper()
	testbed.Eventually(c.T, "every replica has its object", func() bool {
		return len(strings.Fields(c.Kubectl("get", "replicas", "--output", "jsonpath={.items[*].spec.address}"))) == len(c.Replicas)
	})
	for _, r := range c.Replicas {
		testbed.Eventually(c.T, r.Name+" reaches the others", func() bool { _, notes := List(r.Server); return notes == "" })
	}
}

// As returns a client with another token.
func (r *Replica) As(token string) *testbed.Server {
	return r.Daemon.OverHTTP(http.DefaultClient, token)
}

// Restart starts a replica that has exited.
func (r *Replica) Restart() {
	r.Daemon.Start()
	r.Server = r.As(r.cluster.Token)
}

// Root runs commands through the daemon's socket, as `kubectl exec` does.
func (r *Replica) Root() *testbed.Bed { return r.Bed.With(r.T, "CTRBOX_SOCKET="+r.Daemon.Socket) }

// List returns the replica of each of the caller's sessions, by name, and the reply's notes.
func List(server *testbed.Server) (places map[string]string, notes string) {
	var result struct {
		Data  []struct{ Name, Replica string }
		Notes []string
	}
	server.Do("sandbox_session", testbed.Args{"action": "list"}, &result)
	places = map[string]string{}
	for _, s := range result.Data {
		places[s.Name] = s.Replica
	}
	return places, strings.Join(result.Notes, " ")
}
