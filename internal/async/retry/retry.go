// Package retry repeats work. Sleep paces a loop, and a List repeats clean-up that failed, for example while containerd was down.
// The sweep removes only what dead servers left, so a live server must finish its own clean-up.
package retry

import (
	"context"
	"sync"
	"time"
)

// Sleep waits for a time, and reports whether that passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

const pause = 2 * time.Second

// List holds tasks by name. Its zero value is ready, and it must be closed.
type List struct {
	// running is held while tasks run.
	running sync.Mutex

	mu     sync.Mutex
	tasks  map[string]func() error
	timer  *time.Timer
	closed bool
}

// Add runs a task after a pause, and again until it succeeds. It replaces one of the same name.
func (l *List) Add(name string, task func() error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	if l.tasks == nil {
		l.tasks = map[string]func() error{}
	}
	l.tasks[name] = task
	if l.timer == nil {
		l.timer = time.AfterFunc(pause, l.run)
	}
}

func (l *List) run() {
	l.running.Lock()
	defer l.running.Unlock()
	l.mu.Lock()
	due := l.tasks
	l.tasks = nil
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	l.mu.Unlock()
	for name, task := range due {
		if task() != nil {
			l.Add(name, task)
		}
	}
}

// Close gives each task a last try. It can be repeated.
func (l *List) Close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.run()
}
