// Package retry repeats clean-up that failed, as while containerd was away. The sweep takes only what
// dead servers left, so a server that lives on must finish its own.
package retry

import (
	"sync"
	"time"
)

const pause = 2 * time.Second

// List holds chores by name. Its zero value is ready, and it must be closed.
type List struct {
	// running is held while chores run.
	running sync.Mutex

	mu     sync.Mutex
	chores map[string]func() error
	timer  *time.Timer
	closed bool
}

// Add runs a chore after a pause, and again until it succeeds. It replaces one of the same name.
func (l *List) Add(name string, chore func() error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	if l.chores == nil {
		l.chores = map[string]func() error{}
	}
	l.chores[name] = chore
	if l.timer == nil {
		l.timer = time.AfterFunc(pause, l.run)
	}
}

func (l *List) run() {
	l.running.Lock()
	defer l.running.Unlock()
	l.mu.Lock()
	due := l.chores
	l.chores = nil
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	l.mu.Unlock()
	for name, chore := range due {
		if chore() != nil {
			l.Add(name, chore)
		}
	}
}

// Close gives each chore a last try. It can be repeated.
func (l *List) Close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.run()
}
