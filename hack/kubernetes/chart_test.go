//go:build kubernetes

package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ctrbox/client"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/state"
)

const values = `
tokensSecret: tokens
tlsSecret: tls
languages: [python]
images: {volume: {hostPath: {path: /opt/guest/images}}}
resources: {requests: {cpu: 100m, memory: 2Gi}, limits: {memory: 2Gi}}
env: [{name: UV_DEFAULT_INDEX, value: "http://10.0.2.100/simple"}]
config: |
  [pool]
  min = 0
  disks = 0
`

// installation is the chart with two replicas, and a client for the Service and for each pod.
type installation struct {
	*site
	any  *client.Client
	pods [replicas]*client.Client
	// written holds the session and the path of each acknowledged write.
	written sync.Map
}

func TestChartOnARealCluster(t *testing.T) {
	in, token := &installation{site: startSite(t)}, state.RandomID(32)
	in.prepare(t)
	in.Must(t, "kubectl", "create", "secret", "generic", "tokens", "--from-literal", "ci="+token)
	in.Must(t, "kubectl", "create", "secret", "tls", "tls", "--cert", "tls.crt", "--key", "tls.key")
	testbed.WriteHostFile(t, in.File("values.yaml"), values)
	in.helm(t, replicas)
	for i, port := range in.ports {
		transport := in.Transport()
		transport.DisableKeepAlives = true // So that the Service spreads the calls.
		through := client.OverHTTP("https://127.0.0.1:"+strconv.Itoa(port), token, &http.Client{Transport: transport, Timeout: 5 * time.Minute})
		if i == 0 {
			in.any = through
		} else {
			in.pods[i-1] = through
		}
	}
	if !t.Run("a session is used through the other replica", in.crosswise) {
		return
	}
	t.Run("sandboxes count against the pod", in.bounded)
	t.Run("two creates of one name have one winner", in.oneWinner)
	t.Run("a pod is deleted under load", in.deletion)
	t.Run("a rolling upgrade loses no file", in.upgrade)
	t.Run("every session remains after a drain and scaling down", in.scaleDown)
}

// helm installs or upgrades, and waits for that many pods of the new revision.
func (in *installation) helm(t *testing.T, count int, more ...string) {
	chart := filepath.Join(testbed.Checkout(), ".tools/build/chart.tgz")
	in.Must(t, "helm", append([]string{"upgrade", "--install", "ctrbox", chart, "--values", "values.yaml", "--set", fmt.Sprint("replicas=", count)}, more...)...)
	slowly(t, "the rollout is done", func() bool {
		return in.Command("kubectl", "rollout", "status", "statefulset/ctrbox", "--timeout", "20s").Run() == nil
	})
	allReady := strings.TrimSpace(strings.Repeat("true ", count))
	in.await(t, "the pods are ready", allReady, "get", "pods", "--output", "jsonpath={.items[*].status.containerStatuses[0].ready}")
}

// eventually repeats what is unavailable, as it is until the Service has a pod that is ready.
func eventually(t *testing.T, what string, do func() error) {
	t.Helper()
	slowly(t, what, func() bool {
		err := do()
		if err != nil && !errors.Is(err, client.ErrUnavailable) {
			t.Fatalf("%s: %v", what, err)
		} else if err != nil {
			t.Logf("%s: %v", what, err)
		}
		return err == nil
	})
}

func run(t *testing.T, session *client.Session, source string) string {
	t.Helper()
	ran, err := session.Run(t.Context(), client.Code{Source: source, Timeout: 2 * time.Minute})
	if err != nil || ran.ExitCode != 0 {
		t.Fatalf("%s: %+v, %v", source, ran, err)
	}
	return strings.TrimSpace(ran.Stdout)
}

func (in *installation) write(ctx context.Context, through *client.Client, session string) error {
	path := "file-" + state.RandomID(4)
	err := through.Session(session).WriteFile(ctx, path, []byte(path))
	if err == nil {
		in.written.Store([2]string{session, path}, true)
	}
	return err
}

// checkFiles reads every file whose write was acknowledged.
func (in *installation) checkFiles(t *testing.T, through *client.Client) {
	count := 0
	for key := range in.written.Range {
		session, path := key.([2]string)[0], key.([2]string)[1]
		eventually(t, "reading "+path, func() error {
			content, err := through.Session(session).ReadFile(t.Context(), path)
			if err == nil && string(content) != path {
				t.Errorf("%s of %s holds %q", path, session, content)
			}
			return err
		})
		count++
	}
	t.Logf("%d files are whole", count)
}

func (in *installation) crosswise(t *testing.T) {
	for i, pod := range in.pods {
		eventually(t, "listing", func() error { _, err := pod.Sessions(t.Context()); return err })
		name := fmt.Sprint("on-", i)
		made, err := pod.CreateSession(t.Context(), name, client.SessionOptions{Language: "python"})
		if err != nil {
			t.Fatal(err)
		}
		run(t, made, "x = 41")
		other := in.pods[1-i]
		eventually(t, "writing", func() error { return in.write(t.Context(), other, name) })
		if got := run(t, other.Session(name), "print(x + 1)"); got != "42" {
			t.Errorf("got %q", got)
		}
	}
	testbed.Contains(t, in.Must(t, "kubectl", "get", "sessions"), "ctrbox-0", "ctrbox-1", "token:ci")
	if ran, err := in.any.Run(t.Context(), client.Code{Language: "python", Source: "print(6 * 7)", Timeout: time.Minute}); err != nil || ran.Stdout != "42\n" {
		t.Errorf("a one-shot: %+v, %v", ran, err)
	}
}

var workingSet = regexp.MustCompile(`container_memory_working_set_bytes\{container="ctrbox",namespace="default",pod="ctrbox-0"\} (\S+)`)

