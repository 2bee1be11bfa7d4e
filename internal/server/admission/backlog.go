package admission

import "ctrbox/internal/api/fault"

const (
	// maxUnread bounds the replies that wait for one owner's clients. A full queue of replies of the default size fits.
	maxUnread = 128 << 20
	// clientsReserve is what each client may have waiting in any case, so that one that reads does not pay for one that has stopped.
	clientsReserve = 4 << 20
	// A smallReply is hardly larger than the error that would replace it.
	smallReply = 4 << 10
)

// Backlog counts the bytes of the replies that wait for a client to read them. It is safe for concurrent use.
type Backlog struct {
	gate  *Gate
	owner *Usage
	bytes int64 // The gate's mutex guards it.
}

// NewBacklog returns the empty backlog of one of the owner's clients.
func (g *Gate) NewBacklog(owner string) *Backlog {
	g.mu.Lock()
	defer g.mu.Unlock()
	return &Backlog{gate: g, owner: g.usageOf(owner)}
}

// CheckRoom returns nil if a result of this size may wait, and otherwise the error to send in its place.
func (b *Backlog) CheckRoom(size int) error {
	b.gate.mu.Lock()
	defer b.gate.mu.Unlock()
	if size <= smallReply || b.bytes < clientsReserve || fits(int64(size), b.owner.replyBytes, b.gate.replyBytes, maxUnread) {
		return nil
	}
	return fault.New(fault.TooLarge,
		"the call ran, but its result was dropped because %d MiB of earlier replies are still unread; read replies as they come, or send fewer calls at once",
		b.bytes>>20)
}

// Add counts a reply that begins to wait, or with a negative size one that has been written.
func (b *Backlog) Add(size int) {
	b.gate.mu.Lock()
	defer b.gate.mu.Unlock()
	b.bytes += int64(size)
	b.owner.replyBytes += int64(size)
	b.gate.replyBytes += int64(size)
}

// Bytes returns how much is waiting.
func (b *Backlog) Bytes() int64 {
	b.gate.mu.Lock()
	defer b.gate.mu.Unlock()
	return b.bytes
}
