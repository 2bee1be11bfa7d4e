package agent

import (
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sys/rawio"
)

// firstFollowTimeout is how long a piped process's output is held back for its first follower.
const firstFollowTimeout = 10 * time.Second

// piping passes a process's output to the connections that follow it. A slow one slows the process. With none, the output is dropped.
type piping struct {
	// errors is the standard error, unless the process has a terminal.
	errors   *os.File
	followed chan struct{}

	mu        sync.Mutex
	followers []*wire.Conn
}

// pipe runs until the process has ended, and its output has closed or fallen quiet.
func (p *namedProcess) pipe(lifetime time.Duration) {
	if lifetime > 0 {
		defer time.AfterFunc(lifetime, func() { p.signalAll(syscall.SIGKILL) }).Stop()
	}
	select {
	case <-p.piping.followed:
	case <-time.After(firstFollowTimeout):
	}
	var open sync.WaitGroup
	for kind, stream := range map[wire.Kind]*os.File{wire.Stdout: p.output, wire.Stderr: p.piping.errors} {
		if stream != nil {
			open.Add(1)
			go p.pipeStream(kind, stream, sync.OnceFunc(open.Done))
		}
	}
	<-p.exited
	open.Wait()
	close(p.ended)
}

// pipeStream goes on reading after it has called done, since a child that the process has left may still print.
func (p *namedProcess) pipeStream(kind wire.Kind, stream *os.File, done func()) {
	defer done()
	go func() {
		<-p.exited
		_ = stream.SetReadDeadline(time.Now().Add(lastOutputTime))
	}()
	for reader, output, quiet := rawio.Of(stream), make([]byte, 32<<10), false; ; {
		n, err := reader.Read(output)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			quiet = true
			done()
			_ = stream.SetReadDeadline(time.Time{})
			continue
		} else if err != nil {
			return
		}
		p.piping.send(kind, output[:n])
		if !quiet && !p.alive() {
			_ = stream.SetReadDeadline(time.Now().Add(lastOutputTime))
		}
	}
}

func (p *piping) send(kind wire.Kind, output []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.followers {
		_, _ = conn.Writer(kind).Write(output) // A follower that has gone removes itself.
	}
}

// follow sends one byte, and then the output until the process ends.
func (p *namedProcess) follow(conn *wire.Conn) (*wire.ProcessReport, error) {
	if p.piping == nil {
		return nil, fault.New(fault.InvalidArgument, "the output of the process %q is kept; read it", p.name)
	}
	gone, pipes := conn.Watch(), p.piping
	pipes.mu.Lock()
	_, _ = conn.Writer(wire.Stdout).Write([]byte{0})
	if pipes.followers = append(pipes.followers, conn); !isClosed(pipes.followed) {
		close(pipes.followed)
	}
	pipes.mu.Unlock()
	defer func() {
		pipes.mu.Lock()
		defer pipes.mu.Unlock()
		pipes.followers = slices.DeleteFunc(pipes.followers, func(other *wire.Conn) bool { return other == conn })
	}()
	select {
	case <-p.ended:
		return &wire.ProcessReport{Process: p.describe()}, nil
	case <-gone:
		return nil, errServerGone
	}
}
