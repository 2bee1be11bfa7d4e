package cli

import (
	"bytes"
	"io"
	"os"
	"sync"
	"time"
)

// outputTimeout is how long, in total, an output may keep the process waiting once a signal has asked it to end.
const outputTimeout = 2 * time.Second

var (
	// signalled closes on SIGINT, SIGTERM or SIGHUP.
	signalled = make(chan struct{})
	// Commands print to these. A write to os.Stdout cannot be cancelled, so a reader who has stopped would keep the process alive.
	stdout, stderr io.Writer = &output{file: os.Stdout, left: outputTimeout}, &output{file: os.Stderr, left: outputTimeout}
)

// output is a writer that waits for its reader without a limit until a signal comes. It is safe for concurrent use.
type output struct {
	file *os.File

	mu   sync.Mutex
	left time.Duration
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.left <= 0 {
		return 0, os.ErrDeadlineExceeded
	}
	var n int
	done := make(chan error, 1)
	// The write gets a copy, because it may outlive this call.
	go func(p []byte) {
		var err error
		n, err = o.file.Write(p)
		done <- err
	}(bytes.Clone(p))
	select {
	case err := <-done:
		return n, err
	case <-signalled:
	}
	defer func(began time.Time) { o.left -= time.Since(began) }(time.Now())
	select {
	case err := <-done:
		return n, err
	case <-time.After(o.left):
		return 0, os.ErrDeadlineExceeded
	}
}
