package agent

import (
	"bytes"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/terminal"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sys/rawio"
)

const (
	// recentBytes is how far back a read looks for its text.
	recentBytes = 64 << 10
	// inputTimeout is how long a process gets to take a write.
	inputTimeout      = 2 * time.Second
	pipedInputTimeout = 15 * time.Second
	// lastOutputTime is how long the output may stay open after the process has exited, before it counts as ended all the same.
	lastOutputTime = 100 * time.Millisecond
	endOfInput     = 4 // Ctrl-D
)

// namedProcess is one of them, with its input and its output. On a terminal those are the same file.
type namedProcess struct {
	*process
	name, command string
	terminal      bool
	input, output *os.File
	// piping is set for a piped process.
	piping *piping
	// ended is closed once it has exited, and its last output has been taken in.
	ended chan struct{}
	// deserted is set once its Unix session is empty, since the id may then be used again.
	deserted atomic.Bool

	mu     sync.Mutex
	unread wire.Capture
	screen *terminal.Screen
	// recent is the end of all total bytes of output. readTo is where the last read ended.
	recent        []byte
	total, readTo int64
	// grown is closed and replaced when there is more output.
	grown chan struct{}
}

// newNamedProcess calls start with the process's standard input, output and error.
func newNamedProcess(op wire.ProcessOp, start func(fds []int) (*process, error)) (p *namedProcess, err error) {
	p = &namedProcess{
		name: op.Name, command: strings.ToValidUTF8(op.Command[:min(len(op.Command), maxShownCommand)], ""), terminal: op.Terminal,
		ended: make(chan struct{}), grown: make(chan struct{}), unread: wire.Capture{Limit: wire.MaxProcessOutput},
	}
	var in, out int
	if op.Piped {
		p.piping = &piping{followed: make(chan struct{})}
	}
	if op.Terminal {
		p.input, in, err = terminal.Open(op.Rows, op.Columns)
		p.output, out = p.input, in
	} else if p.input, in, err = openPipe(1); err == nil {
		if p.output, out, err = openPipe(0); err != nil {
			_ = unix.Close(in)
		}
	}
	if err == nil {
		fds := []int{in, out, out}
		if op.Piped && !op.Terminal {
			p.piping.errors, fds[2], err = openPipe(0)
		}
		if err == nil {
			p.process, err = start(fds)
		} else {
			fds = fds[:2]
		}
		closeAll(slices.Compact(fds))
	}
	if err != nil {
		p.release()
		return nil, err
	}
	setOOMScore(idleOOMScore, p.pid)
	if op.Action == "attach" {
		return p, nil
	}
	if op.NoInput {
		_ = p.input.Close()
	}
	if op.Piped {
		go p.pipe(op.Lifetime)
		return p, nil
	}
	if op.Terminal {
		p.screen = terminal.NewScreen(op.Rows, op.Columns, rawio.Of(p.input).Offer)
	}
	go p.collect()
	return p, nil
}

// openPipe returns one end, 0 or 1, as a file that does not block, and the other as a descriptor.
func openPipe(own int) (*os.File, int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, 0, err
	}
	_ = unix.SetNonblock(ends[own], true)
	return os.NewFile(uintptr(ends[own]), "pipe"), ends[1-own], nil
}

func (p *namedProcess) release() {
	_, _ = p.input.Close(), p.output.Close()
	if p.piping != nil {
		_ = p.piping.errors.Close()
	}
	if p.screen != nil {
		p.screen.Close()
	}
}

func (p *namedProcess) collect() {
	closed := make(chan struct{})
	go func() {
		_, _ = io.CopyBuffer(p, rawio.Of(p.output), make([]byte, 16<<10))
		close(closed)
	}()
	<-p.exited
	select {
	case <-closed:
	case <-time.After(lastOutputTime):
	}
	close(p.ended)
}

// Write takes in the process's output.
func (p *namedProcess) Write(output []byte) (int, error) {
	// The agent has one core, and a process may print without end.
	defer runtime.Gosched()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.screen != nil {
		p.screen.Show(output)
	}
	if len(p.recent) > 2*recentBytes {
		p.recent = p.recent[:copy(p.recent, p.recent[len(p.recent)-recentBytes:])]
	}
	p.recent, p.total = append(p.recent, output...), p.total+int64(len(output))
	close(p.grown)
	p.grown = make(chan struct{})
	return p.unread.Write(output)
}

func (p *namedProcess) printed() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.total
}

func (p *namedProcess) describe() wire.Process {
	described := wire.Process{Name: p.name, Command: p.command, Terminal: p.terminal, Running: !isClosed(p.ended), PID: p.pid, Piped: p.piping != nil}
	if !described.Running {
		described.ExitCode = p.code
	}
	return described
}