func (in *installation) bounded(t *testing.T) {
	const podLimit, reserve, taken = 2 << 30, 384 << 20, 300 << 20
	limits := in.Must(t, "kubectl", "exec", "ctrbox-0", "--", "sh", "-c", "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/ctrbox/*/memory.max")
	if want := fmt.Sprint(podLimit, "\n", podLimit-reserve); limits != want {
		t.Errorf("the pod's limit and that of its sandboxes are %q, want %q", limits, want)
	}
	if group := in.Must(t, "kubectl", "exec", "ctrbox-0", "--", "cat", "/sys/fs/cgroup/memory.oom.group"); group != "0" {
		t.Errorf("the pod's limit would kill all of its processes: memory.oom.group is %q", group)
	}
	counted := func() (bytes float64) {
		if found := workingSet.FindSubmatch(in.askKubelet("/metrics/resource")); found != nil {
			bytes, _ = strconv.ParseFloat(string(found[1]), 64)
		}
		return bytes
	}
	var before float64
	slowly(t, "the kubelet has figures", func() bool { before = counted(); return before > 0 })
	run(t, in.any.Session("on-0"), fmt.Sprintf("held = b'x' * %d", taken))
	slowly(t, "the kubelet counts the sandbox's memory", func() bool { return counted() > before+taken*2/3 })
	if ran, err := in.any.Session("on-0").Run(t.Context(), client.Code{Source: "more = held * 2", Timeout: 2 * time.Minute}); err != nil || !ran.OOMKilled {
		t.Errorf("past its own limit: %+v, %v", ran, err)
	}
	if restarts := in.Must(t, "kubectl", "get", "pod", "ctrbox-0", "--output", "jsonpath={.status.containerStatuses[0].restartCount}"); restarts != "0" {
		t.Errorf("the pod has restarted %s times", restarts)
	}
}

func (in *installation) oneWinner(t *testing.T) {
	var racing sync.WaitGroup
	var winners atomic.Int32
	for _, pod := range in.pods {
		racing.Go(func() {
			if _, err := pod.CreateSession(t.Context(), "wanted", client.SessionOptions{Language: "python"}); err == nil {
				winners.Add(1)
			} else if !errors.Is(err, client.ErrAlreadyExists) {
				t.Error(err)
			}
		})
	}
	racing.Wait()
	if err := in.write(t.Context(), in.any, "wanted"); winners.Load() != 1 || err != nil {
		t.Errorf("%d winners, %v", winners.Load(), err)
	}
}

// load writes to both sessions through the first pod until stop is called, and counts the refusals for each.
func (in *installation) load(t *testing.T) (stop func() [replicas]int) {
	ctx, cancel := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	var refused [replicas]int
	for i := range replicas {
		writing.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Second) {
				if err := in.write(t.Context(), in.pods[0], fmt.Sprint("on-", i)); errors.Is(err, client.ErrUnavailable) {
					refused[i]++
				} else if err != nil {
					t.Errorf("writing to on-%d: %v", i, err)
				}
			}
		})
	}
	return func() [replicas]int { cancel(); writing.Wait(); return refused }
}

func (in *installation) deletion(t *testing.T) {
	run(t, in.any.Session("on-0"), "kept = 'here'")
	run(t, in.any.Session("on-1"), "with open('unsynced', 'w') as file: file.write('unsynced')")
	in.written.Store([2]string{"on-1", "unsynced"}, true)
	stop := in.load(t)
	in.Must(t, "kubectl", "delete", "pod", "ctrbox-1")
	in.await(t, "the pod is back", "true", "get", "pod", "ctrbox-1", "--output", "jsonpath={.status.containerStatuses[0].ready}")
	if refused := stop(); refused[0] != 0 || refused[1] == 0 {
		t.Errorf("the sessions on the two pods were unavailable %v times", refused)
	}
	in.checkFiles(t, in.pods[0])
	if got := run(t, in.pods[0].Session("on-0"), "print(kept)"); got != "here" {
		t.Errorf("the other pod's session has %q", got)
	}
}

func (in *installation) upgrade(t *testing.T) {
	uids := func() []string {
		return strings.Fields(in.Must(t, "kubectl", "get", "pods", "--output", "jsonpath={.items[*].metadata.uid}"))
	}
	before, stop := uids(), in.load(t)
	in.helm(t, replicas, "--set", "drainSeconds=21")
	stop()
	if after := uids(); after[0] == before[0] || after[1] == before[1] {
		t.Errorf("the pods were %v, and are %v", before, after)
	}
	in.checkFiles(t, in.any)
}

func (in *installation) scaleDown(t *testing.T) {
	eventually(t, "an install", func() error {
		_, err := in.any.Session("on-1").Install(t.Context(), client.Install{Packages: []string{"alpha"}})
		return err
	})
	eventually(t, "a checkpoint", func() error { return in.any.Session("on-1").Checkpoint(t.Context(), "saved") })
	testbed.Contains(t, in.Must(t, "kubectl", "exec", "ctrbox-1", "--", "ctrbox", "drain"), "ctrbox-1 is drained")
	in.helm(t, 1, "--set", "drainSeconds=21")
	if left := in.Must(t, "kubectl", "get", "replicas,persistentvolumeclaims", "--output", "name"); strings.Count(left, "ctrbox-1") != 1 {
		t.Errorf("the drained replica should have left only its volume:\n%s", left)
	}
	testbed.Contains(t, in.Must(t, "kubectl", "exec", "ctrbox-0", "--", "ctrbox", "sessions"), "on-0", "on-1", "wanted")
	if err := in.any.Session("on-1").Restore(t.Context(), "saved"); err != nil {
		t.Error(err)
	}
	run(t, in.any.Session("on-1"), "import alpha")
	in.checkFiles(t, in.any)
}
