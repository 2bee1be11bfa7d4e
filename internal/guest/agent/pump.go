package agent

import (
	"errors"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

var pumpBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// pump moves what arrives on a pipe to a sink, until every writer has closed it.
type pump struct {
	file *os.File
	raw  syscall.RawConn
	sink func([]byte)

	// mu keeps the bytes in order when drain overtakes the pump's goroutine.
	mu sync.Mutex
}

// startPump takes over the read end of a pipe.
func startPump(fd int, sink func([]byte)) *pump {
	_ = unix.SetNonblock(fd, true)
	p := &pump{file: os.NewFile(uintptr(fd), "pipe"), sink: sink}
	p.raw, _ = p.file.SyscallConn() // It fails only for a nil file.
	go func() {
		defer p.file.Close()
		_ = p.raw.Read(func(fd uintptr) bool {
			for {
				if n, err := p.move(int(fd)); n <= 0 {
					return !errors.Is(err, unix.EAGAIN)
				}
			}
		})
	}()
	return p
}

func (p *pump) move(fd int) (int, error) {
	buffer := pumpBuffers.Get().(*[64 << 10]byte)
	defer pumpBuffers.Put(buffer)
	p.mu.Lock()
	defer p.mu.Unlock()
	n, err := unix.Read(fd, buffer[:])
	if n > 0 {
		p.sink(buffer[:n])
	}
	return n, err
}

// drain returns once the bytes now in the pipe have reached the sink. It does not wait for bytes that are written later.
func (p *pump) drain() {
	_ = p.raw.Control(func(fd uintptr) {
		p.mu.Lock()
		waiting, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		p.mu.Unlock()
		for waiting > 0 {
			n, _ := p.move(int(fd))
			if n <= 0 {
				return
			}
			waiting -= n
		}
	})
	// The goroutine may have closed the pipe, or be passing on its last bytes.
	p.mu.Lock()
	defer p.mu.Unlock()
}
