package testbed

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"ctrbox/ctr"
	"ctrbox/internal/sys/lock"
)

// cacheDir is the state folder of the containerd that beds share.
func cacheDir() string {
	return cmp.Or(os.Getenv("CTRBOX_TEST_CACHE"), "/var/cache/ctrbox-test") + cacheSuffix()
}

func cacheLocks() lock.File { return lock.File(filepath.Join(cacheDir(), "test-runs")) }

// unlockCache releases the shared lock that each process holds while it uses the shared containerd. It is nil before the first use.
var unlockCache func()

// sharedContainerd starts the shared containerd, builds the six images where they are missing, and returns the socket.
var sharedContainerd = sync.OnceValues(func() (address string, err error) {
	if err := os.MkdirAll(cacheDir(), 0o711); err != nil {
		return "", err
	}
	if unlockCache, err = cacheLocks().Share(context.Background(), "run"); err != nil {
		return "", err
	}
	if address = sharedAddress(); address == ctr.Private {
		address = filepath.Join(cacheDir(), "run", "containerd.sock")
	}
	return address, BuildImages()
})

// BuildImages builds the named images, or the six languages', in the shared containerd.
func BuildImages(names ...string) error {
	build := exec.Command(Binary(), append([]string{"images", "build"}, names...)...)
	build.Env = baseEnv(cacheDir(), sharedAddress())
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("ctrbox images build: %w\n%s", err, output)
	}
	return nil
}

// Main runs a package's tests, and then calls ReleaseContainerd. Each black-box package calls it from TestMain.
func Main(m *testing.M) {
	code := m.Run()
	ReleaseContainerd()
	os.Exit(code)
}

// ReleaseContainerd stops the shared containerd if no other test process uses it. The caller must exit soon after:
// it keeps the exclusive lock until then, so that the next process waits and starts containerd anew.
func ReleaseContainerd() {
	if unlockCache == nil {
		return
	}
	unlockCache()
	if _, err := cacheLocks().Try("run"); err == nil && sharedAddress() == ctr.Private {
		stopSharedContainerd()
	}
}

func stopSharedContainerd() {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	client, err := ctr.Connect(ctx, ctr.Options{Address: ctr.Private, StateDir: cacheDir(), RunDir: filepath.Join(cacheDir(), "run")})
	if err == nil {
		err = client.StopDaemon(ctx)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "the tests' containerd still runs:", err)
	}
}
