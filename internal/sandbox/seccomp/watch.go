//go:build linux

package seccomp

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Answers cost the server's CPU and not the sandbox's, so a flood rests after each batch.
const (
	batchSize = 32
	batchRest = 2 * time.Millisecond
)

// watch answers on one sandbox's notify descriptor.
type watch struct {
	sandbox string
	notify  *os.File
	report  func(Violation)
	stop    context.CancelFunc
	tally   tally
}

// run returns when the sandbox's last process is gone or ctx ends. The descriptor is then closed.
func (w *watch) run(ctx context.Context) {
	defer w.flush()
	defer func() { _ = w.notify.Close() }()
	defer context.AfterFunc(ctx, func() { _ = w.notify.Close() })()
	raw, err := w.notify.SyscallConn()
	if err != nil {
		return
	}
	for answered := 0; ; {
		var events int16
		if raw.Control(func(fd uintptr) { events = poll(fd) }) != nil {
			return
		}
		switch {
		case events&unix.POLLIN != 0:
			if w.refuse(raw) != nil {
				return
			}
			if answered++; answered%batchSize == 0 {
				time.Sleep(batchRest)
			}
		case events&unix.POLLHUP != 0:
			return
		default:
			w.wait(raw)
		}
		if w.tally.due(time.Now()) {
			w.flush()
		}
	}
}

// wait parks until the descriptor has news or is closed, or counts are due.
func (w *watch) wait(raw syscall.RawConn) {
	_ = w.notify.SetReadDeadline(w.tally.deadline()) // It fails only as Read does.
	err := raw.Read(func(fd uintptr) bool { return poll(fd) != 0 })
	// A signal can make the kernel's poll fail, and Go's poller then refuses to wait until the next event.
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		time.Sleep(retryDelay)
	}
}

// poll returns the descriptor's state without waiting. It must come first, as receiving would block a thread.
func poll(fd uintptr) int16 {
	state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(state, 0); !errors.Is(err, unix.EINTR) {
			return state[0].Revents
		}
	}
}

// refuse records one waiting call, then makes it fail.
func (w *watch) refuse(raw syscall.RawConn) error {
	var err error
	closed := raw.Control(func(fd uintptr) {
		var call notification
		if call, err = receive(fd); err != nil {
			return
		}
		if name := call.name(); w.tally.add(name, time.Now()) {
			w.report(Violation{Sandbox: w.sandbox, Syscall: name, Count: 1})
		}
		err = call.fail(fd, unix.EPERM)
	})
	if errors.Is(err, unix.ENOENT) {
		return nil // A signal took the caller out of its call.
	}
	return errors.Join(closed, err)
}

func (w *watch) flush() {
	for _, repeat := range w.tally.drain() {
		repeat.Sandbox = w.sandbox
		w.report(repeat)
	}
}

// The wait before repeats are reported doubles between these bounds, so an endless flood makes few events.
const (
	firstPeriod = time.Second
	lastPeriod  = time.Minute
)

// tally counts one sandbox's denied calls. The profile bounds how many names there can be.
type tally struct {
	mu sync.Mutex
	// names were denied since the last take.
	names []string
	// repeats have not been reported. They are due at flushAt, which is zero when there are none.
	repeats map[string]int
	flushAt time.Time
	period  time.Duration
}

// add counts a call, and reports whether it is the first of its name, which the caller then reports.
func (t *tally) add(name string, now time.Time) (first bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.names, name) {
		t.names = append(t.names, name)
		return true
	}
	if t.repeats == nil {
		t.repeats = map[string]int{}
		t.period = min(max(2*t.period, firstPeriod), lastPeriod)
		t.flushAt = now.Add(t.period)
	}
	t.repeats[name]++
	return false
}

func (t *tally) take() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	names := t.names
	t.names, t.period = nil, 0
	return names
}

func (t *tally) hasNames() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.names) > 0
}

func (t *tally) deadline() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.flushAt
}

func (t *tally) due(now time.Time) bool {
	at := t.deadline()
	return !at.IsZero() && !now.Before(at)
}

// drain returns the repeats, by name, and starts counting afresh.
func (t *tally) drain() []Violation {
	t.mu.Lock()
	defer t.mu.Unlock()
	var all []Violation
	for _, name := range slices.Sorted(maps.Keys(t.repeats)) {
		all = append(all, Violation{Syscall: name, Count: t.repeats[name]})
	}
	t.repeats, t.flushAt = nil, time.Time{}
	return all
}
