package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// lockTimeout bounds the wait for a writer that was stopped in the middle of a line.
	lockTimeout = 2 * time.Second
	lockRetry   = 50 * time.Microsecond
	// maxSpan is the longest time for which a segment takes events, so that a quiet log is rotated and pruned too.
	maxSpan = 24 * time.Hour
)

// Both mean that the line was not written, and belongs in another segment.
var (
	errSealedNow  = errors.New("the segment is full")
	errSuperseded = errors.New("the segment was sealed or removed")
)

// appender writes to one segment.
type appender struct {
	file     *os.File
	identity fs.FileInfo
	// end is the segment's size after this appender's last line.
	end int64
}

// openAppender opens the newest segment, or starts the next if that is sealed. Racing writers choose the same.
func openAppender(f folder) (*appender, error) {
	if err := os.MkdirAll(string(f), folderMode); err != nil {
		return nil, err
	}
	numbers, err := f.segments()
	if err != nil {
		return nil, err
	}
	number := 1
	if len(numbers) > 0 {
		number = numbers[len(numbers)-1]
	}
	for ; ; number++ {
		file, err := os.OpenFile(f.path(number), os.O_RDWR|os.O_APPEND|os.O_CREATE|unix.O_NOFOLLOW, openMode)
		if err != nil {
			if info, statErr := os.Stat(f.path(number)); statErr == nil && isSealed(info) {
				continue // Only root can open it for writing.
			}
			return nil, err
		}
		identity, err := file.Stat()
		if err != nil {
			return nil, errors.Join(err, file.Close())
		}
		if !isSealed(identity) {
			return &appender{file: file, identity: identity}, nil
		}
		_ = file.Close() // Nothing was written.
	}
}

func isSealed(info fs.FileInfo) bool { return info.Mode().Perm() == sealedMode }

func (a *appender) append(line []byte, options Options, deadline time.Time) error {
	fd := int(a.file.Fd())
	if err := lock(fd, deadline); err != nil {
		return err
	}
	defer func() { _ = unix.Flock(fd, unix.LOCK_UN) }() // It cannot fail on an open file.

	// Looking by name also notices a segment that was moved or deleted.
	info, err := os.Stat(a.file.Name())
	if err != nil || !os.SameFile(info, a.identity) || isSealed(info) {
		return errSuperseded
	}
	size, span := info.Size(), min(options.MaxAge, maxSpan)
	if size > 0 && (size+int64(len(line)) > options.MaxFileBytes || info.ModTime().Before(time.Now().Add(-clockSlack).Truncate(span))) {
		if err := a.file.Chmod(sealedMode); err != nil {
			return err
		}
		return errSealedNow
	}
	if line == nil {
		return reserve(fd, size)
	}
	if size > 0 && size != a.end {
		var last [1]byte
		if _, err := a.file.ReadAt(last[:], size-1); err != nil {
			return err
		}
		if last[0] != '\n' { // A writer died, or the disk filled, within a line.
			line = append([]byte{'\n'}, line...)
		}
	}
	written, err := a.file.Write(line)
	a.end = size + int64(written)
	return err
}

func lock(fd int, deadline time.Time) error {
	for delay := lockRetry; ; delay = min(2*delay, 100*lockRetry) {
		err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return os.NewSyscallError("flock", err)
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("another process has held its lock for %v; resume or end that process", lockTimeout)
		}
		time.Sleep(delay)
	}
}
