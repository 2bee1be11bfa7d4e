package audit

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// The defaults for Options.
const (
	DefaultMaxFileBytes = 4 << 20
	DefaultMaxAge       = 30 * 24 * time.Hour
)

// Options bound the log. A zero field takes its default.
type Options struct {
	// MaxFileBytes is the size at which a segment is sealed.
	MaxFileBytes int64
	// MaxAge is how long a segment is kept after its last event.
	MaxAge time.Duration
}

// Log is one process's handle on the folder. It is safe for concurrent use.
type Log struct {
	folder     folder
	options    Options
	background sync.WaitGroup

	writeMu sync.Mutex
	active  *appender
	closed  bool

	indexMu sync.Mutex
	index   *index
}

// Open returns the log in dir, and prunes it. It fails only on bad options: a folder that cannot be
// written is for each Write to report, since that can change while a server runs.
func Open(dir string, options Options) (*Log, error) {
	if dir == "" || options.MaxFileBytes < 0 || options.MaxAge < 0 {
		return nil, errors.New("the audit log needs a folder, and a file size and an age that are not negative")
	}
	options.MaxFileBytes = cmp.Or(options.MaxFileBytes, DefaultMaxFileBytes)
	options.MaxAge = cmp.Or(options.MaxAge, DefaultMaxAge)
	l := &Log{folder: folder(dir), options: options}
	l.folder.prune(time.Now().Add(-options.MaxAge))
	return l, nil
}

// Write appends an event. Once it returns, the event outlives the process, though not a loss of power.
// After a failure the next Write starts afresh.
func (l *Log) Write(event Event) error {
	event.Version, event.ID = Version, rand.Text()
	event.Timestamp = time.Now().UTC().Truncate(time.Microsecond)
	event.Severity = cmp.Or(event.Severity, Info)
	line, err := event.record()
	if err != nil {
		return err
	}
	return l.write(line)
}

// Reserve sets disk space aside for the next event, and fails where a Write would.
func (l *Log) Reserve() error { return l.write(nil) }

func (l *Log) write(line []byte) error {
	// The wait starts here, so that writes queued behind a stuck one do not each add their own.
	deadline := time.Now().Add(lockTimeout)
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if err := l.append(line, deadline); err != nil {
		return fmt.Errorf("write the audit log in %s: %w", l.folder, errors.Join(err, l.release()))
	}
	return nil
}

func (l *Log) append(line []byte, deadline time.Time) error {
	if l.closed {
		return os.ErrClosed
	}
	for {
		if l.active == nil {
			active, err := openAppender(l.folder)
			if err != nil {
				return err
			}
			l.active = active
		}
		err := l.active.append(line, l.options, deadline)
		switch {
		case errors.Is(err, errSealedNow):
			l.background.Go(l.indexAndPrune)
		case !errors.Is(err, errSuperseded):
			return err
		case time.Now().After(deadline):
			return err
		}
		if err := l.release(); err != nil {
			return err
		}
	}
}

// indexAndPrune runs after each rotation, so that a query has few events to read beyond the saved index.
func (l *Log) indexAndPrune() {
	l.indexMu.Lock()
	defer l.indexMu.Unlock()
	_ = l.refresh() // The next query tries again, and has a caller to tell.
	l.folder.prune(time.Now().Add(-l.options.MaxAge))
}

func (l *Log) release() error {
	if l.active == nil {
		return nil
	}
	file := l.active.file
	l.active = nil
	return file.Close()
}

// Close ends writing. It can be repeated.
func (l *Log) Close() error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.closed = true
	l.background.Wait()
	return l.release()
}
