// Package lock gives named locks that hold between processes, and that the kernel releases when
// their holder dies. All names share one file, a byte each, so no lock file ever has to be deleted.
package lock

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ctrbox/internal/async/retry"
)

// ErrHeld is the answer of Try for a lock that someone else holds.
var ErrHeld = errors.New("the lock is held")

// File is the path of the file whose bytes are locked.
type File string

// Lock waits for the named lock. The returned function releases it, and can be repeated.
func (f File) Lock(ctx context.Context, name string) (func(), error) {
	return f.await(ctx, name, unix.F_WRLCK)
}

// Share is Lock for holders that exclude only those who call Lock or Try.
func (f File) Share(ctx context.Context, name string) (func(), error) {
	return f.await(ctx, name, unix.F_RDLCK)
}

// Try takes the named lock only if it is free.
func (f File) Try(name string) (func(), error) { return f.take(name, unix.F_WRLCK) }

// Held reports whether anybody holds the named lock. In doubt, somebody does.
func (f File) Held(name string) bool {
	fd, err := f.open()
	if err != nil {
		return true
	}
	defer unix.Close(fd)
	probe := region(name, unix.F_WRLCK)
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, probe) != nil || probe.Type != unix.F_UNLCK
}

// await polls, because a blocking fcntl cannot be cancelled.
func (f File) await(ctx context.Context, name string, kind int16) (func(), error) {
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		unlock, err := f.take(name, kind)
		if !errors.Is(err, ErrHeld) {
			return unlock, err
		}
		if !retry.Sleep(ctx, pause) {
			return nil, ctx.Err()
		}
	}
}

func (f File) take(name string, kind int16) (func(), error) {
	fd, err := f.open()
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, region(name, kind)); err != nil {
		_ = unix.Close(fd)
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
			return nil, ErrHeld
		}
		return nil, fmt.Errorf("lock %s: %w", f, err)
	}
	return sync.OnceFunc(func() {
		// A child between fork and exec shares the descriptor, so closing alone might not release.
		_ = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, region(name, unix.F_UNLCK))
		_ = unix.Close(fd)
	}), nil
}

func (f File) open() (int, error) {
	fd, err := unix.Open(string(f), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return 0, fmt.Errorf("open %s: %w", f, err)
	}
	return fd, nil
}

func region(name string, kind int16) *unix.Flock_t {
	sum := sha256.Sum256([]byte(name))
	return &unix.Flock_t{Type: kind, Start: int64(binary.BigEndian.Uint64(sum[:]) >> 2), Len: 1}
}
