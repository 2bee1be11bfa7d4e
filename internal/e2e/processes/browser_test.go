//go:build e2e && browser

package processes

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestBrowserReloadsAPageOnAnEditAndAfterAKill(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	var exposed testbed.Process
	server.RunDocBlock("processes.md", 0, &exposed)

	// The page logs its text, and Chromium prints that. Only root runs this, which Chromium's own sandbox refuses.
	folder := testbed.PublicFolder(t)
	log, err := os.Create(filepath.Join(folder, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	browser := exec.Command("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server",
		"--enable-logging=stderr", "--remote-debugging-port=0", "--user-data-dir="+folder, exposed.URL)
	browser.Stderr, browser.SysProcAttr = log, &syscall.SysProcAttr{Setpgid: true}
	if err := browser.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = syscall.Kill(-browser.Process.Pid, syscall.SIGKILL), browser.Wait() }()
	logs := func(text string, times int) {
		t.Helper()
		testbed.Eventually(t, "the page has logged "+text, func() bool {
			logged, _ := os.ReadFile(log.Name())
			return strings.Count(string(logged), text) == times
		})
	}
	logs(`"Hello"`, 1)
	logs("[vite] connected", 1)
	server.RunDocBlock("processes.md", 1, nil)
	logs("[vite] hot updated", 1)
	logs(`"Goodbye"`, 1)
	server.Kill()
	bed.Serve()
	logs(`"Goodbye"`, 2) // Vite's client loads the page again once it can.
}
