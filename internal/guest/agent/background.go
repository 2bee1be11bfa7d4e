package agent

import (
	"sync"

	"ctrbox/internal/guest/wire"
)

const maxBackgroundBytes = 8 << 10

// background keeps the start and the end of what is printed outside any call.
type background struct {
	mu      sync.Mutex
	capture wire.Capture
}

func (b *background) write(p []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, _ = b.capture.Write(p)
}

func (b *background) take() wire.Output {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.capture.TakeFullRunes()
}

func (b *background) discard() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.capture.Take()
}
