package agent

import (
	"sync"

	"ctrbox/internal/guest/wire"
)

const maxBackgroundBytes = 8 << 10

// background keeps the ends of what is printed outside any call.
type background struct {
	mu      sync.Mutex
	capture wire.Capture
}

func newBackground() *background {
	return &background{capture: wire.Capture{Limit: maxBackgroundBytes}}
}

func (b *background) write(p []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, _ = b.capture.Write(p)
}

func (b *background) take() wire.Output {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.capture.TakeWhole()
}

func (b *background) discard() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.capture.Take()
}
