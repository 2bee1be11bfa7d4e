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

// leaveCache is set once this run uses the shared containerd.
var leaveCache func()

// sharedDaemon starts the shared containerd, builds the six images where they are missing, and returns the socket.
var sharedDaemon = sync.OnceValues(func() (address string, err error) {
	if err := os.MkdirAll(cacheDir(), 0o711); err != nil {
		return "", err
	}
	if leaveCache, err = cacheLocks().Share(context.Background(), "run"); err != nil {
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

// Main runs a package's tests, and then calls Leave.
func Main(m *testing.M) {
	code := m.Run()
	Leave()
	os.Exit(code)
}

// Leave stops the shared containerd, unless another run uses it.
func Leave() {
	if leaveCache == nil {
		return
	}
	leaveCache()
	if _, err := cacheLocks().Try("run"); err == nil && sharedAddress() == ctr.Private {
		stopSharedDaemon()
	}
}

func stopSharedDaemon() {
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
