// Package kubebed runs a real Kubernetes API server on loopback, and daemons as the replicas of a cluster on it. It starts no kubelet.
package kubebed

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/sys/host"
)

// A guest reaches the API server at the first, and its pods at the second.
const guestAddress, serviceAddress = "10.0.2.100", "10.96.0.1"

// Plane is etcd and an API server.
type Plane struct {
	// Folder holds tls.crt, tls.key, kubeconfig and each program's log. That one certificate serves, signs and is trusted everywhere.
	Folder string
	Port   int
	// Token is an administrator's.
	Token string

	running []*exec.Cmd
}

// Tool returns the path of one of the programs that hack/conda.sh installs.
func Tool(name string) string {
	return filepath.Join(testbed.Checkout(), ".tools/conda/bin", name)
}

// FreePort returns a port on loopback that was free a moment ago.
func FreePort() int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// Start returns a plane that is ready. It must be stopped, also after an error.
func Start() (p *Plane, err error) {
	p = &Plane{Port: FreePort(), Token: rand.Text()}
	if output, err := testbed.AsDeveloper("hack/conda.sh", "kubernetes").CombinedOutput(); err != nil {
		return p, fmt.Errorf("the programs of Kubernetes were not installed: %w\n%s", err, output)
	}
	if p.Folder, err = os.MkdirTemp("/var/tmp", "ctrbox-plane-"); err != nil {
		return p, err
	}
	kubeconfig := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
"clusters": [{"name": "test", "cluster": {"server": %q, "certificate-authority": "tls.crt"}}], "users": [{"name": "test", "user": {"token": %q}}],
"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`, p.URL(), p.Token)
	etcd, peers := "http://127.0.0.1:"+strconv.Itoa(FreePort()), "http://127.0.0.1:"+strconv.Itoa(FreePort())
	err = errors.Join(WriteCertificate(p.Folder), os.WriteFile(p.File("kubeconfig"), []byte(kubeconfig), 0o600),
		os.WriteFile(p.File("tokens"), []byte(p.Token+",admin,admin,system:masters\n"), 0o600),
		p.Run("etcd", "--data-dir=etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
			"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers),
		p.Run("kube-apiserver", "--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--secure-port="+strconv.Itoa(p.Port), "--advertise-address="+guestAddress,
			"--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--token-auth-file=tokens", "--authorization-mode=RBAC", "--allow-privileged",
			"--service-account-issuer=https://localhost", "--service-account-key-file=tls.key", "--service-account-signing-key-file=tls.key",
			"--service-cluster-ip-range="+serviceAddress+"/24", "--kubelet-preferred-address-types=Hostname",
			"--kubelet-client-certificate=tls.crt", "--kubelet-client-key=tls.key"))
	return p, cmp.Or(err, p.awaitReady())
}

func (p *Plane) awaitReady() error {
	for began := time.Now(); time.Since(began) < testbed.Patience; time.Sleep(500 * time.Millisecond) {
		if p.Command("kubectl", "get", "--raw", "/readyz").Run() == nil {
			return nil
		}
	}
	log, _ := os.ReadFile(p.File("kube-apiserver.log"))
	return fmt.Errorf("the API server is not ready:\n%s", log[max(0, len(log)-4000):])
}

// URL is the API server's.
func (p *Plane) URL() string { return "https://127.0.0.1:" + strconv.Itoa(p.Port) }

// File returns a path in the plane's folder.
func (p *Plane) File(name string) string { return filepath.Join(p.Folder, name) }

// Command returns one of the tools, set up for this plane alone.
func (p *Plane) Command(tool string, args ...string) *exec.Cmd {
	command := exec.Command(Tool(tool), args...)
	command.Dir, command.Env = p.Folder, []string{"HOME=" + p.Folder, "KUBECONFIG=" + p.File("kubeconfig"), "ETCD_UNSUPPORTED_ARCH=arm64"}
	return command
}

// Must runs a tool that has to succeed, and returns what it prints.
func (p *Plane) Must(t testing.TB, tool string, args ...string) string {
	t.Helper()
	output := testbed.RunCommand(t, p.Command(tool, args...), nil)
	if output.ExitCode != 0 {
		t.Fatalf("%s %q: %+v", tool, args, output)
	}
	return strings.TrimSpace(output.Stdout)
}

// Run starts a tool that runs until the plane stops.
func (p *Plane) Run(tool string, args ...string) error {
	log, err := os.Create(p.File(tool + ".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	command := p.Command(tool, args...)
	command.Stdout, command.Stderr, command.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err = command.Start(); err == nil {
		p.running = append(p.running, command)
	}
	return err
}

// ResidentBytes is the memory of its programs together.
func (p *Plane) ResidentBytes() (total int64) {
	for _, command := range p.running {
		total += host.Number(fmt.Sprintf("/proc/%d/status", command.Process.Pid), "VmRSS:") << 10
	}
	return total
}

// Stop ends its programs, and removes its folder.
func (p *Plane) Stop() {
	for _, command := range slices.Backward(p.running) {
		_, _ = command.Process.Kill(), command.Wait()
	}
	_ = os.RemoveAll(p.Folder)
}

// Transport trusts the plane's certificate.
func (p *Plane) Transport() *http.Transport {
	certificate, _ := os.ReadFile(p.File("tls.crt"))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 16}
}

// WriteCertificate writes tls.crt and tls.key, for loopback and the addresses above.
func WriteCertificate(folder string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "test"}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 0, 1),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.ParseIP(guestAddress), net.ParseIP(serviceAddress)},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, unwritable := x509.MarshalECPrivateKey(key)
	write := func(name, kind string, content []byte) error {
		return os.WriteFile(filepath.Join(folder, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600)
	}
	return errors.Join(err, unwritable, write("tls.crt", "CERTIFICATE", certificate), write("tls.key", "EC PRIVATE KEY", private))
}
