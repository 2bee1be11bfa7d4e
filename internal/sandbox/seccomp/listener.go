//go:build linux

package seccomp

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"
)

// retryDelay spaces out attempts after a passing failure, such as a full table of descriptors.
const retryDelay = 20 * time.Millisecond

// Violation says that a sandbox made a forbidden call Count more times.
type Violation struct {
	// Sandbox is the NotifyMetadata of the sandbox's policy.
	Sandbox string
	Syscall string
	Count   int
}

// Listener refuses and reports the forbidden calls of any number of sandboxes. An idle one holds no thread.
type Listener struct {
	socket  *net.UnixListener
	report  func(Violation)
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	watches map[string]*watch
}

// Listen receives notify descriptors on a new unix socket, which replaces one that a dead server left.
//
// The first call of each name since the last Take is reported before it fails. Repeats are counted, and reported
// after a second, then ever more rarely, and when the sandbox ends. report runs on the Listener's own
// goroutines, for several sandboxes at once, and may call any method but Close.
func Listen(socketPath string, report func(Violation)) (*Listener, error) {
	if info, err := os.Lstat(socketPath); err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(socketPath) // If it stays, listening fails.
	}
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: socketPath})
	if err != nil {
		return nil, fmt.Errorf("listen for denied system calls: %w", err)
	}
	if err := os.Chmod(socketPath, 0o600); err != nil {
		return nil, errors.Join(fmt.Errorf("listen for denied system calls: %w", err), socket.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &Listener{socket: socket, report: report, stop: stop, watches: map[string]*watch{}}
	l.running.Go(func() { l.accept(ctx) })
	return l, nil
}

// Take returns the names of the calls that a sandbox was denied since the last Take, in order of first use.
// A call is recorded before it fails, so a reply that shows the failure can also explain it.
func (l *Listener) Take(sandbox string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if w := l.watches[sandbox]; w != nil {
		return w.tally.take()
	}
	return nil
}

// Forget drops what is held for a sandbox. If it still runs, its forbidden calls fail unreported.
func (l *Listener) Forget(sandbox string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if w := l.watches[sandbox]; w != nil {
		w.stop()
		delete(l.watches, sandbox)
	}
}

// Close reports the last counts, closes every descriptor and removes the socket. It can be repeated.
func (l *Listener) Close() error {
	l.stop()
	err := l.socket.Close()
	l.running.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (l *Listener) accept(ctx context.Context) {
	for ctx.Err() == nil {
		conn, err := l.socket.AcceptUnix()
		switch {
		case err == nil:
			l.running.Go(func() { l.serve(ctx, conn) })
		case ctx.Err() == nil:
			time.Sleep(retryDelay)
		}
	}
}

// serve takes one sandbox's descriptor, and answers on it until the sandbox is gone.
func (l *Listener) serve(ctx context.Context, conn *net.UnixConn) {
	sandbox, notify, err := receiveHandover(ctx, conn)
	if err != nil {
		return // Whatever was sent is closed, so the calls that it stood for fail.
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w := &watch{sandbox: sandbox, notify: notify, report: l.report, stop: stop}

	l.mu.Lock()
	l.watches[sandbox] = w
	l.mu.Unlock()

	w.run(ctx)

	l.mu.Lock()
	defer l.mu.Unlock()
	// The reply to a call that ended its sandbox may still want the names.
	if l.watches[sandbox] == w && !w.tally.hasNames() {
		delete(l.watches, sandbox)
	}
}
