package daemon

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"ctrbox/internal/e2e/testbed/kubebed"
)

func TestARenewedCertificateIsServedAndABrokenOneIsNot(t *testing.T) {
	folder := t.TempDir()
	c := &certificate{certFile: filepath.Join(folder, "tls.crt"), keyFile: filepath.Join(folder, "tls.key")}
	after := func(change error) string {
		c.readAt = time.Time{}
		pair, err := c.current()
		if change != nil || err != nil {
			t.Fatal(change, err)
		}
		return string(pair.Leaf.Raw)
	}
	first, second := after(kubebed.WriteCertificate(folder)), after(kubebed.WriteCertificate(folder))
	if first == second || after(os.Truncate(c.keyFile, 10)) != second {
		t.Error("another certificate is served than the latest good one")
	}
}
