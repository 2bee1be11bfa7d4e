//go:build kubernetes

// Package kubernetes holds the test of `make test-kubernetes`: the chart and the image, on a control plane on loopback with one node in a guest.
package kubernetes

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/e2e/testbed/kubebed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// The node's ports: that of the chart's pods together, and then one for each pod.
const firstNodePort, replicas = 30000, 2

var nodeEnded = make(chan struct{})

// site is a plane with one node.
type site struct {
	*kubebed.Plane
	// ports lead from this host's loopback to the node's ports.
	ports   []int
	kubelet string
}

func startSite(t *testing.T) *site {
	plane, err := kubebed.Start()
	t.Cleanup(plane.Stop)
	for tool, args := range map[string][]string{
		"kube-scheduler": nil, "kube-controller-manager": {"--service-account-private-key-file=tls.key", "--root-ca-file=tls.crt", "--node-monitor-grace-period=10m"},
	} {
		if err == nil {
			err = plane.Run(tool, append(args, "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0")...)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	s, work := &site{Plane: plane, kubelet: strconv.Itoa(kubebed.FreePort())}, testbed.PublicFolder(t)
	for _, name := range []string{"tls.crt", "kubeconfig"} {
		content, _ := os.ReadFile(plane.File(name))
		testbed.WriteHostFile(t, filepath.Join(work, "payload", name), string(content))
	}
	archive := testbed.WriteHostFile(t, filepath.Join(work, "payload/images/python.tar"), "")
	testbed.New(t).Must("images", "export", "--output", archive, "python")

	args := []string{work, strconv.Itoa(plane.Port), startRegistry(t), s.kubelet}
	for i := range 1 + replicas {
		s.ports = append(s.ports, kubebed.FreePort())
		args = append(args, fmt.Sprint(s.ports[i], ":", firstNodePort+i))
	}
	log, err := os.Create(filepath.Join(work, "node.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	node := exec.Command("hack/kubernetes/node.sh", args...)
	node.Dir, node.Stdout, node.Stderr, node.SysProcAttr = testbed.Checkout(), log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := node.Start(); err != nil {
		t.Fatal(err)
	}
	go func() { _ = node.Wait(); close(nodeEnded) }()
	t.Cleanup(func() {
		if t.Failed() {
			s.report(t, log.Name(), filepath.Join(work, "console"))
		}
		_ = node.Process.Kill()
		<-nodeEnded
	})
	s.await(t, "the node is ready", "True", "get", "nodes", "--output", `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}`)
	return s
}

// startRegistry returns the port of a registry with the Python package alpha. The guest has it at http://10.0.2.100.
func startRegistry(t *testing.T) string {
	registry := testbed.NewRegistry()
	t.Cleanup(registry.Close)
	registry.AddPython(testbed.Release{Name: "alpha", Version: "1.0"})
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/simple/alpha/" { // The registry's own page names loopback.
			w.Header().Set("Content-Type", "text/html")
			_, _ = io.WriteString(w, `<a href="/files/alpha-1.0-py3-none-any.whl">alpha-1.0-py3-none-any.whl</a>`)
		}
		return r.URL.Path == "/simple/alpha/"
	})
	return strings.TrimPrefix(registry.URL(), "http://127.0.0.1:")
}

func (s *site) report(t *testing.T, nodeLogs ...string) {
	for _, args := range []string{"get pods,replicas,sessions", "get events", "logs ctrbox-0 --tail 30", "logs ctrbox-1 --tail 30"} {
		output, _ := s.Command("kubectl", strings.Fields(args)...).CombinedOutput()
		t.Logf("kubectl %s:\n%s", args, output)
	}
	for _, path := range nodeLogs {
		log, _ := os.ReadFile(path)
		t.Logf("%s:\n%s", filepath.Base(path), log[max(0, len(log)-4000):])
	}
}

// askKubelet does not go through the API server, which passes no request on to loopback. The kubelet has made its own certificate.
func (s *site) askKubelet(path string) []byte {
	pair, _ := tls.LoadX509KeyPair(s.File("tls.crt"), s.File("tls.key"))
	asking := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{Certificates: []tls.Certificate{pair}, InsecureSkipVerify: true}}}
	defer asking.CloseIdleConnections()
	response, err := asking.Get("https://127.0.0.1:" + s.kubelet + path)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	return page
}

// slowly is testbed.Eventually for an emulated processor.
func slowly(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for late := time.After(20 * time.Minute); !holds(); {
		select {
		case <-late:
			t.Fatalf("gave up waiting until %s", what)
		case <-nodeEnded:
			t.Fatalf("the guest has ended before %s", what)
		case <-time.After(2 * time.Second):
		}
	}
}

// await waits until kubectl prints what is wanted.
func (s *site) await(t *testing.T, what, want string, args ...string) {
	t.Helper()
	slowly(t, what, func() bool {
		output, _ := s.Command("kubectl", args...).Output()
		return string(output) == want
	})
}

// prepare adds what an operator's cluster has: volumes, and ways in from outside.
func (s *site) prepare(t *testing.T) {
	const service = `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "in-%d"},
"spec": {"type": "NodePort", "selector": %s, "ports": [{"port": 8765, "nodePort": %[1]d}]}}`
	objects := fmt.Sprintf(service, firstNodePort, `{"app.kubernetes.io/name": "ctrbox"}`)
	for i := range replicas {
		objects += fmt.Sprintf(service, firstNodePort+1+i, fmt.Sprintf(`{"statefulset.kubernetes.io/pod-name": "ctrbox-%d"}`, i))
		objects += fmt.Sprintf(`{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "volume-%d"}, "spec": {
"capacity": {"storage": "100Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/srv/%[1]d", "type": "DirectoryOrCreate"}}}`, i)
	}
	s.Must(t, "kubectl", "apply", "--filename", testbed.WriteHostFile(t, s.File("objects.json"), objects))
}