// read answers when the text appears, the process ends or the wait is over. If the server goes first, the output stays unread.
func (p *namedProcess) read(op wire.ProcessOp, gone <-chan struct{}) (*wire.ProcessReport, error) {
	if op.Screen && p.screen == nil {
		return nil, fault.New(fault.InvalidArgument, "the process %q has no screen; leave screen out, or start it with terminal", p.name)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	appeared, expired := p.watchFor(op), time.After(op.Wait)
	found := appeared()
	for over := op.Wait == 0; !found && !over; found = appeared() {
		grown := p.grown
		p.mu.Unlock()
		select {
		case <-grown:
		case <-p.ended:
			over = true
		case <-expired:
			over = true
		case <-gone:
			over = true
		}
		p.mu.Lock()
	}
	if isClosed(gone) {
		return nil, errServerGone
	}
	report := &wire.ProcessReport{Process: p.describe(), Found: found}
	if p.readTo = p.total; report.Running {
		report.Output = p.unread.TakeFullRunes()
	} else {
		report.Output = p.unread.Take()
	}
	if op.Screen {
		text := p.screen.Text()
		report.Output = wire.Output{Head: []byte(text), Size: int64(len(text))}
	}
	return report, nil
}

// watchFor returns a function that reports whether a read's text has appeared. Both need mu held.
func (p *namedProcess) watchFor(op wire.ProcessOp) func() bool {
	if op.Until == "" {
		return func() bool { return false }
	}
	text, from := []byte(op.Until), p.readTo
	if op.After != nil {
		from = *op.After
	}
	// A terminal adds a carriage return to each line, and a full-screen program draws its text in pieces.
	if p.terminal && !strings.Contains(op.Until, "\r") {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	onScreen := func() bool { return op.Screen && strings.Contains(p.screen.Text(), op.Until) }
	// After a write, what the screen showed already is no answer.
	stale := op.After != nil && p.total == from && onScreen()
	return func() bool {
		unseen := p.recent[len(p.recent)-int(min(int64(len(p.recent)), max(0, p.total-from))):]
		from = max(from, p.total-int64(len(text))+1)
		shown := onScreen()
		stale = stale && shown
		return bytes.Contains(unseen, text) || shown && !stale || op.After == nil && p.unread.HeadContains(text)
	}
}

func (p *namedProcess) write(input []byte, last bool) error {
	// A keyboard ends a line with a carriage return, and a program that reads single keys knows no other end.
	if p.terminal && p.piping == nil {
		input = bytes.ReplaceAll(bytes.ReplaceAll(input, []byte("\r\n"), []byte("\r")), []byte("\n"), []byte("\r"))
	}
	if last && p.terminal {
		// In the middle of a line, the first one only passes that line on.
		if len(input) > 0 && input[len(input)-1] != '\r' {
			input = append(input, endOfInput)
		}
		input = append(input, endOfInput)
	}
	patience := inputTimeout
	if p.piping != nil {
		patience = pipedInputTimeout
	}
	_ = p.input.SetWriteDeadline(time.Now().Add(patience))
	written, err := rawio.Of(p.input).Write(input)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fault.New(fault.Busy, "the process %q has taken only the first %d of %d bytes; send the rest once it reads again", p.name, written, len(input))
	case err != nil && !p.alive():
		return fault.New(fault.InvalidArgument, "the process %q has ended, with exit code %d; read its last output, or start it again", p.name, p.code)
	case err != nil:
		return fault.New(fault.InvalidArgument, "the input of the process %q is closed; start it again to send more", p.name)
	case last && !p.terminal:
		_ = p.input.Close()
	}
	return nil
}

// members lists the processes of its Unix session.
func (p *namedProcess) members() (pids []int) {
	if p.deserted.Load() {
		return nil
	}
	exited := !p.alive()
	for _, pid := range numberedEntries("/proc") {
		if stat, alive := statOf(pid); alive && stat.session == p.pid {
			pids = append(pids, pid)
		}
	}
	// A member may have forked and exited while the list was read.
	if exited && pids == nil && syscall.Kill(-p.pid, 0) != nil {
		p.deserted.Store(true)
	}
	return pids
}

// signalAll also reaches a shell's jobs, which have groups of their own.
func (p *namedProcess) signalAll(signal syscall.Signal) {
	groups := map[int]bool{}
	for _, pid := range p.members() {
		if group, err := syscall.Getpgid(pid); err == nil && !groups[group] {
			groups[group] = true
			_ = syscall.Kill(-group, signal)
		}
	}
}

// attach joins the terminal to a connection until the process ends. It drops no output, so a slow reader slows the process.
// If the connection ends first, the terminal hangs up.
func (p *namedProcess) attach(conn *wire.Conn, used func()) *wire.ProcessReport {
	stream := rawio.Of(p.output)
	go func() {
		keys, input := make([]byte, 4<<10), conn.Body()
		for {
			n, err := input.Read(keys)
			if errors.Is(err, io.EOF) {
				stream.Offer([]byte{endOfInput})
				_, _, _ = conn.Read() // It returns when the server goes.
			}
			if used(); err == nil {
				_, err = stream.Write(keys[:n])
			}
			if err != nil {
				p.release()
				return
			}
		}
	}()
	go func() {
		<-p.exited
		_ = p.output.SetReadDeadline(time.Now().Add(lastOutputTime))
	}()
	for output := make([]byte, 16<<10); ; {
		if !p.alive() {
			_ = p.output.SetReadDeadline(time.Now().Add(lastOutputTime))
		}
		n, err := stream.Read(output)
		if err == nil {
			_, err = conn.Writer(wire.Stdout).Write(output[:n])
		}
		if err != nil {
			break
		}
	}
	p.release()
	<-p.exited
	close(p.ended)
	return &wire.ProcessReport{Process: p.describe()}
}
