//go:build linux

package seccomp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	libseccomp "github.com/seccomp/libseccomp-golang"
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
		var request *libseccomp.ScmpNotifReq
		if request, err = libseccomp.NotifReceive(libseccomp.ScmpFd(fd)); err != nil {
			return
		}
		if name := callName(request.Data); w.tally.add(name, time.Now()) {
			w.report(Violation{Sandbox: w.sandbox, Syscall: name, Count: 1})
		}
		err = libseccomp.NotifRespond(libseccomp.ScmpFd(fd), &libseccomp.ScmpNotifResp{ID: request.ID, Error: int32(unix.EPERM)})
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

func callName(call libseccomp.ScmpNotifData) string {
	name, err := call.Syscall.GetNameByArch(call.Arch)
	if err != nil {
		return fmt.Sprintf("syscall_%d", call.Syscall)
	}
	return name
}
